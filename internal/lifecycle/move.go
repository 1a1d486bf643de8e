package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A move has three steps. move_copy.go fills a new sandbox while the session works,
// move_switch.go holds its calls for the last difference, and this file begins and
// calls off the whole. Only the switch changes anything that the session uses, so
// after a crash the new sandbox is deleted, and the move starts over.

// movePoll is how often a move that waits looks again.
const movePoll = 250 * time.Millisecond

// errMoveCalledOff means that the session no longer has the move that was being worked on.
var errMoveCalledOff = errors.New("the move was called off, because the session lost its sandbox or was given another")

// Moves takes sessions to other providers and profiles, for plans.
type Moves struct {
	db              *DB
	settings        *settings.Current
	jobs            *background.Runner
	checkpointStore CheckpointStore
	health          *health
	renewals        *renewals
	now             func() time.Time

	checkpoints *Checkpoints
	sessions    *Sessions
	removals    *removals
}

// mover is one try to move one session.
type mover struct {
	*Moves
	ctx   context.Context
	lease fleet.Lease
	key   fleet.SessionKey
	route fleet.Route
	opts  fleet.MoveOptions
	move  fleet.Move
	// undoes is the item that this move reverses, if any.
	undoes fleet.Cause
	to     *settings.Provider
	// copied is the checkpoint that the new sandbox has, and setup how far that was made ready.
	copied fleet.Checkpoint
	setup  fleet.Setup
}

// Move carries out an item of a plan. The transaction that switches the session records its success.
// The plan's moves share copies, which bounds those that are filling a sandbox.
func (ms *Moves) Move(ctx context.Context, task Task, plan fleet.Plan, copies *semaphore.Weighted) error {
	item := task.Item
	session, err := ms.db.Get(ctx, item.Session)
	if err != nil {
		return err
	}
	if cause := session.Move.Cause; cause.Plan == item.Plan && cause.Item == item.N {
		if err := ms.callOff(ctx, session.Key, session.Move, "it was interrupted, and starts over"); err != nil {
			return err
		}
	}
	m := &mover{
		Moves:  ms,
		ctx:    ctx,
		lease:  task.Lease.held,
		key:    item.Session,
		route:  item.Route,
		opts:   plan.Move,
		move:   fleet.Move{To: item.Route.To, Cause: task.Cause, Attempt: ident.New[fleet.Attempt]("")},
		undoes: fleet.Cause{Plan: plan.Undoes, Item: item.Undoes},
	}
	if m.to, err = ms.settings.ProviderFor(item.Session.Tenant, item.Route.To.Provider); err != nil {
		return err
	}
	if err := m.awaitRest(); err != nil {
		return err
	}
	if begun, err := m.begin(); err != nil || !begun {
		return err
	}
	if err = m.run(copies); err != nil {
		// If this fails, the background calls the move off once the item has its result.
		_ = ms.callOff(ctx, m.key, m.move, err.Error())
	}
	return skipIfEnded(err)
}

// awaitRest keeps a renewal, which is in no hurry, from ending processes in the middle of a turn.
func (m *mover) awaitRest() error {
	if !m.route.IsRenewal() || m.opts.StopCommands {
		return nil
	}
	return background.Until(m.ctx, background.Pace{First: movePoll, Most: 5 * time.Second}, func() (bool, error) {
		session, err := m.db.Get(m.ctx, m.key)
		if err != nil || !m.isAtWork(session) {
			return true, err
		}
		_, err = m.report("it waits for the session to be idle")
		return false, err
	})
}

func (m *mover) isAtWork(session fleet.Session) bool {
	recent := m.now().Sub(session.LastActive) < fleet.TurnQuiet
	return session.Ready() && (recent || m.db.inUse(session, func(fleet.Activity) bool { return true }))
}

// begin commits the intent. A session with no sandbox to copy is moved there and then.
func (m *mover) begin() (begun bool, err error) {
	// A create that is under way must end first.
	err = background.Until(m.ctx, background.Pace{First: movePoll}, func() (bool, error) {
		giveUp, err := m.mayGiveUp()
		if err != nil {
			return false, err
		}
		starting := false
		_, err = m.db.commitUnder(m.ctx, m.lease, m.key, m.move.Cause, func(c *change) error {
			if err := m.recheck(c); err != nil {
				return err
			}
			if _, err := m.settings.ProviderFor(m.key.Tenant, m.to.Name); err != nil {
				return err // A reload came between.
			}
			if giveUp {
				c.giveUpSandboxes(m.route.From.Provider)
			}
			starting = c.session.Attempt != ""
			if starting {
				return nil
			}
			begun = c.session.IsBound()
			if begun {
				m.move.Began = c.now
				c.session.Move = m.move
				c.Emit(fleet.Event{Type: fleet.EventSessionMoving, Sandbox: sandbox.Ref{Provider: m.to.Name}})
				return nil
			}
			c.takeRoute(m.route, UnboundNote(c.session))
			m.finish(c, "", "")
			return nil
		})
		return !starting, err
	})
	return begun, err
}

