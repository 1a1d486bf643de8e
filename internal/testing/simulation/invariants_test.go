package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// ledger is what the invariants are checked against.
type ledger struct {
	// restoredAt holds how many objects had been deleted when each checkpoint was last restored.
	restoredAt map[fleet.CheckpointID]int
	foreign    map[sandbox.ID]bool
	// meddled sandboxes were killed or deleted at the provider.
	meddled map[sandbox.ID]bool
	// rolledBack sandboxes lost their latest run at the provider.
	rolledBack map[sandbox.ID]bool
	// unconfirmed holds the forks whose request has not succeeded.
	unconfirmed map[fleet.SessionKey]bool
	// erasing holds the items of erasures that have no receipt yet.
	erasing  []fleet.PlanItem
	commands []command
	// lapsed means that a lease was lost, after which its holder's calls can still land.
	lapsed bool
	// restored means that the database has gone back in time, and no admin has released it.
	restored bool

	records map[fleet.SessionKey]record
	stories map[fleet.SessionKey]*story
	lastSeq int64
	// stale holds the sessions to read again. Any entry means that something changed.
	stale      map[fleet.SessionKey]bool
	violations []string
}

// command is one that was sent to a sandbox.
type command struct {
	ctx     context.Context
	r       *replica
	sandbox sandbox.ID
	asked   time.Time
}

// askedAt keys the time at which a command was asked for.
type askedAt struct{}

// protected reports whether the command runs, and its record cannot have expired.
func (c command) protected() bool {
	return c.ctx.Err() == nil && !c.r.dead.Load() && time.Since(c.asked) < 5*time.Second
}

// record is what the database holds for a session.
type record struct {
	session  fleet.Session
	rows     []fleet.Sandbox
	archives []fleet.Checkpoint
}

func newLedger() ledger {
	return ledger{
		foreign:     map[sandbox.ID]bool{},
		meddled:     map[sandbox.ID]bool{},
		rolledBack:  map[sandbox.ID]bool{},
		unconfirmed: map[fleet.SessionKey]bool{},
		stale:       map[fleet.SessionKey]bool{},
		restoredAt:  map[fleet.CheckpointID]int{},
		records:     map[fleet.SessionKey]record{},
		stories:     map[fleet.SessionKey]*story{},
	}
}

func (w *world) touched(key fleet.SessionKey) { w.locked(func() { w.stale[key] = true }) }

func (w *world) sawEffect(c providertest.Call) {
	if c.Op == providertest.OpWrite {
		w.oracle.changed(c.ID)
	}
	if changesSandbox(c.Op) {
		w.touched(fleet.SessionKey{})
	}
}

// vet judges a call to the provider as it is sent.
func (w *world) vet(r *replica, c providertest.Call) {
	switch {
	case w.foreign[c.ID] && c.Op != providertest.OpGet:
		w.violate("%s on foreign sandbox %s", c.Op, c.ID)
	case r.onlyLooks && changesSandbox(c.Op):
		w.violate("looking caused %s %s", c.Op, c.ID)
	case c.Op == providertest.OpPause && (w.isEnding(c.ID) || w.isBeingReclaimed(c.ID)):
		// A person who ends a session or reclaims its sandbox has asked for whatever runs to be stopped.
	case c.Op == providertest.OpPause && !w.lapsed && slices.ContainsFunc(w.commands, func(run command) bool { return run.sandbox == c.ID && run.protected() }):
		w.violate("%s was paused under a command", c.ID)
	case c.Op == providertest.OpPause && !w.lapsed && w.isReady(c.ID):
		w.violate("%s was paused while its session takes work", c.ID)
	case c.Op == providertest.OpDelete && w.restored:
		w.violate("%s was deleted by a database that had gone back in time", c.ID)
	case c.Op == providertest.OpDelete && w.isSpare(c.ID):
		if contents := w.memory.Contents(c.ID); len(contents) > 0 {
			w.violate("spare %s was deleted with somebody's files: %v", c.ID, contents)
		}
	case c.Op == providertest.OpDelete:
		w.oracle.deleting(c.ID)
		row, err := w.db.Sandbox(w.t.Context(), w.refOf(c.ID))
		// A row is pruned some time after its sandbox has gone.
		if w.memory.Contents(c.ID) != nil && (err != nil || row.Removal.Phase != fleet.PhaseDeleting) {
			w.violate("%s was deleted with no committed intent: %+v, %v", c.ID, row, err)
		}
	}
}

