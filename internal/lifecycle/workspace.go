package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

// use is one write, removal or command in a session's sandbox.
type use struct {
	s         *Service
	ctx       context.Context
	work      *work
	cause     Cause
	res       Resolution
	workspace Workspace
}

// Write resolves the session and replaces a file, all or nothing. A write that
// races an archive is either in that archive or refused.
func (s *Service) Write(ctx context.Context, key SessionKey, path Path, content io.Reader, actor Actor) (Entry, Resolution, error) {
	if path == Root {
		return Entry{}, Resolution{}, Invalid("path must name a file under %s", Root)
	}
	u, err := s.startUse(ctx, key, ActivityWrite, actor, s.share)
	if err != nil {
		return Entry{}, Resolution{}, err
	}
	defer s.work.finish(u.work)
	body := &upload{from: content}
	entry, err := u.workspace.Write(u.ctx, path, body)
	if err != nil {
		return Entry{}, Resolution{}, cmp.Or(body.err, u.failure(err))
	}
	err = u.acknowledge(func(c *change) {
		c.tell(&u.res)
		c.emit(Event{Type: EventFileWritten, Sandbox: u.res.Sandbox, Path: path, Detail: humanize.IBytes(uint64(entry.Size))})
	})
	return entry, u.res, err
}

// upload enforces the size limit, and tells the sender's failure from the provider's.
type upload struct {
	from io.Reader
	size int64
	err  error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	switch u.size += int64(n); {
	case u.size > MaxUpload:
		u.err = Errorf(CodeTooLarge, "the file is larger than the limit of %s", humanize.IBytes(MaxUpload))
	case err == nil || err == io.EOF: // Only a bare EOF is the end of a stream.
		return n, err
	case CodeOf(err) == CodeInternal:
		u.err = Invalid("the upload was cut after %d bytes, and nothing was written: %w", u.size, err)
	default:
		u.err = err
	}
	return n, u.err
}

// Remove deletes a file or a folder. It never provisions or wakes.
func (s *Service) Remove(ctx context.Context, key SessionKey, path Path, actor Actor) error {
	if path == Root {
		return Invalid("path must be under %s, which cannot itself be removed", Root)
	}
	u, err := s.startUse(ctx, key, ActivityRemove, actor, s.asItIs)
	if err != nil {
		return err
	}
	defer s.work.finish(u.work)
	if err := u.workspace.Remove(u.ctx, path); err != nil {
		return u.failure(err)
	}
	return u.acknowledge(func(c *change) {
		c.emit(Event{Type: EventFileRemoved, Sandbox: u.res.Sandbox, Path: path})
	})
}

// asItIs stands in for a resolve where nothing may be created or woken.
func (s *Service) asItIs(ctx context.Context, key SessionKey, _ Actor) (Resolution, error) {
	session, err := s.Session(ctx, key)
	if err != nil {
		return Resolution{}, err
	}
	switch err := session.usable(); {
	case err != nil:
		return Resolution{}, err
	case !session.IsBound():
		return Resolution{}, NoLiveSandbox(key)
	case session.SandboxState.Asleep():
		return Resolution{}, sandboxPaused(key)
	case session.Doing != "":
		return Resolution{}, sandboxBusy(key, "is %s", session.Doing)
	}
	return session.resolution(Reused), nil
}

