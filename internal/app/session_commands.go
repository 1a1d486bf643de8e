package app

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Exec resolves the session, and runs a command. Revoking the caller kills it.
func (s Session) Exec(ctx context.Context, command sandbox.Command) (fleet.Executed, fleet.Resolution, error) {
	if err := s.Require(auth.Work); err != nil {
		return fleet.Executed{}, fleet.Resolution{}, err
	}
	ctx, release := s.caller.Watch(ctx)
	defer release()
	result, res, err := s.engine().Commands.Exec(ctx, s.key, command, s.caller.Actor())
	return result, res, revokedOr(ctx, err)
}

// Start resolves the session, and starts a command that outlives the call.
func (s Session) Start(ctx context.Context, command sandbox.Command) (fleet.CommandRun, fleet.Resolution, error) {
	if err := s.Require(auth.Work); err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	return s.engine().Commands.Start(ctx, s.key, command, s.caller.Actor())
}

// Commands lists the commands that ran, newest first. Only admins see terminals among them.
func (s Session) Commands(ctx context.Context, paging db.Paging) (db.Page[fleet.CommandRun], error) {
	return with(s, auth.SeeCommands, func() (db.Page[fleet.CommandRun], error) {
		if _, err := s.Get(ctx); err != nil {
			return db.Page[fleet.CommandRun]{}, err
		}
		page, err := s.caller.app.db.Commands(ctx, s.caller.Scope, s.key, paging)
		page.Items = slices.DeleteFunc(page.Items, func(run fleet.CommandRun) bool {
			return run.Terminal && !s.caller.Can(auth.Terminal)
		})
		return page, err
	})
}

// CommandsOf returns the commands that some events tell of, and all that are running,
// oldest first. Their lines are blank for a caller who may not see those.
func (s Session) CommandsOf(ctx context.Context, events []fleet.Event) ([]fleet.CommandRun, error) {
	var ids []fleet.CommandID
	for _, event := range events {
		if event.Command != "" {
			ids = append(ids, event.Command)
		}
	}
	return s.commandsAmong(ctx, ids)
}

func (s Session) commandsAmong(ctx context.Context, ids []fleet.CommandID) ([]fleet.CommandRun, error) {
	return with(s, auth.Inspect, func() ([]fleet.CommandRun, error) {
		runs, err := s.caller.app.db.CommandsAmong(ctx, s.key, ids)
		for i, run := range runs {
			runs[i] = s.caller.visibleRun(run)
		}
		return runs, err
	})
}

func (c Caller) visibleRun(run fleet.CommandRun) fleet.CommandRun {
	if !c.Can(auth.SeeCommands) {
		run.Line = ""
		run.Dir = ""
		run.Error = ""
		run.Program = nil
		run.Cell = nil
	}
	return run
}

// Command is a command as it was when it was asked for.
type Command struct {
	fleet.CommandRun
	session Session
}

// Command finds one of the session's commands, or for an admin one of its terminals.
func (s Session) Command(ctx context.Context, id fleet.CommandID) (Command, error) {
	return with(s, auth.SeeCommands, func() (Command, error) {
		run, err := s.engine().Commands.Get(ctx, s.key, id)
		if err == nil && run.Terminal {
			err = s.Require(auth.Terminal)
		}
		if err != nil {
			return Command{}, err
		}
		return Command{run, s}, nil
	})
}

// Wait returns the command once it has ended, or as it is after a while.
func (c Command) Wait(ctx context.Context, limit time.Duration) (fleet.CommandRun, error) {
	ctx, release := c.session.caller.Watch(ctx)
	defer release()
	run, err := c.session.engine().Commands.Wait(ctx, c.Session, c.ID, limit)
	return run, revokedOr(ctx, err)
}

// Output visits a command's output, and returns the command once it has ended.
// What is missing shows as a jump in the offsets, for which the last chunk may be empty.
type Output func(ctx context.Context, from int64, visit func(process.Chunk) error) (fleet.CommandRun, error)

// OpenOutput audits one look. Only the kind of caller that passes in the environment
// sees its values, and may slow a command down by reading slowly.
func (c Command) OpenOutput(ctx context.Context) (Output, error) {
	if err := c.session.engine().Commands.CheckRoomToRead(c.Session); err != nil {
		return nil, err
	}
	if err := c.session.admit(ctx, auth.Look{Action: auth.OutputViewed, Command: c.ID}); err != nil {
		return nil, err
	}
	asOwner := c.session.caller.Can(auth.Work) && !c.session.caller.IsPerson()
	return c.output(asOwner), nil
}

func (c Command) output(asOwner bool) Output {
	return func(ctx context.Context, from int64, visit func(process.Chunk) error) (fleet.CommandRun, error) {
		follow := process.Follow{From: from, Paced: asOwner}
		return c.session.engine().Commands.Output(ctx, c.CommandRun, follow, func(chunk process.Chunk) error {
			if !asOwner {
				chunk = chunk.Masked()
			}
			return visit(chunk)
		})
	}
}

// Input writes to the command's standard input or terminal, and with last ends that.
func (c Command) Input(ctx context.Context, data io.Reader, last bool) error {
	if err := c.checkMayType(); err != nil {
		return err
	}
	return revokedOr(ctx, c.session.engine().Commands.Input(ctx, c.CommandRun, data, last))
}

// Signal sends the command a signal.
func (c Command) Signal(ctx context.Context, signal process.Signal, reason string) error {
	cause, err := c.session.causeOfSignal(reason)
	if err != nil {
		return err
	}
	return c.session.engine().Commands.Signal(ctx, c.CommandRun, signal, cause)
}

// Resize changes the size of the command's terminal.
func (c Command) Resize(ctx context.Context, size process.Size) error {
	if err := c.checkMayType(); err != nil {
		return err
	}
	return c.session.engine().Commands.Resize(ctx, c.CommandRun, size)
}

func (c Command) checkMayType() error {
	if err := c.session.Require(auth.Work); err != nil {
		return err
	}
	if c.Terminal && !c.IsOwnTerminal() {
		return errOthersTerminal
	}
	return nil
}
