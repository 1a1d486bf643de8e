package simulation

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// calm stops the faults. Every session must then work, and nothing may leak:
// first with the sessions alive, then with all of them ended.
func (w *world) calm() {
	w.stopFaults()
	// A replica that has just started may take the long silence for a restored disk.
	w.calmly(inTurn(starting, releasing))
	w.upkeep()
	alive := w.useAll()
	w.upkeep()
	w.checkNoLeak(len(alive))
	w.checkGone()
	for _, key := range alive {
		w.calmly(ending(key, false))
	}
	w.checkNoLeak(0)
}

func (w *world) stopFaults() {
	w.sched.note("the faults stop")
	w.sched.faultRate, w.sched.focus, w.stormOver = 0, 0.9, true
	w.lists.Heal()
	w.archives.full = false
	w.drain()
	// Past every hold and every wait after a failure.
	time.Sleep(7 * time.Hour)
}

// useAll has every session's backend write a file, and returns those that took it. Only a session that
// somebody has asked to end may refuse.
func (w *world) useAll() (alive []fleet.SessionKey) {
	for _, key := range w.all {
		w.sched.note("%s is used", key)
		w.calmly(func(ctx context.Context, r *replica) error {
			err := orPutting(key, writing(key))(ctx, r)
			if err == nil {
				alive = append(alive, key)
			}
			code := errs.CodeOf(err)
			if w.oracle.decided(key).mayEnd && (code == errs.CodeSessionEnded || code == errs.CodeSessionNotFound) {
				return nil
			}
			return err
		})
	}
	return alive
}

// checkGone has the oracle look for what is left of purged and erased sessions.
func (w *world) checkGone() {
	for _, key := range w.all {
		w.read(key)
		w.oracle.checkGone(key, w.records[key], w.archives.names(""))
	}
	w.failIfViolated()
}

// upkeep does what the server's timers do, for longer than the grace period.
func (w *world) upkeep() {
	for range 2 {
		w.calmly(keepingUp)
		time.Sleep(w.policy.OrphanGrace + time.Second)
	}
	w.calmly(finishing)
}

func (w *world) checkNoLeak(sessions int) {
	// The row of a failed archive is kept for as long as its writer could live.
	time.Sleep(3 * time.Hour)
	w.calmly(finishing)
	w.calmly(inTurn(connecting, refilling))
	ours, rows, archives := w.ours(), 0, 0
	owned := slices.DeleteFunc(slices.Clone(ours), func(remote sandbox.Remote) bool { return w.isSpare(remote.ID) })
	w.checkPool(len(ours) - len(owned))
	for _, r := range w.records {
		rows, archives = rows+len(r.rows), archives+len(r.archives)
	}
	if len(owned) != sessions || rows != sessions {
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

// checkPool requires that each spare at the provider is one that waits in the pool.
func (w *world) checkPool(atProvider int) {
	spares, err := w.db.Spares(w.t.Context())
	w.must(err)
	warm := 0
	for _, profile := range w.profiles {
		warm += profile.Warm
	}
	if atProvider != warm || len(spares) != warm {
		w.violate("a pool of %d has %d sandboxes, and these records: %+v", warm, atProvider, spares)
	}
}

func expectNone[T any](w *world, rows iter.Seq2[T, error]) {
	for row, err := range rows {
		w.must(err)
		w.violate("left unfinished: %+v", row)
	}
}
