package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Reasons by which history shows that a person chose to take files away.
const (
	reasonReclaim   = "reclaim"
	reasonNoArchive = "no archive"
)

// ledger is what the invariants are checked against.
type ledger struct {
	acknowledged []write
	taken        []taken
	// restoredAt holds how many objects had been deleted when each checkpoint was last restored.
	restoredAt map[fleet.CheckpointID]int
	foreign    map[sandbox.ID]bool
	// forfeited sandboxes took their files with them through no fault of the core.
	forfeited map[sandbox.ID]bool
	// meddled sandboxes were killed or deleted at the provider.
	meddled map[sandbox.ID]bool
	purged  map[fleet.SessionKey]bool
	// rolledBack holds the generation of each session whose sandbox lost its latest run.
	rolledBack map[sandbox.ID]int64
	commands   []command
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
}

// askedAt keys the time at which a command was asked for.
type askedAt struct{}

// protected reports whether the command runs, and its record cannot have expired.
func (c command) protected() bool {
	return c.ctx.Err() == nil && !c.r.dead.Load() && time.Since(c.ctx.Value(askedAt{}).(time.Time)) < 5*time.Second
}

type write struct {
	key     fleet.SessionKey
	path    workspace.Path
	sandbox sandbox.ID
}

// record is what the database holds for a session.
type record struct {
	session  fleet.Session
	rows     []fleet.Sandbox
	archives []fleet.Checkpoint
}

func newLedger() ledger {
	return ledger{
		foreign: map[sandbox.ID]bool{}, forfeited: map[sandbox.ID]bool{}, meddled: map[sandbox.ID]bool{},
		purged: map[fleet.SessionKey]bool{}, stale: map[fleet.SessionKey]bool{},
		rolledBack: map[sandbox.ID]int64{}, restoredAt: map[fleet.CheckpointID]int{},
		records: map[fleet.SessionKey]record{}, stories: map[fleet.SessionKey]*story{},
	}
}

func (w *world) touched(key fleet.SessionKey) { w.locked(func() { w.stale[key] = true }) }

func (w *world) sawEffect(c providertest.Call) {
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
	case c.Op == providertest.OpPause && !w.lapsed && slices.ContainsFunc(w.commands, func(run command) bool { return run.sandbox == c.ID && run.protected() }):
		w.violate("%s was paused under a command", c.ID)
	case c.Op == providertest.OpPause && !w.lapsed && w.isReady(c.ID):
		w.violate("%s was paused while its session takes work", c.ID)
	case c.Op == providertest.OpDelete && w.restored:
		w.violate("%s was deleted by a database that had gone back in time", c.ID)
	case c.Op == providertest.OpDelete:
		row, err := w.db.Sandbox(w.t.Context(), w.refOf(c.ID))
		// A row is pruned some time after its sandbox has gone.
		if w.memory.Contents(c.ID) != nil && (err != nil || row.Removal.Phase != fleet.PhaseDeleting) {
			w.violate("%s was deleted with no committed intent: %+v, %v", c.ID, row, err)
		}
	}
}

func (w *world) isReady(id sandbox.ID) bool {
	row, _ := w.db.Sandbox(w.t.Context(), w.refOf(id))
	session, _ := w.db.Session(w.t.Context(), row.Session)
	return session.Sandbox == id && session.Ready()
}

// check runs after every step, while everything else waits.
func (w *world) check() {
	// A restored database has forgotten part of the history that these compare it with.
	if len(w.stale) > 0 && !w.t.Failed() && !w.forgetful {
		w.readEvents()
		for _, key := range w.all {
			if w.stale[key] {
				before := w.records[key]
				w.read(key)
				w.checkHold(before, w.records[key])
				w.checkBinding(w.records[key])
				w.checkStory(key)
			}
			w.checkRestores(w.records[key].archives)
		}
		clear(w.stale)
		w.checkWrites()
		w.checkTaken()
	}
	w.failIfViolated()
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

// checkWrites holds promise 9: an acknowledged write is in its sandbox or an
// archive. It is also in the session's workspace, unless history says why not.
func (w *world) checkWrites() {
	contents := map[sandbox.ID]map[workspace.Path]string{}
	holds := func(id sandbox.ID, path workspace.Path) bool {
		if _, ok := contents[id]; !ok {
			contents[id] = w.memory.Contents(id)
		}
		return contents[id][path] == contentOf(path)
	}
	for _, wr := range w.acknowledged {
		r, story := w.records[wr.key], w.story(wr.key)
		archived := slices.ContainsFunc(r.archives, func(a fleet.Checkpoint) bool { return w.archives.holds(a.ID, wr.path) })
		if !holds(wr.sandbox, wr.path) && !archived && !w.forfeited[wr.sandbox] && !w.purged[wr.key] {
			w.violate("%s, acknowledged in %s of %s, is in no sandbox and no archive", wr.path, wr.sandbox, wr.key)
		}
		written, current := story.written[wr.path], r.session.Sandbox
		switch {
		case written == 0:
			w.violate("%s was acknowledged with no event", wr.path)
		case current == "" || w.forfeited[current] || holds(current, wr.path):
		case story.upset < written:
			w.violate("%s of %s is missing from %s, though nobody took it away", wr.path, wr.key, current)
		case story.told < written:
			w.violate("%s of %s is missing from %s, and history does not say so", wr.path, wr.key, current)
		}
	}
}
