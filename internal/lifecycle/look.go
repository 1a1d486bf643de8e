package lifecycle

import (
	"context"
	"errors"
	"io"
	"slices"
)

// Files returns the files of the session's live sandbox. Neither it nor they
// create, wake or prolong anything, or count as activity.
func (s *Service) Files(ctx context.Context, key SessionKey) (Files, error) {
	session, err := s.Session(ctx, key)
	if err != nil {
		return nil, err
	}
	if session.IsEnded() && session.Hold.Active(s.now()) {
		// A hold keeps the sandbox unarchived, so this is the only way to its files.
		row, err := s.store.Sandbox(ctx, SandboxRef{session.Provider, session.LastSandbox})
		if err == nil && row.State.Usable() && row.Removal.Phase != PhaseDeleting {
			session.Sandbox, session.SandboxState = row.Ref.ID, row.State
		}
	}
	if !session.IsBound() {
		return nil, NoLiveSandbox(key)
	}
	b, err := s.backend(session.Provider)
	if err != nil {
		return nil, err
	}
	if b.mustWakeToRead(session.SandboxState) {
		return nil, sandboxPaused(key)
	}
	return liveFiles{s, key, session.Binding(), b.Provider.Workspace(session.Sandbox)}, nil
}

// ArchiveFiles returns the files in one of the session's archives.
func (s *Service) ArchiveFiles(ctx context.Context, key SessionKey, id ArchiveID) (Files, Archive, error) {
	if _, err := s.Session(ctx, key); err != nil {
		return nil, Archive{}, err
	}
	archive, err := s.readyArchive(ctx, key, id)
	if err != nil {
		return nil, Archive{}, err
	}
	return s.archiver.Files(archive), archive, nil
}

// Browse returns the live files if they can be read without waking, and
// otherwise the session's newest archive, which it also returns.
func (s *Service) Browse(ctx context.Context, key SessionKey) (Files, *Archive, error) {
	files, liveErr := s.Files(ctx, key)
	if code := CodeOf(liveErr); liveErr != nil && code != CodeNoLiveSandbox && code != CodeSandboxPaused {
		return nil, nil, liveErr
	}
	archives, err := s.store.ArchivesOf(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	if len(archives) == 0 {
		return files, nil, liveErr
	}
	if liveErr == nil {
		// The provider may know of a pause or a loss before any scan does.
		if _, err := files.Stat(ctx, Root); CodeOf(err) != CodeNoLiveSandbox && CodeOf(err) != CodeSandboxPaused {
			return files, nil, nil
		}
	}
	newest := archives[max(0, slices.IndexFunc(archives, Archive.Own))]
	return s.archiver.Files(newest), &newest, nil
}

func sandboxPaused(key SessionKey) *Error {
	return Errorf(CodeSandboxPaused, "the sandbox of session %s is paused", key.ID).
		WithRemedy("Resolve the session to resume it, or read one of its archives.")
}

// workspaceError turns a provider's error into one for the session's caller.
// News of a pause or a loss is passed to the scan, which confirms it by id.
func (s *Service) workspaceError(ctx context.Context, key SessionKey, ref SandboxRef, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrSandboxGone):
		s.checks.forget(key)
		s.nudge(ref)
		return NoLiveSandbox(key)
	case errors.Is(err, ErrSandboxPaused):
		s.checks.forget(key)
		s.nudge(ref)
		return sandboxPaused(key)
	case CodeOf(err) != CodeInternal || ctx.Err() != nil:
		return err
	default:
		return unavailable("reach sandbox "+string(ref.ID)+" on "+string(ref.Provider), err)
	}
}

// liveFiles is a workspace with its errors put in the session's terms.
type liveFiles struct {
	s     *Service
	key   SessionKey
	ref   SandboxRef
	files Files
}

func (l liveFiles) explain(ctx context.Context, err error) error {
	return l.s.workspaceError(ctx, l.key, l.ref, err)
}

func (l liveFiles) Stat(ctx context.Context, path Path) (Entry, error) {
	entry, err := l.files.Stat(ctx, path)
	return entry, l.explain(ctx, err)
}

func (l liveFiles) List(ctx context.Context, dir Path, visit func(Entry) error) error {
	var stopped error
	err := l.files.List(ctx, dir, func(entry Entry) error {
		stopped = visit(entry)
		return stopped
	})
	if stopped != nil {
		return stopped
	}
	return l.explain(ctx, err)
}

func (l liveFiles) Open(ctx context.Context, path Path) (File, error) {
	file, err := l.files.Open(ctx, path)
	if err != nil {
		return nil, l.explain(ctx, err)
	}
	return liveFile{file, l}, nil
}

type liveFile struct {
	File
	in liveFiles
}

// Read hands the provider's reader on unwrapped, so that a copy can use sendfile.
func (f liveFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	content, err := f.File.Read(ctx, offset, length)
	return content, f.in.explain(ctx, err)
}
