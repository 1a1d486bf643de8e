package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// How long a shared link lasts.
const (
	DefaultShare = time.Hour
	MaxShare     = 7 * 24 * time.Hour
	// One that wakes is a user's address for their app, and must outlast reaps.
	DefaultWakingShare = 90 * 24 * time.Hour
	MaxWakingShare     = 365 * 24 * time.Hour
)

// Share is a link that opens one port or one file of a session to whoever has it.
type Share struct {
	Digest  Digest
	Session fleet.SessionKey
	// Port is zero for a file.
	Port uint16
	Path workspace.Path
	// Credential made it, and takes it along when it is revoked.
	Credential ID
	Expires    time.Time
	// Wake means that a visit resolves the session.
	Wake bool
}

// ShareTerms say how long a link lasts, and what a visit may do.
type ShareTerms struct {
	// Lasts is zero for the default.
	Lasts time.Duration
	Wake  bool
}

func (t ShareTerms) duration() (time.Duration, error) {
	usual, most := DefaultShare, MaxShare
	if t.Wake {
		usual, most = DefaultWakingShare, MaxWakingShare
	}
	lasts := cmp.Or(t.Lasts, usual)
	if lasts < time.Second || lasts > most {
		return 0, errs.Invalid("expires_s must be between 1 and %.0f", most.Seconds())
	}
	return lasts, nil
}

var errNoShare = errs.Errorf(errs.CodeNotFound, "this link has expired, was withdrawn, or never existed").WithRemedy("Ask for a new one.")

// NewShare admits p to what the look names, and returns the secret of a link to it.
// The secret is fit for a host name.
func (s *Service) NewShare(ctx context.Context, p Principal, look Look, terms ShareTerms) (Secret, Share, error) {
	if terms.Wake && (p.Role != App || p.IsPerson()) {
		return "", Share{}, errs.Errorf(errs.CodeForbidden, "only a token with the role app may make a link that wakes").
			WithRemedy("Leave out wake.")
	}
	lasts, err := terms.duration()
	if err != nil {
		return "", Share{}, err
	}
	if err := s.Admit(ctx, p, look); err != nil {
		return "", Share{}, err
	}
	secret := Secret(strings.ToLower(rand.Text()))
	share := Share{Digest: secret.Digest(), Session: look.Session, Port: look.Port, Path: look.Path, Credential: p.Credential, Expires: s.now().Add(lasts)}
	share.Wake = terms.Wake
	if !p.Expires.IsZero() && p.Expires.Before(share.Expires) {
		share.Expires = p.Expires
	}
	return secret, share, s.store.PutShare(ctx, share)
}

// Share finds a link to a port, or with port zero to a file.
func (s *Service) Share(ctx context.Context, secret Secret, port uint16) (Share, error) {
	share, err := s.store.Share(ctx, secret.Digest(), s.now())
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && share.Port != port {
		return Share{}, errNoShare
	}
	return share, err
}

// WatchShare returns a context that ends with the link.
func (s *Service) WatchShare(ctx context.Context, share Share) (context.Context, context.CancelFunc) {
	ctx, expire := context.WithTimeoutCause(ctx, share.Expires.Sub(s.now()), errNoShare)
	ctx, release := s.Watch(ctx, Principal{Credential: share.Credential})
	return ctx, func() {
		release()
		expire()
	}
}

// IsOurs reports whether a secret is, or looks like, one of Sandboard's credentials.
func (s *Service) IsOurs(secret Secret) bool {
	return strings.HasPrefix(string(secret), secretPrefix) || strings.HasPrefix(string(secret), e2bPrefix) ||
		subtle.ConstantTimeCompare([]byte(secret.Digest()), []byte(s.adminToken)) == 1
}