// UnboundNote says what a move means for a session that has no sandbox.
func UnboundNote(session fleet.Session) string {
	if session.RestoreFrom != "" {
		return "its next use restores its newest checkpoint there"
	}
	return "its next use makes an empty sandbox there"
}

// mayGiveUp reports whether the admin has allowed it, and the provider still does not answer.
func (m *mover) mayGiveUp() (bool, error) {
	if !m.opts.FromCheckpoints {
		return false, nil
	}
	healths, err := m.db.Healths(m.ctx)
	if err != nil {
		return false, err
	}
	prov := m.settings.Configured(m.route.From.Provider)
	if prov == nil {
		return true, nil
	}
	isDown := func(h fleet.Health) bool { return h.Provider == prov.Name && h.Down }
	if !slices.ContainsFunc(healths, isDown) {
		return false, nil
	}
	session, err := m.db.Get(m.ctx, m.key)
	if err != nil || !session.IsBound() {
		return err == nil, err
	}
	_, silent := prov.Get(m.ctx, session.Sandbox)
	return silent != nil, m.ctx.Err()
}

// giveUpSandboxes takes an admin's word that a provider is gone. Should it come back,
// a scan finds its sandboxes again, and none is deleted without an archive.
func (c *change) giveUpSandboxes(provider sandbox.ProviderName) {
	for _, row := range c.sandboxes() {
		if row.Ref.Provider != provider {
			continue
		}
		if row.Ref == c.session.Binding() {
			c.unbind(fleet.LossVanished)
			c.endTransition()
		}
		c.takeOver(row.Removal)
		row.Removal = fleet.Removal{}
		row.Problem = fleet.Problem{}
		c.putState(row, sandbox.StateGone)
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxVanished,
			Sandbox: row.Ref,
			Detail:  "its provider does not answer, and an admin gave it up",
		})
	}
	c.dropAttempt()
}

// recheck decides, in each transaction that matters, that the move is still wanted.
func (m *mover) recheck(c *change) error {
	if err := c.ItemMayBegin(); err != nil {
		return err
	}
	switch s := c.session; {
	case s.IsEnded():
		return Skipped("Its session has ended since the preview.")
	case s.Placement() != m.route.From:
		why := fmt.Sprintf("Its session was on %s at the preview, and is on %s now.", m.route.From, s.Placement())
		return Skipped(why)
	case m.route.IsRenewal() && s.Sandbox != m.route.Renews:
		return Skipped("Its sandbox has gone since the preview.")
	case s.IsBound() && s.IsSuspended():
		return Skipped("Its session is suspended.")
	case s.IsBound() && s.Hold.Active(c.now):
		return Skipped("Its session is on hold until " + phrase.Time(s.Hold.Until) + ".")
	case !m.move.Began.IsZero() && s.Move.Attempt != m.move.Attempt:
		return errMoveCalledOff
	case m.move.Began.IsZero() && s.Move.UnderWay():
		return Skipped("Another plan is moving its session.")
	}
	profile, _ := m.settings.Profiles().Named(m.route.To.Profile)
	return cmp.Or(c.checkNotCordoned(m.to.Name), checkEnforceable(c.session, profile, m.to))
}

// report shows in the plan what the move is doing, and fails if it is no longer wanted.
func (m *mover) report(doing string) (fleet.Session, error) {
	return m.db.commitUnder(m.ctx, m.lease, m.key, m.move.Cause, func(c *change) error {
		if err := m.recheck(c); err != nil {
			return err
		}
		changed := false
		c.UpdateItem(c.cause, func(item *fleet.PlanItem) {
			changed = item.Detail != doing
			item.Detail = doing
		})
		if changed {
			c.Emit(fleet.Event{Type: fleet.EventSessionMoveProgress, Detail: doing})
		}
		return nil
	})
}

