package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file holds the moves on checkpoints, and their invariants.

// taken is a checkpoint that was acknowledged, with the writes that were before it was asked for.
type taken struct {
	fleet.Checkpoint
	after []write
}

func (w *world) takeCheckpoint(r *replica, key fleet.SessionKey) {
	after := slices.Clone(w.acknowledged)
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		checkpoint, err := core.Saves.Take(ctx, key, "", admin)
		if err == nil {
			w.locked(func() { w.taken = append(w.taken, taken{checkpoint, after}) })
			w.touched(key)
		}
		return err
	})
}

// workAndRest leaves an automatic checkpoint due, of which several bring on thinning.
func (w *world) workAndRest(r *replica, key fleet.SessionKey) {
	write := w.writing(key, func() {})
	w.begin(r, write)
	w.rush()
	time.Sleep(w.policy.CheckpointAfter)
	w.begin(w.other(r), func(ctx context.Context, core *lifecycle.Engine) error { return core.ResumeUnfinished(ctx) })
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
		req.Paths = []workspace.Path{workspace.Root.Child(fmt.Sprint("f", 1+w.rng.IntN(max(w.files, 1))))}
	}
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Sessions.Rewind(ctx, key, req, admin)
		return err
	})
}

func (w *world) fork(r *replica, key fleet.SessionKey) {
	if len(w.records[key].archives) == 0 {
		return
	}
	from, fork := pick(w.rng, w.records[key].archives).ID, fleet.SessionKey{Tenant: key.Tenant, ID: fleet.SessionID(fmt.Sprint("fork", len(w.all)))}
	if w.all = append(w.all, fork); len(w.live) < 3 {
		w.live = append(w.live, fork)
	}
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		session, err := core.Saves.Fork(ctx, key, fork.ID, from, admin)
		if err == nil && session.LastSandbox == "" && session.RestoreFrom != "" && !maps.Equal(w.archives.filesOf(session.RestoreFrom), w.archives.filesOf(from)) {
			w.violate("%s does not start with the files of %s", fork, from)
		}
		return err
	})
}

func (w *world) purge(r *replica, key fleet.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error { return core.Saves.Purge(ctx, key, admin) })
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

// checkTaken holds that an acknowledged checkpoint stays, with the writes that came before it.
func (w *world) checkTaken() {
	for _, c := range w.taken {
		if !w.purged[c.Session] && !slices.ContainsFunc(w.records[c.Session].archives, func(ready fleet.Checkpoint) bool { return ready.ID == c.ID }) {
			w.violate("checkpoint %s of %s was acknowledged, and has gone", c.ID, c.Session)
		}
		for _, wr := range c.after {
			if story := w.story(wr.key); wr.sandbox == c.Sandbox.ID && story.upset < story.written[wr.path] && !w.forfeited[wr.sandbox] && !w.archives.holds(c.ID, wr.path) {
				w.violate("checkpoint %s lacks %s, which was acknowledged before it", c.ID, wr.path)
			}
		}
	}
}

// checkRewound holds that a rewind of everything leaves the checkpoint's files, and none that was acknowledged besides.
func (w *world) checkRewound(e fleet.Event) {
	session, err := w.db.Session(w.t.Context(), e.Session)
	if w.must(err); e.Path != "" || w.forfeited[e.Sandbox.ID] {
		return
	}
	has, want := w.memory.Contents(e.Sandbox.ID), w.archives.filesOf(session.RestoreFrom)
	for path, content := range want {
		if has[path] != content {
			w.violate("%s is not back after the rewind of %s", path, e.Session)
		}
	}
	for _, wr := range w.acknowledged {
		if has[wr.path] != want[wr.path] {
			w.violate("%s is left after the rewind of %s", wr.path, e.Session)
		}
	}
}
