package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// This file holds moves of several steps, whose order chance alone seldom finds.

// returnDuringReap leaves a session paused until it is due. Its user comes back once
// its files have been read for an archive, which the store then refuses.
func (w *world) returnDuringReap(r *replica, key fleet.SessionKey) {
	onSession((*lifecycle.Sessions).Pause)(w, r, key)
	w.rush()
	time.Sleep(w.policy.ReapAfter + time.Minute)
	before := w.exports.Load()
	w.archives.full = true
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_ = scanning(ctx, core) // Policy acts only on a provider that has answered.
		return core.Policy.Enforce(ctx)
	})
	w.begin(w.other(r), func(ctx context.Context, core *lifecycle.Engine) error {
		w.sched.wait(call{name: "the user returns", ready: func() bool { return w.exports.Load() > before || w.stormOver }})
		return executing(key, 20)(ctx, core)
	})
}

// pauseBesideCommand has one replica finish a write and then pause, while the other runs a command.
func (w *world) pauseBesideCommand(r *replica, key fleet.SessionKey) {
	w.begin(r, executing(key, 20))
	write := w.writing(key, func() {})
	w.begin(w.other(r), func(ctx context.Context, core *lifecycle.Engine) error {
		w.sched.wait(call{name: "the command runs", ready: func() bool { return len(w.commands) > 0 || w.stormOver }})
		if err := write(ctx, core); err != nil {
			return err
		}
		_, err := core.Sessions.Pause(ctx, key, admin)
		return err
	})
}

func (w *world) other(r *replica) *replica { return w.workers[1-slices.Index(w.workers[:], r)] }
