package app

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// E2BSandbox is a session, as it was when a caller who may work in it asked for it.
type E2BSandbox struct {
	fleet.Session
	session Session
}

// Caller is who has the sandbox open.
func (s E2BSandbox) Caller() Caller { return s.session.caller }

func (s E2BSandbox) engine() *engine.Engine { return s.session.engine() }

func (s E2BSandbox) actor() fleet.Actor { return s.session.caller.Actor() }

// AccessToken opens this sandbox, for as long as the caller's key stands.
func (s E2BSandbox) AccessToken(ctx context.Context) (auth.Secret, error) {
	return s.session.caller.app.auth.AccessToken(ctx, s.session.caller.Principal, s.E2B.ID)
}

// Shape is what the sandbox is made of, as far as that is known.
func (s E2BSandbox) Shape() sandbox.Shape {
	profile := fleet.Profile{Provider: s.Provider, Shape: cmp.Or(s.Session.Shape.Shape, s.engine().ProfileOf(s.Session).Shape)}
	usage := s.engine().Monitor.Usage(s.Key)
	return s.session.caller.app.summarize(profile).Over(sandbox.Shape{Memory: usage.MemoryLimit, CPUs: usage.CPUs})
}

// Connect makes the sandbox run for at least the timeout.
func (s E2BSandbox) Connect(ctx context.Context, timeout time.Duration, memory fleet.PauseMemory) (E2BSandbox, error) {
	session, err := s.engine().E2B.Connect(ctx, s.Key, timeout, memory, s.actor())
	return E2BSandbox{Session: session, session: s.session}, err
}

// SetTimeout sets the sandbox's timeout, counted from now.
func (s E2BSandbox) SetTimeout(ctx context.Context, timeout time.Duration) error {
	return s.engine().E2B.SetTimeout(ctx, s.Key, timeout, s.actor())
}

// SetOutbound replaces what the sandbox has changed of its profile's outbound rules.
func (s E2BSandbox) SetOutbound(ctx context.Context, req fleet.OutboundRequest) error {
	_, _, err := s.session.Put(ctx, fleet.SessionDetails{Outbound: &req})
	return err
}

// Pause pauses the sandbox. It reports false if it was paused already.
func (s E2BSandbox) Pause(ctx context.Context, memory fleet.PauseMemory) (bool, error) {
	return s.engine().E2B.Pause(ctx, s.Session, memory, s.actor())
}

// Kill ends the session. Its archive is made afterwards.
func (s E2BSandbox) Kill(ctx context.Context) error {
	_, err := with(s.session, auth.Work, func() (fleet.Session, error) {
		return s.engine().Sessions.Kill(ctx, s.Key, s.session.caller.cause(""))
	})
	return err
}

// Snapshot saves the sandbox's files as a template.
func (s E2BSandbox) Snapshot(ctx context.Context, name string) (fleet.Checkpoint, error) {
	return s.engine().E2B.TakeSnapshot(ctx, s.Session, name, s.actor())
}

// E2BFork is one of the results of a fork.
type E2BFork struct {
	Sandbox E2BSandbox
	Err     error
}

// Fork makes new sandboxes with this one's files.
func (s E2BSandbox) Fork(ctx context.Context, count int, timeout time.Duration) (made []E2BFork, err error) {
	caller := s.session.caller
	ids := make([]fleet.E2BID, count)
	for i := range ids {
		if ids[i], err = caller.app.auth.NewE2BID(ctx, caller.Principal, ""); err != nil {
			return nil, err
		}
	}
	forks, err := s.engine().E2B.Fork(ctx, s.Key, ids, timeout, s.actor())
	tenant := E2B{caller}
	for _, fork := range forks {
		made = append(made, E2BFork{Sandbox: tenant.wrap(fork.Session), Err: fork.Err})
	}
	return made, err
}

// Usage measures a sandbox that is running, and wakes no other.
func (s E2BSandbox) Usage(ctx context.Context) (fleet.Usage, error) {
	if !s.Ready() {
		return s.engine().Monitor.Usage(s.Key), nil
	}
	return s.session.Measure(ctx)
}

// Use makes the sandbox run, unless its client has paused it, and gives the way to its files and commands.
func (s E2BSandbox) Use(ctx context.Context) (RunningSandbox, error) {
	if err := s.engine().E2B.Use(ctx, s.Session, s.actor()); err != nil {
		return RunningSandbox{}, err
	}
	return RunningSandbox{Files: Filesystem{s.session}, Dir: s.engine().ProfileOf(s.Session).Dir, session: s.session}, nil
}

// KeepInUse keeps the sandbox in use during a long call, in which it may have been paused or killed.
func (s E2BSandbox) KeepInUse(ctx context.Context) error {
	if _, err := s.session.caller.app.e2bSession(ctx, s.E2B.ID); err != nil {
		return err
	}
	return s.engine().E2B.KeepInUse(ctx, s.Key, s.actor())
}

// CheckRuns refuses a sandbox that has been paused or killed since it was asked for.
func (s E2BSandbox) CheckRuns(ctx context.Context) error {
	return s.session.caller.app.E2BRuns(ctx, s.E2B.ID)
}

// RunningSandbox is an [E2BSandbox] that has just been found running.
type RunningSandbox struct {
	Files Filesystem
	// Dir is where its commands start, if its template says so.
	Dir     workspace.Path
	session Session
}

// Session is the way to its cells.
func (s RunningSandbox) Session() Session { return s.session }

// Start starts a program, which outlives the call.
func (s RunningSandbox) Start(ctx context.Context, command sandbox.Command) (Command, error) {
	run, _, err := s.session.Start(ctx, command)
	return Command{run, s.session}, err
}

// Programs lists the running commands that E2B's clients have started.
func (s RunningSandbox) Programs(ctx context.Context) (all []Command, _ error) {
	runs, err := s.session.caller.app.db.RunningIn(ctx, s.session.key)
	for _, run := range runs {
		if run.Program != nil {
			all = append(all, Command{run, s.session})
		}
	}
	return all, err
}

// Program finds a running program by its process id, or else by its tag.
func (s RunningSandbox) Program(ctx context.Context, pid int, tag string) (Command, error) {
	all, err := s.Programs(ctx)
	if err != nil {
		return Command{}, err
	}
	i := slices.IndexFunc(all, func(c Command) bool {
		if pid != 0 {
			return c.PID == pid
		}
		return tag != "" && c.Program.Tag == tag
	})
	switch {
	case i < 0 && pid == 0:
		return Command{}, errs.Errorf(errs.CodeCommandNotFound, "process with tag %.100q not found", tag)
	case i < 0:
		return Command{}, errs.Errorf(errs.CodeCommandNotFound, "process with pid %d not found", pid)
	}
	return all[i], nil
}
