package simulation

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This file holds the moves that take sessions from one provider to the other.

// relocate previews and applies a move, and lets the user write once the copy has been read.
func (w *world) relocate(r *replica, key fleet.SessionKey) {
	draft := previewOfMove(key, w.rng.IntN(3) == 0)
	w.begin(r, func(ctx context.Context, r *replica) error {
		plan, err := draft(ctx, r)
		if err == nil {
			err = applying(plan, true)(ctx, r)
		}
		return w.remember(plan, err)
	})
	if w.rng.IntN(3) > 0 {
		w.rush()
		w.rush()
		w.begin(w.other(r), writing(key))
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