// Exec resolves the session and runs a command. The session counts as active
// for as long as it runs.
func (s *Service) Exec(ctx context.Context, key SessionKey, cmd Command, actor Actor) (ExecResult, Resolution, error) {
	cmd, err := cmd.complete()
	if err != nil {
		return ExecResult{}, Resolution{}, err
	}
	if err := s.canExec(ctx, key); err != nil {
		return ExecResult{}, Resolution{}, err
	}
	u, err := s.startUse(ctx, key, ActivityExec, actor, s.share)
	if err != nil {
		return ExecResult{}, Resolution{}, err
	}
	defer s.work.finish(u.work)
	run := CommandRun{
		ID: NewID[CommandID]("c-"), Session: key, Sandbox: u.res.Sandbox, Actor: actor.Name,
		Line: cmd.Line, Dir: cmd.Dir, Started: s.now(), Timeout: cmd.Timeout,
	}
	err = u.acknowledge(func(c *change) {
		c.session.BusyUntil = c.now.Add(busyFor)
		c.record(run)
	})
	if err != nil {
		return ExecResult{}, Resolution{}, err
	}
	result, err := u.workspace.Exec(u.ctx, cmd)
	run.Finished = s.now()
	if err != nil {
		err = u.failure(err)
	} else {
		run.ExitCode, run.TimedOut = result.ExitCode, result.TimedOut
		err = u.acknowledge(func(c *change) {
			c.tell(&u.res)
			c.record(run)
		})
	}
	if err == nil {
		return result, u.res, nil
	}
	run.Error = err.Error()
	// The caller's own error matters more than a gap in the list of commands.
	_, _ = s.commit(s.ctx, s.store, key, u.cause, func(c *change) error {
		u.release(c)
		c.record(run)
		return nil
	})
	return ExecResult{}, Resolution{}, err
}

// canExec refuses before a sandbox is made for a command that cannot run.
func (s *Service) canExec(ctx context.Context, key SessionKey) error {
	session, err := s.Session(ctx, key)
	if err != nil {
		return err
	}
	if b := s.configured(session.Provider); b != nil && b.caps.ExecProblem != "" && session.usable() == nil {
		return Errorf(CodeUnsupported, "%s", b.caps.ExecProblem)
	}
	return nil
}

func (c *change) record(run CommandRun) {
	c.note(c.tx.PutCommand(run))
	event := Event{Type: EventCommandFinished, Sandbox: run.Sandbox}
	took := run.Finished.Sub(run.Started).Round(time.Millisecond)
	switch {
	case run.Finished.IsZero():
		event.Type = EventCommandStarted
	case run.Error != "":
		event.Detail = "it has no result"
	case run.TimedOut:
		event.Detail = "it was killed at its timeout of " + shortDuration(run.Timeout)
	default:
		event.Detail = fmt.Sprintf("exit code %d after %s", run.ExitCode, took)
	}
	c.emit(event)
}

type resolver func(context.Context, SessionKey, Actor) (Resolution, error)

// startUse registers the work before its last look at the session, so that a
// pause either waits for it or has already made it start over.
func (s *Service) startUse(ctx context.Context, key SessionKey, activity Activity, actor Actor, resolve resolver) (*use, error) {
	for range maxTries {
		res, err := resolve(ctx, key, actor)
		if err != nil {
			return nil, err
		}
		b, err := s.backend(res.Sandbox.Provider)
		if err != nil {
			return nil, err
		}
		u := &use{s: s, cause: Cause{Actor: actor}, res: res, workspace: b.Provider.Workspace(res.Sandbox.ID)}
		u.ctx, u.work = s.work.start(ctx, key, res.epoch, activity)
		session, err := s.Session(ctx, key)
		if err == nil && session.stands(res) {
			return u, nil
		}
		s.work.finish(u.work)
		if err != nil {
			return nil, err
		}
	}
	return nil, sandboxBusy(key, "keeps changing")
}

// acknowledge commits the work's record, unless the workspace was taken from it
// meanwhile. It goes on if the caller has hung up: the work has happened.
func (u *use) acknowledge(record func(*change)) error {
	s, key := u.s, u.work.key
	_, err := s.commit(s.ctx, s.store, key, u.cause, func(c *change) error {
		if c.session.Epoch != u.res.epoch {
			return errInterrupted
		}
		c.touch(u.work.activity)
		u.release(c)
		record(c)
		return nil
	})
	switch {
	case overtaken(err):
		return s.explainInterruption(s.ctx, key)
	case err != nil && s.ctx.Err() != nil:
		return errClosed
	}
	return err
}

// release withdraws the heartbeat's mark, unless other work here still needs it.
func (u *use) release(c *change) {
	if u.s.work.activity(u.work.key, u.work) == "" {
		c.session.BusyUntil = time.Time{}
	}
}

func (u *use) failure(err error) error {
	if errors.Is(context.Cause(u.ctx), errInterrupted) {
		return u.s.explainInterruption(u.s.ctx, u.work.key)
	}
	return u.s.workspaceError(u.ctx, u.work.key, u.res.Sandbox, err)
}