func (m *mover) run(copies *semaphore.Weighted) error {
	if err := copies.Acquire(m.ctx, 1); err != nil {
		return err
	}
	err := m.fill()
	copies.Release(1)
	if err != nil {
		return err
	}
	for try := 0; ; try++ {
		patience := background.Backoff(try, firstPatience, lastPatience)
		if err := m.awaitRest(); err != nil {
			return err
		}
		if err := m.awaitCommands(patience); err != nil {
			return err
		}
		if err := m.catchUp(); err != nil {
			return err
		}
		if err := m.switchOver(patience); !errors.Is(err, errStillBusy) {
			return err
		}
		// The callers who waited get their turn.
		if err := background.Sleep(m.ctx, patience); err != nil {
			return err
		}
	}
}

func (m *mover) finish(c *change, detail string, archive fleet.CheckpointID) {
	c.FinishItem(fleet.ResultDone, detail, archive)
	c.UpdateItem(m.undoes, func(item *fleet.PlanItem) { item.Restored = true })
	c.markUndone(m.undoes.Plan)
}

// takeRoute changes where the session's next sandbox is made.
func (c *change) takeRoute(route fleet.Route, detail string) {
	s := &c.session
	if route.IsRenewal() {
		c.Emit(fleet.Event{Type: fleet.EventSandboxRenewed, Sandbox: s.Binding(), Detail: phrase.ShapeChange(route.Was, s.Shape.Shape) + "; " + detail})
		return
	}
	c.relocate(route.To.Provider)
	s.Profile = route.To.Profile
	s.MovedFrom = s.MovedFrom.After(route)
	c.Emit(fleet.Event{
		Type:    fleet.EventSessionMoved,
		Sandbox: sandbox.Ref{Provider: s.Provider, ID: s.Sandbox},
		Detail:  fmt.Sprintf("from %s; %s", route.From, detail),
	})
}

// abandonMove leaves the session where it is, and deletes what was made for the move.
func (c *change) abandonMove(why string) {
	move := c.session.Move
	if !move.UnderWay() {
		return
	}
	c.session.Move = fleet.Move{}
	if c.session.Doing == fleet.Moving {
		c.endTransition()
	}
	c.Emit(fleet.Event{Type: fleet.EventSessionMoveFailed, Sandbox: move.Target(), Plan: move.Cause.Plan, Detail: why})
	if row, _ := c.Sandbox(move.Target()); row.Removal.Phase == fleet.PhaseFilling {
		c.discard(row, "its move was called off")
	}
}

// callOff abandons a move, and looks for a sandbox whose create was never answered.
// One that this misses is a duplicate to the next scan.
func (ms *Moves) callOff(ctx context.Context, key fleet.SessionKey, move fleet.Move, why string) error {
	prov := ms.settings.Configured(move.To.Provider)
	var labelled []sandbox.Remote
	if prov != nil && move.Sandbox == "" {
		labelled, _ = ms.sessions.listLabelled(ctx, prov, key)
	}
	_, err := ms.db.commit(ctx, key, move.Cause, func(c *change) error {
		if c.session.Move.Attempt == move.Attempt {
			c.abandonMove(why)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, remote := range labelled {
		made := candidate{provider: prov, remote: remote}
		if made.from(move.Attempt) {
			ms.sessions.discardLate(key, made)
		}
	}
	if move.Sandbox != "" {
		ms.removals.start(move.Target())
	}
	return nil
}

// settle calls off a move that its plan no longer wants, as after a cancel.
func (ms *Moves) settle(ctx context.Context, session fleet.Session) error {
	item, err := ms.db.PlanItem(ctx, session.Move.Cause.Plan, session.Move.Cause.Item)
	failed := err != nil && !errors.Is(err, fleet.ErrNoRecord)
	if failed || item.Result == fleet.ResultPending {
		return err
	}
	return ms.callOff(ctx, session.Key, session.Move, phrase.LowerFirst(cmp.Or(item.Detail, "its plan has gone")))
}

// awaitSwitch returns once no move holds the session's calls.
func (d *DB) awaitSwitch(ctx context.Context, key fleet.SessionKey) error {
	pace := background.Pace{First: 5 * time.Millisecond, Most: 100 * time.Millisecond}
	return background.Until(ctx, pace, func() (bool, error) {
		session, err := d.Get(ctx, key)
		return session.Doing != fleet.Moving, err
	})
}
