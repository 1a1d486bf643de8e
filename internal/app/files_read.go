package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/browse"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Files are a session's live or archived files. Whoever may inspect the session may
// see their names. Their contents need the right to read files, a reason where one
// is required, and an entry in the audit, which is durable before a byte leaves.
type Files struct {
	// Archive is nil for the live files.
	Archive *fleet.Checkpoint
	session Session
	files   workspace.View
	part    bool
}

// Files returns a checkpoint's files, or with no id the live ones.
func (s Session) Files(ctx context.Context, id fleet.CheckpointID) (Files, error) {
	return with(s, auth.Inspect, func() (Files, error) {
		if id == "" {
			files, err := s.engine().Files.Live(ctx, s.key)
			return Files{session: s, files: files}, err
		}
		files, archive, err := s.engine().Files.Archived(ctx, s.key, id)
		if err != nil {
			return Files{}, err
		}
		return Files{Archive: &archive, session: s, files: files}, nil
	})
}

// LatestFiles returns the live files, or else the newest checkpoint's.
func (s Session) LatestFiles(ctx context.Context) (Files, error) {
	return with(s, auth.Inspect, func() (Files, error) {
		files, archive, err := s.engine().Files.Browse(ctx, s.key)
		return Files{Archive: archive, session: s, files: files}, err
	})
}

// AsPart marks the reads that a page makes by itself, so that they do not count as a second look at the same file.
func (f Files) AsPart() Files {
	f.part = true
	return f
}

// Stat implements [workspace.Names].
func (f Files) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	return f.files.Stat(ctx, path)
}

// List implements [workspace.Names].
func (f Files) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	return f.files.List(ctx, dir, visit)
}

// Walk visits all that lies under a folder, as [workspace.Bulk] does.
func (f Files) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return f.files.Walk(ctx, req, visit)
}

// Open opens a file, and audits that as a view or a download.
func (f Files) Open(ctx context.Context, path workspace.Path, as auth.Action) (workspace.File, error) {
	return with(f.session, auth.ReadFiles, func() (workspace.File, error) {
		file, err := f.files.Open(ctx, path)
		if err != nil {
			return nil, err
		}
		if err := f.admit(ctx, as, path); err != nil {
			_ = file.Close()
			return nil, err
		}
		return file, nil
	})
}

// Zip prepares a folder's download, which is audited as one.
func (f Files) Zip(ctx context.Context, dir workspace.Path) (*browse.Zip, error) {
	return with(f.session, auth.ReadFiles, func() (*browse.Zip, error) {
		folder, err := browse.NewZip(ctx, f.files, dir)
		if err == nil {
			err = f.admit(ctx, auth.FileDownloaded, dir)
		}
		if err != nil {
			return nil, err
		}
		if f.Archive != nil {
			folder.NameLeftOut(*f.Archive)
		}
		return folder, nil
	})
}

func (f Files) admit(ctx context.Context, as auth.Action, path workspace.Path) error {
	look := auth.Look{Action: as, Path: path, Part: f.part && as == auth.FileViewed}
	if f.Archive != nil {
		look.Archive = f.Archive.ID
	}
	return f.session.admit(ctx, look)
}

// Follow audits one look at a live file, and returns a function that opens it as
// often as needed, in whichever sandbox the session has by then.
func (s Session) Follow(
	ctx context.Context,
	path workspace.Path,
) (func(context.Context) (workspace.File, error), error) {
	if _, err := s.Get(ctx); err != nil {
		return nil, err
	}
	if err := s.admit(ctx, auth.Look{Action: auth.FileFollowed, Path: path}); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (workspace.File, error) {
		files, err := s.engine().Files.Live(ctx, s.key)
		if err != nil {
			return nil, err
		}
		return files.Open(ctx, path)
	}, nil
}

// admit must be called before any of a session's contents leave.
func (s Session) admit(ctx context.Context, look auth.Look) error {
	look.Session = s.key
	look.Reason = s.lookReason
	return s.caller.app.auth.Admit(ctx, s.caller.Principal, look)
}

// Because sets the reason for a program's looks. It is ignored for a person, so that
// a link cannot put words in their mouth: they use [Session.GiveReason].
func (s Session) Because(reason string) Session {
	if !s.caller.IsPerson() {
		s.lookReason = reason
	}
	return s
}

// NeedsReason reports whether to ask for a reason in place of showing contents.
func (s Session) NeedsReason(ctx context.Context) (bool, error) {
	return with(s, auth.Inspect, func() (bool, error) {
		return s.caller.app.auth.NeedsReason(ctx, s.caller.Principal, s.key)
	})
}

// Reason returns the reason that the caller's looks are audited under, or "".
func (s Session) Reason(ctx context.Context) (string, error) {
	return with(s, auth.Inspect, func() (string, error) {
		return s.caller.app.auth.Reason(ctx, s.caller.Principal, s.key)
	})
}

// GiveReason opens the session's contents to a person for the rest of their sign-in.
func (s Session) GiveReason(ctx context.Context, reason string) error {
	if err := s.Require(auth.ReadFiles); err != nil {
		return err
	}
	if _, err := s.Get(ctx); err != nil {
		return err
	}
	return s.caller.app.auth.GiveReason(ctx, s.caller.Principal, s.key, reason)
}
