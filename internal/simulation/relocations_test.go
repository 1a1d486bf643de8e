package simulation

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This file holds the moves that take sessions from one provider to the other.

// relocate previews and applies a move, and lets the user write once the copy has been read.
func (w *world) relocate(r *replica, key fleet.SessionKey) {
	opts := fleet.MoveOptions{To: fleet.Placement{Provider: otherProvider}, StopCommands: w.rng.IntN(3) == 0}
	if w.records[key].session.Provider == otherProvider {
		opts.To.Provider = providerName
	}
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		plan, err := core.Plans.PreviewMove(ctx, fleet.AllTenants(), opts, fleet.Selection{Sessions: []fleet.SessionKey{key}}, admin.Actor)
		if err == nil {
			_, err = core.Plans.Apply(ctx, fleet.AllTenants(), plan.ID, true, admin)
		}
		return w.remember(plan, err)
	})
	if w.rng.IntN(3) > 0 {
		w.rush()
		w.rush()
		w.write(w.other(r), key)
		time.Sleep(2 * time.Second) // A move gives other replicas this long to record their work.
		w.slowWrite(w.other(r), key)
	}
}

// refOf finds a sandbox's provider, also after it has gone.
func (w *world) refOf(id sandbox.ID) sandbox.Ref {
	ref := sandbox.Ref{Provider: otherProvider, ID: id}
	if _, err := w.db.Sandbox(w.t.Context(), ref); err != nil {
		ref.Provider = providerName
	}
	return ref
}