func (w *world) isSpare(id sandbox.ID) bool {
	_, is := deployment.Spare(remoteOf(w.memory, id).Labels)
	return is
}

func (w *world) isEnding(id sandbox.ID) bool {
	key, ours := deployment.Owner(remoteOf(w.memory, id).Labels)
	session, _ := w.db.Session(w.t.Context(), key)
	return ours && session.IsEnded()
}

func (w *world) isBeingReclaimed(id sandbox.ID) bool {
	row, _ := w.db.Sandbox(w.t.Context(), w.refOf(id))
	return row.Unfinished() && row.Removal.Loss == fleet.LossReclaimed
}

func (w *world) isReady(id sandbox.ID) bool {
	row, _ := w.db.Sandbox(w.t.Context(), w.refOf(id))
	session, _ := w.db.Session(w.t.Context(), row.Session)
	return session.Sandbox == id && session.Ready()
}

// check runs after every step, while everything else waits.
func (w *world) check() {
	w.oracle.timePassed()
	if len(w.stale) > 0 && !w.t.Failed() {
		w.readEvents()
		w.readReceipts()
		for _, key := range w.all {
			w.checkSession(key)
		}
		clear(w.stale)
	}
	w.failIfViolated()
}

func (w *world) checkSession(key fleet.SessionKey) {
	// An erasure rewrites the history that the session's records are compared with.
	erasing := w.oracle.decided(key).mayErase
	before := w.records[key]
	if w.stale[key] || erasing {
		w.read(key)
	}
	now := w.records[key]
	w.oracle.shown(key, now, w.archives.filesOf)
	// A restored database has forgotten part of that history.
	if w.forgetful {
		return
	}
	if w.stale[key] && !erasing {
		w.checkHold(before, now)
		w.checkBinding(now)
		w.checkStory(key)
	}
	w.checkRestores(now.archives)
}

// readReceipts tells the oracle of each session that an erasure says it has finished with.
func (w *world) readReceipts() {
	w.erasing = slices.DeleteFunc(w.erasing, func(asked fleet.PlanItem) bool {
		item, _ := w.db.PlanItem(w.t.Context(), asked.Plan, asked.N)
		if item.Result == fleet.ResultDone {
			w.oracle.erased(asked.Session)
		}
		return item.Result == fleet.ResultDone
	})
}

func (w *world) read(key fleet.SessionKey) {
	ctx := w.t.Context()
	session, sessionErr := w.db.Session(ctx, key)
	if errors.Is(sessionErr, fleet.ErrNoRecord) {
		sessionErr = nil
	}
	rows, rowsErr := w.db.SandboxesOf(ctx, key)
	archives, archivesErr := w.db.CheckpointsOf(ctx, key)
	w.must(errors.Join(sessionErr, rowsErr, archivesErr))
	w.records[key] = record{session, rows, archives}
}

// checkHold lets no step commit to deleting the sandbox of a session on hold.
func (w *world) checkHold(before, after record) {
	if !before.session.Hold.Active(time.Now()) || !after.session.Hold.Active(time.Now()) {
		return
	}
	for _, row := range after.rows {
		if row.Ref == before.session.Binding() && row.Removal.Phase == fleet.PhaseDeleting {
			w.violate("%s is being deleted, though %s is on hold", row.Ref.ID, after.session.Key)
		}
	}
}

// checkBinding holds promise 1: one sandbox per session, and that one its own.
func (w *world) checkBinding(r record) {
	var bound, want []sandbox.ID
	for _, row := range r.rows {
		if row.Class == fleet.ClassBound {
			bound = append(bound, row.Ref.ID)
		}
	}
	if r.session.IsBound() {
		want = append(want, r.session.Sandbox)
		remote, err := w.memory.Get(w.t.Context(), r.session.Sandbox)
		if owner, _ := deployment.Owner(remote.Labels); err == nil && owner != r.session.Key {
			w.violate("%s is bound to %s, which is labelled %v", r.session.Key, remote.ID, remote.Labels)
		} else if err != nil && !w.meddled[r.session.Sandbox] {
			w.violate("%s is bound to %s, which we deleted", r.session.Key, r.session.Sandbox)
		}
	}
	if !slices.Equal(bound, want) {
		w.violate("%s is bound to %v, but its bound sandboxes are %v", r.session.Key, want, bound)
	}
}
