package work

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// RunCell resolves the session, runs a cell and waits for it, as Exec does for a command.
// If the caller hangs up, the cell is interrupted.
func (c *Commands) RunCell(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.CellRequest,
	actor fleet.Actor,
	visit func(process.Chunk) error,
) (fleet.CommandRun, fleet.Resolution, error) {
	session, err := c.db.Get(ctx, key)
	if err := cmp.Or(req.Check(), sandbox.CheckEnv(req.Env), err); err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	in, err := session.ContextFor(req)
	if err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	cmd := sandbox.Command{
		Line:       req.Code,
		Dir:        in.Dir,
		Timeout:    req.Timeout,
		AlsoMasked: append(process.SecretsIn(req.Env), cell.SecretsAssigned(req.Code)...),
		Cell: &process.Cell{
			Context:  in.ID,
			Language: string(in.Language),
			Kernel:   in.Language.Kernel(),
			Request:  in.Language.Request(req.Code, req.Env),
			HadState: in.State != fleet.ContextNew,
		},
	}
	ended, res, err := c.runAndWait(ctx, key, cmd, actor, visit)
	return ended.run, res, err
}

// cellRunOf returns nil for a command that is no cell.
func cellRunOf(cmd sandbox.Command) *fleet.CellRun {
	if cmd.Cell == nil {
		return nil
	}
	return &fleet.CellRun{Language: cell.Language(cmd.Cell.Language), Context: cmd.Cell.Context}
}

var errorName = regexp.MustCompile(`^[\w.]{1,64}$`)

// recordCellEnd keeps what is known of the context, which outlasts its sandbox. So a later cell can be told of a loss.
func recordCellEnd(rec lifecycle.WorkRecord, run *fleet.CommandRun, end *process.CellEnd) {
	if run.Cell == nil || end == nil {
		return
	}
	if errorName.MatchString(end.Error) {
		run.Cell.Error = end.Error
	}
	run.Cell.StateLost = end.FoundLost || end.KernelEnded
	if !end.Ran || end.Error == process.ContextRestarting {
		return
	}
	contexts := rec.Contexts()
	context, found := contexts.Find(run.Cell.Context)
	if !found {
		context = fleet.Context{ID: run.Cell.Context, Language: run.Cell.Language, Dir: run.Dir}
	}
	if end.FoundLost && context.State != fleet.ContextLost {
		detail := fmt.Sprintf("a %s cell found that its kernel had ended, or that its sandbox was new", context.Language)
		rec.Emit(run.Event(fleet.EventContextLost, detail))
	}
	context.State = fleet.ContextLive
	if end.KernelEnded {
		context.State = fleet.ContextLost
		rec.Emit(run.Event(fleet.EventContextLost, fmt.Sprintf("the kernel ended during a %s cell", context.Language)))
	}
	*contexts = contexts.With(context)
}

// CreateContext adds a context with a new id. Its kernel starts with its first cell.
func (c *Commands) CreateContext(
	ctx context.Context,
	key fleet.SessionKey,
	language cell.Language,
	dir workspace.Path,
	actor fleet.Actor,
) (fleet.Context, error) {
	made := fleet.Context{ID: process.ContextID(strings.ToLower(rand.Text())), Language: language, Dir: dir}
	if language.Kernel().Programs == nil {
		conn, err := c.Dial(ctx, key, process.InterpreterPort)
		if err != nil {
			return made, errs.Invalid("%s", process.UnknownLanguage(string(language))).WithCause(err)
		}
		_ = conn.Close()
	}
	return made, c.editContexts(ctx, key, actor, func(rec lifecycle.WorkRecord) error {
		contexts := rec.Contexts()
		if err := contexts.CheckRoom(); err != nil {
			return err
		}
		*contexts = contexts.With(made)
		return nil
	})
}

// RestartContext ends a context's kernel and its cells, so that its next cell has no variables.
func (c *Commands) RestartContext(ctx context.Context, key fleet.SessionKey, id process.ContextID, actor fleet.Actor) error {
	return c.endContext(ctx, key, id, actor, func(all fleet.Contexts, ended fleet.Context) fleet.Contexts {
		ended.State = fleet.ContextNew
		return all.With(ended)
	})
}

// RemoveContext is RestartContext, and forgets the context too.
func (c *Commands) RemoveContext(ctx context.Context, key fleet.SessionKey, id process.ContextID, actor fleet.Actor) error {
	return c.endContext(ctx, key, id, actor, func(all fleet.Contexts, _ fleet.Context) fleet.Contexts {
		return all.Without(id)
	})
}

// endContext never provisions or wakes.
func (c *Commands) endContext(
	ctx context.Context,
	key fleet.SessionKey,
	id process.ContextID,
	actor fleet.Actor,
	edit func(fleet.Contexts, fleet.Context) fleet.Contexts,
) error {
	session, err := c.db.Get(ctx, key)
	if err != nil {
		return err
	}
	ended, found := session.AllContexts().Find(id)
	if !found {
		return fleet.ContextNotFound(id)
	}
	if session.IsBound() && session.SandboxState != sandbox.StateStopped {
		err := c.withHost(ctx, key, func(_ sandbox.Ref, host sandbox.Host) error {
			ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
			defer cancel()
			if err := host.DropContext(ctx, id); !errors.Is(err, process.ErrUnknown) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return c.editContexts(ctx, key, actor, func(rec lifecycle.WorkRecord) error {
		*rec.Contexts() = edit(*rec.Contexts(), ended)
		return nil
	})
}

func (c *Commands) editContexts(
	ctx context.Context,
	key fleet.SessionKey,
	actor fleet.Actor,
	edit func(lifecycle.WorkRecord) error,
) error {
	return c.db.RecordWork(ctx, lifecycle.Lease{}, key, fleet.Cause{Actor: actor}, func(rec lifecycle.WorkRecord) error {
		if err := rec.Session().CheckWork(); err != nil {
			return err
		}
		return edit(rec)
	})
}
