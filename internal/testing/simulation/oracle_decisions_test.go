package simulation

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This file holds what the oracle demands of holds, ends and erasures, and of all that deletes.

// decisions are what people have decided about a session. A restored database changes none of it.
type decisions struct {
	// mayEnd, mayPurge and mayErase were asked for. The others were confirmed.
	mayEnd, mayPurge, mayErase bool
	ended, purged, erased      bool
	// unarchived means that a person let a sandbox go with no archive.
	unarchived bool

	hold hold
	// holdChanges counts the requests to change the hold, and holdsUnderWay those that have no answer yet.
	holdChanges, holdsUnderWay int
}

// hold is what an acknowledged hold protects.
type hold struct {
	until       time.Time
	sandboxes   map[sandbox.ID]bool
	checkpoints []fleet.Checkpoint
}

func (h hold) active() bool { return time.Now().Before(h.until) }

func (h hold) protect(id sandbox.ID) {
	if h.active() {
		h.sandboxes[id] = true
	}
}

func remoteOf(memory *providertest.Memory, id sandbox.ID) sandbox.Remote {
	remote, err := memory.Get(context.Background(), id)
	if err != nil {
		return sandbox.Remote{ID: id, State: sandbox.StateGone}
	}
	return remote
}

func (o *oracle) decided(key fleet.SessionKey) (f decisions) {
	o.with(key, func(a *account) { f = a.decisions })
	return f
}

// changeHold begins a request to place or lift a hold. The function that it returns takes the hold that was
// confirmed, or nil. Of two requests that overlap, either may have come last, so neither counts.
func (o *oracle) changeHold(key fleet.SessionKey, lifts bool) (answered func(*hold)) {
	var number int
	var alone bool
	o.with(key, func(a *account) {
		a.holdChanges++
		a.holdsUnderWay++
		number, alone = a.holdChanges, a.holdsUnderWay == 1
		if lifts {
			a.hold = hold{}
		}
	})
	return func(placed *hold) {
		o.with(key, func(a *account) {
			a.holdsUnderWay--
			if placed != nil && alone && number == a.holdChanges {
				a.hold = *placed
			}
		})
	}
}

// end begins a request to end a session. The function that it returns takes the answer.
func (o *oracle) end(key fleet.SessionKey, purge bool) (answered func(error)) {
	o.with(key, func(a *account) { a.mayEnd = true })
	if purge {
		o.purge(key, never)
		o.with(key, func(a *account) { a.unarchived = true })
	}
	return func(err error) {
		if err == nil {
			o.with(key, func(a *account) { a.ended, a.purged = true, a.purged || purge })
		}
	}
}

// purge takes note that a person is deleting a session's checkpoints.
func (o *oracle) purge(key fleet.SessionKey, over func() bool) {
	o.with(key, func(a *account) { a.mayPurge = true })
	o.excuse(key, excuse{why: "a purge", kind: givenUp, over: over})
}

// applied takes note of what an admin has agreed to for one item of a plan. restores are the files of its archive.
func (o *oracle) applied(action fleet.Action, key fleet.SessionKey, archive bool, restores files, over func() bool) {
	switch action {
	case fleet.ActionErase:
		o.end(key, true)
		o.with(key, func(a *account) { a.mayErase = true })
	case fleet.ActionRestore:
		o.excuse(key, excuse{why: "an undo", kind: swapped, to: restores, over: over})
	case fleet.ActionReclaim:
		o.excuse(key, excuse{why: "a reclaim", kind: swapped, over: over})
	}
	if action.Deletes() && !archive {
		o.with(key, func(a *account) { a.unarchived = true })
		o.excuse(key, excuse{why: "a deletion with no archive", kind: lost, over: over})
	}
}

// erased takes note of a receipt.
func (o *oracle) erased(key fleet.SessionKey) {
	o.with(key, func(a *account) { a.ended, a.erased = true, true })
}

// backedUp returns what to call when this backup is restored. Requests that it caught under way may be carried
// out a second time.
func (o *oracle) backedUp() (restored func()) {
	underWay := map[*account][]*excuse{}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range o.accounts {
		underWay[a] = slices.DeleteFunc(slices.Clone(a.excuses), func(e *excuse) bool { return e.over() })
	}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for a, excuses := range underWay {
			a.excuses = append(a.excuses, excuses...)
		}
	}
}

// databaseReplaced excuses no loss. It only limits what a caller can be told.
func (o *oracle) databaseReplaced() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, a := range o.accounts {
		a.forgotten = true
	}
}

// deleting judges a request to a provider to delete a sandbox.
func (o *oracle) deleting(id sandbox.ID) {
	o.withOwner(id, func(key fleet.SessionKey, a *account) {
		if a.hold.active() && a.hold.sandboxes[id] {
			o.violate("%s is deleted, though %s is on hold", id, key)
		}
		if a.unarchived || !remoteOf(o.memory, id).State.Usable() {
			return
		}
		for _, path := range files(o.memory.Contents(id)).names() {
			if o.stored[path] == id && !o.everSaved[path] {
				o.violate("%s is deleted with the only copy of %s", id, path)
			}
		}
	})
}

// removing judges the removal of an object from the store.
func (o *oracle) removing(name string) {
	id, isRecord := strings.CutSuffix(path.Base(name), ".checkpoint")
	o.mu.Lock()
	c, listed := o.listed[fleet.CheckpointID(id)]
	o.mu.Unlock()
	if !isRecord || !listed {
		return
	}
	f := o.decided(c.Session)
	held := slices.ContainsFunc(f.hold.checkpoints, func(kept fleet.Checkpoint) bool { return kept.ID == c.ID })
	askedFor := c.Cause == fleet.CauseRequested || c.IsArchive()
	young := o.keepArchives == 0 || time.Since(c.Created) < o.keepArchives
	switch {
	case held && f.hold.active():
		o.violate("checkpoint %s is deleted, though %s is on hold", c.ID, c.Session)
	case !f.mayPurge && (c.Cause == fleet.CauseSnapshot || askedFor && young):
		o.violate("checkpoint %s of %s (%s) is deleted before its time", c.ID, c.Session, c.Cause)
	}
}

// checkGone demands that nothing is left of what was purged or erased. It is for when all work has come to rest.
func (o *oracle) checkGone(key fleet.SessionKey, page record, objects []string) {
	f := o.decided(key)
	if f.purged && len(page.archives) > 0 {
		o.violate("%s was purged, and offers %d checkpoints", key, len(page.archives))
	}
	if !f.erased {
		return
	}
	if page.session.Key == key || len(page.rows)+len(page.archives) > 0 {
		o.violate("%s was erased, and the database has it", key)
	}
	for _, remote := range o.memory.Sandboxes() {
		if owner, ours := deployment.Owner(remote.Labels); ours && owner == key {
			o.violate("%s was erased, and %s is left with the labels %v", key, remote.ID, remote.Labels)
		}
	}
	for _, name := range objects {
		if strings.Contains(name, "/"+string(key.Tenant)+"/"+string(key.ID)+"/") {
			o.violate("%s was erased, and the store has %s", key, name)
		}
	}
}
