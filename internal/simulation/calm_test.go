package simulation

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// calm stops the faults. Every session must then work, and nothing may leak:
// first with the sessions alive, then with all of them ended.
func (w *world) calm() {
	w.sched.note("the faults stop")
	w.sched.faultRate, w.sched.focus, w.stormOver = 0, 0.9, true
	w.lists.Heal()
	w.archives.full = false
	w.drain()
	// Past every hold and every wait after a failure.
	time.Sleep(7 * time.Hour)
	w.upkeep()
	var alive []fleet.SessionKey
	for _, key := range w.all {
		if session := w.records[key].session; session.Key == key && !session.IsEnded() {
			alive = append(alive, key)
			w.calmly(w.writing(key, func() {}))
		}
	}
	w.upkeep()
	w.checkNoLeak(len(alive))
	for _, key := range alive {
		w.calmly(func(ctx context.Context, core *lifecycle.Engine) error {
			_, err := core.Sessions.End(ctx, key, false, admin)
			return err
		})
	}
	w.checkNoLeak(0)
}

// upkeep does what the server's timers do, for longer than the grace period.
func (w *world) upkeep() {
	for range 2 {
		w.calmly(func(ctx context.Context, core *lifecycle.Engine) error {
			return errors.Join(core.ResumeUnfinished(ctx), scanning(ctx, core), core.Policy.Enforce(ctx))
		})
		time.Sleep(w.policy.OrphanGrace + time.Second)
	}
	w.calmly(func(ctx context.Context, core *lifecycle.Engine) error { return core.ResumeUnfinished(ctx) })
}

func (w *world) checkNoLeak(sessions int) {
	// The row of a failed archive is kept for as long as its writer could live.
	time.Sleep(3 * time.Hour)
	w.calmly(func(ctx context.Context, core *lifecycle.Engine) error { return core.ResumeUnfinished(ctx) })
	ours, rows, archives := w.ours(), 0, 0
	for _, r := range w.records {
		rows, archives = rows+len(r.rows), archives+len(r.archives)
	}
	if len(ours) != sessions || rows != sessions {
		w.violate("%d live sessions have %d rows and these sandboxes: %v", sessions, rows, ours)
	}
	if stored := w.archives.names(".checkpoint"); len(stored) != archives {
		w.violate("%d checkpoints are on record, and these are stored: %v", archives, stored)
	}
	for _, name := range w.archives.names(".pack") {
		if parts := strings.Split(name, "/"); len(w.records[fleet.SessionKey{Tenant: fleet.Tenant(parts[2]), ID: fleet.SessionID(parts[3])}].archives) == 0 {
			w.violate("%s is left of a session that has no checkpoint", name)
		}
	}
	if left := len(w.memory.Sandboxes()) - len(ours); left != len(w.foreign) {
		w.violate("%d foreign sandboxes are left of %d", left, len(w.foreign))
	}
	ctx := w.t.Context()
	expectNone(w, w.db.UnfinishedSessions(ctx))
	expectNone(w, w.db.UnfinishedSandboxes(ctx))
	expectNone(w, w.db.UnfinishedCheckpoints(ctx))
	expectNone(w, w.db.UnfinishedPlans(ctx))
	w.check()
}

func expectNone[T any](w *world, rows iter.Seq2[T, error]) {
	for row, err := range rows {
		w.must(err)
		w.violate("left unfinished: %+v", row)
	}
}
