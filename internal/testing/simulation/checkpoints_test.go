package simulation

import (
	"fmt"
	"maps"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file holds the moves on checkpoints, and their invariant.

func (w *world) takeCheckpoint(r *replica, key fleet.SessionKey) {
	w.begin(r, saving(key, new(fleet.CheckpointID)))
}

// workAndRest leaves an automatic checkpoint due, of which several bring on thinning.
func (w *world) workAndRest(r *replica, key fleet.SessionKey) {
	w.begin(r, writing(key))
	w.rush()
	time.Sleep(w.policy.CheckpointAfter)
	w.begin(w.other(r), finishing)
}

// rush gives what is under way enough steps to finish, if it is left alone.
func (w *world) rush() {
	synctest.Wait()
	for steps := 0; steps < 100 && w.step(); steps++ {
	}
}

func (w *world) rewind(r *replica, key fleet.SessionKey) {
	if len(w.records[key].archives) == 0 {
		return
	}
	req := fleet.RewindRequest{Checkpoint: pick(w.rng, w.records[key].archives).ID, StopCommands: w.rng.IntN(2) == 0}
	if w.rng.IntN(3) == 0 {
		req.Paths = []workspace.Path{workspace.Root.Child(fmt.Sprint("f", 1+w.rng.Int64N(max(w.files.Load(), 1))))}
	}
	w.begin(r, rewinding(key, req))
}

func (w *world) fork(r *replica, key fleet.SessionKey) {
	archives := w.records[key].archives
	if len(archives) == 0 {
		return
	}
	fork := w.newFork(key)
	if len(w.live) < 3 {
		w.live = append(w.live, fork)
	}
	w.begin(r, forking(key, fork, pick(w.rng, archives).ID))
}

func (w *world) snapshot(r *replica, key fleet.SessionKey) {
	w.begin(r, snapshotting(key, w.newFork(key)))
}

// checkRestores holds that every ready checkpoint restores exactly. It reads one
// again only once something has been deleted from the store.
func (w *world) checkRestores(checkpoints []fleet.Checkpoint) {
	for _, c := range checkpoints {
		if at, checked := w.restoredAt[c.ID]; checked && at == w.archives.removals {
			continue
		}
		w.restoredAt[c.ID] = w.archives.removals
		items, err := providertest.Collect(w.checker.Session(deployment, c.Session).Tree(w.t.Context(), c, nil))
		if want := w.archives.filesOf(c.ID); err != nil || want == nil || !maps.Equal(filesAmong(items), want) {
			w.violate("checkpoint %s of %s restores as %v (%v), and was saved as %v", c.ID, c.Session, filesAmong(items), err, want)
		}
	}
}
