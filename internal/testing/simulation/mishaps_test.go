package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This file holds the moves that nobody asks for.

func (w *world) wait(*replica, fleet.SessionKey) {
	d := pick(w.rng, []time.Duration{300 * time.Millisecond, 2 * time.Second, 10 * time.Second, 2 * time.Minute, 6 * time.Minute, 25 * time.Minute})
	w.sched.note("  %s", d)
	time.Sleep(d)
}

func (w *world) restart(r *replica, _ fleet.SessionKey) {
	r.crash()
	w.workers[slices.Index(w.workers[:], r)] = w.newReplica(r.name+"'", false)
}

func (w *world) lapse(*replica, fleet.SessionKey) {
	if len(w.leases) > 0 {
		slices.SortFunc(w.leases, func(a, b *lease) int { return strings.Compare(a.name, b.name) })
		l := pick(w.rng, w.leases)
		w.sched.note("  %s loses %s", l.r.name, l.name)
		l.Release()
		w.lapsed = true
	}
}

// meddle changes one of our sandboxes behind our back, or makes a stray one.
func (w *world) meddle(_ *replica, key fleet.SessionKey) {
	ours := w.ours()
	if len(ours) == 0 || w.rng.IntN(4) == 0 {
		if w.records[key].session.Key == key {
			stray, err := w.lists.Provider.Create(w.t.Context(), sandbox.CreateRequest{Labels: deployment.Labels(fleet.Session{Key: key}, "stray")})
			w.must(err)
			w.sched.note("  %s appears", stray.ID)
		}
		return
	}
	states := []sandbox.State{sandbox.StateGone, sandbox.StateDead, sandbox.StatePaused, sandbox.StateStopped}
	w.befall(pick(w.rng, ours), pick(w.rng, states))
}

// befall puts a sandbox in a state, as its provider might.
func (w *world) befall(remote sandbox.Remote, state sandbox.State) {
	w.sched.note("  %s is %s", remote.ID, state)
	if !state.Usable() {
		w.oracle.losing(remote.ID)
		w.meddled[remote.ID] = true
	}
	switch {
	case state == sandbox.StateGone:
		w.must(w.lists.Provider.Delete(w.t.Context(), remote.ID))
	case remote.State != sandbox.StateDead:
		w.must(w.memory.SetState(remote.ID, state))
	}
	w.touched(fleet.SessionKey{})
}

// rollBack does what a failed pause does on E2B. It is noticed by the date of the
// snapshot, so it picks a sandbox whose latest pause is on record, and which nothing
// is about to resume.
func (w *world) rollBack(_ *replica, key fleet.SessionKey) {
	session := w.records[key].session
	remote, _ := w.memory.Get(w.t.Context(), session.Sandbox)
	at := w.memory.PausedAt(session.Sandbox)
	onRecord := !at.IsZero() && at.Equal(session.Snapshot.At)
	if !session.Ready() || remote.State != sandbox.StateRunning || !onRecord || w.lapsed || w.forgetful || w.resumeIsPending() {
		return
	}
	w.sched.note("  %s goes back to %s", remote.ID, at)
	w.oracle.losing(remote.ID)
	w.must(w.memory.RollBack(remote.ID))
	w.locked(func() { w.rolledBack[remote.ID] = true })
}

func (w *world) resumeIsPending() bool {
	return slices.ContainsFunc(w.sched.waiting, func(c *call) bool {
		return strings.Contains(c.name, "resume") || strings.Contains(c.name, "reply to get")
	})
}

func (w *world) wasRolledBack(id sandbox.ID) (was bool) {
	w.locked(func() { was = w.rolledBack[id] })
	return was
}

func (w *world) fillStore(*replica, fleet.SessionKey) {
	w.archives.full = !w.archives.full && w.rng.IntN(3) > 0
}

const longestLag = time.Minute

func (w *world) distortLists(*replica, fleet.SessionKey) {
	lag := pick(w.rng, []time.Duration{0, time.Second, longestLag})
	ignore, hide := w.rng.IntN(2) == 0, w.rng.IntN(3) == 0
	w.sched.note("  lag %s, ignore the filter %t, hide paused %t", lag, ignore, hide)
	w.lists.LagList(lag)
	w.lists.IgnoreFilter(ignore)
	w.lists.HidePaused(hide)
}

// ours returns what the provider really holds for this deployment.
func (w *world) ours() []sandbox.Remote {
	return slices.DeleteFunc(w.memory.Sandboxes(), func(remote sandbox.Remote) bool { return w.foreign[remote.ID] })
}
