package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// This file holds moves of several steps, whose order chance alone seldom finds.

// returnDuringReap leaves a session paused until it is due. Its user comes back once
// its files have been read for an archive, which the store then refuses.
func (w *world) returnDuringReap(r *replica, key fleet.SessionKey) {
	w.begin(r, pausing(key))
	w.rush()
	time.Sleep(w.policy.ReapAfter + time.Minute)
	w.archives.full = true
	// Policy acts only on a provider that has answered.
	w.begin(r, inTurn(tolerating(scanning), enforcing))
	w.begin(w.other(r), inTurn(w.waitFor("the user returns", w.nextExport()), executing(key, 20)))
}

// pauseBesideCommand has one replica finish a write and then pause, while the other runs a command.
func (w *world) pauseBesideCommand(r *replica, key fleet.SessionKey) {
	w.begin(r, executing(key, 20))
	runs := w.waitFor("the command runs", func() bool { return len(w.commands) > 0 })
	w.begin(w.other(r), inTurn(runs, writing(key), pausing(key)))
}

// waitFor holds a caller back until something has happened, or the storm is over.
func (w *world) waitFor(name string, happened func() bool) request {
	return func(context.Context, *replica) error {
		w.sched.wait(call{name: name, ready: func() bool { return happened() || w.stormOver }})
		return nil
	}
}

// nextExport returns a function that reports whether a workspace has been read for an archive since.
func (w *world) nextExport() func() bool {
	before := w.exports.Load()
	return func() bool { return w.exports.Load() > before }
}

func (w *world) other(r *replica) *replica { return w.workers[1-slices.Index(w.workers[:], r)] }
