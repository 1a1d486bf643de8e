package app

import (
	"context"
	"net"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// SharePort makes a link to a port on the sandbox's loopback, which is audited as a look.
func (s Session) SharePort(ctx context.Context, port uint16, terms auth.ShareTerms) (auth.Secret, auth.Share, error) {
	session, err := s.Get(ctx)
	if err != nil {
		return "", auth.Share{}, err
	}
	if err := session.CheckWork(); err != nil {
		return "", auth.Share{}, err
	}
	if port == process.InterpreterPort {
		return "", auth.Share{}, errs.Invalid("port %d runs code, so it cannot be shared by a link", port)
	}
	return s.share(ctx, auth.Look{Action: auth.PortOpened, Port: port}, terms)
}

// ShareFile makes a link to a live file, which is audited as a look.
func (s Session) ShareFile(
	ctx context.Context,
	path workspace.Path,
	lasts time.Duration,
) (auth.Secret, auth.Share, error) {
	files, err := s.Files(ctx, "")
	if err != nil {
		return "", auth.Share{}, err
	}
	file, err := files.files.Open(ctx, path)
	if err != nil {
		return "", auth.Share{}, err
	}
	_ = file.Close()
	return s.share(ctx, auth.Look{Action: auth.FileShared, Path: path}, auth.ShareTerms{Lasts: lasts})
}

func (s Session) share(ctx context.Context, look auth.Look, terms auth.ShareTerms) (auth.Secret, auth.Share, error) {
	look.Session = s.key
	look.Reason = s.lookReason
	return s.caller.app.auth.NewShare(ctx, s.caller.Principal, look, terms)
}

// Shared is what a link's secret opens. Its holder needs no other credential.
type Shared struct {
	share auth.Share
	app   *App
}

// Shared finds a link to a port, or with port zero to a file.
func (a *App) Shared(ctx context.Context, secret auth.Secret, port uint16) (Shared, error) {
	share, err := a.auth.Share(ctx, secret, port)
	return Shared{share, a}, err
}

// IsCredential reports whether a secret is ours, and so must not reach a sandbox.
func (a *App) IsCredential(secret auth.Secret) bool { return a.auth.IsOurs(secret) }

// Watch returns a context that ends when the link expires or its maker is revoked.
func (s Shared) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	return s.app.auth.WatchShare(ctx, s.share)
}

// Wakes reports whether a visit resolves the session.
func (s Shared) Wakes() bool { return s.share.Wake }

// Wake returns once the session's sandbox runs and is ready. For any other link it does nothing.
func (s Shared) Wake(ctx context.Context) error {
	if !s.share.Wake {
		return nil
	}
	return s.app.engine.Sessions.Visit(ctx, s.share.Session)
}

// IsStarting reports whether the session's service is on its way.
func (s Shared) IsStarting(ctx context.Context) bool {
	return s.app.engine.Sessions.IsStarting(ctx, s.share.Session)
}

// Dial connects to the link's port. It never wakes the sandbox.
func (s Shared) Dial(ctx context.Context) (net.Conn, error) {
	return s.app.engine.Commands.Dial(ctx, s.share.Session, s.share.Port)
}

// Open opens the link's file, as it is now.
func (s Shared) Open(ctx context.Context) (workspace.File, error) {
	files, err := s.app.engine.Files.Live(ctx, s.share.Session)
	if err != nil {
		return nil, err
	}
	return files.Open(ctx, s.share.Path)
}
