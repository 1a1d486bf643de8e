package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// PutTurn begins a turn, to which later steps belong. Of a turn that exists it changes only
// the title, if one is given, so that a late or repeated call moves no step.
func (s *Sessions) PutTurn(
	ctx context.Context,
	key fleet.SessionKey,
	id fleet.TurnID,
	title string,
	actor fleet.Actor,
) (turn fleet.Turn, created bool, err error) {
	if err := cmp.Or(ident.Check("turn", string(id)), fleet.CheckText("title", title, fleet.MaxTitleLength)); err != nil {
		return fleet.Turn{}, false, err
	}
	_, err = s.db.commit(ctx, key, fleet.Cause{Actor: actor}, func(c *change) error {
		if err := c.checkWork(); err != nil {
			return err
		}
		var unknown error
		turn, unknown = c.tx.Turn(key, id)
		created = !c.found(unknown)
		if created {
			turn = fleet.Turn{ID: id, Session: key, Kind: fleet.TurnNamed, Actor: actor.Name}
			turn.Started = c.now
			turn.LastActive = c.now
		}
		turn.Title = cmp.Or(title, turn.Title)
		return c.tx.PutTurn(turn)
	})
	return turn, created, err
}

// turnFor returns the turn of a new step, which may be new too. The caller puts it.
func (c *change) turnFor(step fleet.Step) fleet.Turn {
	kind := fleet.TurnInferred
	switch step.Kind {
	case fleet.StepTerminal:
		kind = fleet.TurnTerminal
	case fleet.StepRewind:
		kind = fleet.TurnRewind
	default:
		if turn, err := c.tx.AgentTurn(c.session.Key); c.found(err) && c.continues(turn, step) {
			return turn
		}
	}
	return fleet.Turn{
		ID:         ident.New[fleet.TurnID]("t-"),
		Session:    c.session.Key,
		Kind:       kind,
		Actor:      step.Actor,
		Started:    step.Started,
		LastActive: step.Started,
	}
}

// continues reports whether a step belongs to the agent's latest turn.
func (c *change) continues(turn fleet.Turn, step fleet.Step) bool {
	if turn.Kind == fleet.TurnNamed || step.Started.Sub(turn.LastActive) < fleet.TurnQuiet {
		return true
	}
	running, err := c.tx.RunningIn(c.session.Key)
	c.check(err)
	return slices.ContainsFunc(running, func(run fleet.CommandRun) bool {
		awaited := !run.Background && !run.Terminal && fleet.StepID(run.ID) != step.ID
		return awaited && !run.Started.Before(turn.Started)
	})
}

func (c *change) editTurn(id fleet.TurnID, edit func(*fleet.Turn)) {
	turn, err := c.tx.Turn(c.session.Key, id)
	if c.found(err) {
		edit(&turn)
		c.check(c.tx.PutTurn(turn))
	}
}
