package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// move is something that a user, an admin, a timer or bad luck does.
type move struct {
	name   string
	weight int
	do     func(*world, *replica, fleet.SessionKey)
}

var moves = []move{
	{"write", 20, onSession(writing)},
	{"slow write", 4, (*world).slowWrite},
	{"resolve", 8, (*world).resolve},
	{"exec", 6, (*world).exec},
	{"a user returns during a reap", 1, (*world).returnDuringReap},
	{"a write and a pause beside a command", 2, (*world).pauseBesideCommand},
	{"a caller hangs up", 3, (*world).hangUp},
	{"heartbeat", 3, onReplica(beating)},
	{"pause", 6, onSession(pausing)},
	{"resume", 1, onSession(resuming)},
	{"wake", 1, onSession(waking)},
	{"end", 2, (*world).end},
	{"erase", 1, (*world).erase},
	{"restore", 3, (*world).restore},
	{"work and rest", 8, (*world).workAndRest},
	{"checkpoint", 5, (*world).takeCheckpoint},
	{"rewind", 6, (*world).rewind},
	{"fork", 2, (*world).fork},
	{"snapshot", 1, (*world).snapshot},
	{"move", 5, (*world).relocate},
	{"purge", 1, onSession(purging)},
	{"hold", 2, (*world).hold},
	{"lift the hold", 1, onSession(liftingHold)},
	{"preview", 7, (*world).preview},
	{"apply", 8, (*world).apply},
	{"cancel or undo", 3, (*world).reverse},
	{"scan", 6, (*world).scan},
	{"look", 3, (*world).look},
	{"resume unfinished", 6, onReplica(finishing)},
	{"refill", 6, onReplica(refilling)},
	{"policy", 7, onReplica(enforcing)},
	{"time passes", 9, (*world).wait},
	{"crash", 3, (*world).restart},
	{"a lease lapses", 2, (*world).lapse},
	{"the provider meddles", 4, (*world).meddle},
	{"the provider rolls back", 3, (*world).rollBack},
	{"the store fills or empties", 2, (*world).fillStore},
	{"lists change", 3, (*world).distortLists},
}

func (w *world) move() {
	total := 0
	for _, m := range moves {
		total += m.weight
	}
	n := w.rng.IntN(total)
	m := moves[slices.IndexFunc(moves, func(m move) bool { n -= m.weight; return n < 0 })]
	r, key := pick(w.rng, w.workers[:]), pick(w.rng, w.live)
	w.sched.note("%s (%s, %s)", m.name, r.name, key)
	m.do(w, r, key)
}

func onSession(do func(fleet.SessionKey) request) func(*world, *replica, fleet.SessionKey) {
	return func(w *world, r *replica, key fleet.SessionKey) { w.begin(r, do(key)) }
}

func onReplica(do request) func(*world, *replica, fleet.SessionKey) {
	return func(w *world, r *replica, _ fleet.SessionKey) { w.begin(r, do) }
}

// slowWrite stalls its upload until a workspace has just been read for an
// archive. Chance alone seldom finds that moment.
func (w *world) slowWrite(r *replica, key fleet.SessionKey) {
	w.begin(r, writingAfter(key, func() { _ = w.waitFor("the upload goes on", w.nextExport())(w.t.Context(), r) }))
}

func (w *world) resolve(r *replica, key fleet.SessionKey) {
	w.begin(r, orPutting(key, resolving(key)))
}

func (w *world) exec(r *replica, key fleet.SessionKey) {
	w.begin(r, executing(key, pick(w.rng, []int{0, 5, 20, 50})))
}

// hangUp begins a write, whose caller leaves at some later step.
func (w *world) hangUp(r *replica, key fleet.SessionKey) {
	ctx, leave := context.WithCancel(context.Background())
	w.begin(r, func(_ context.Context, r *replica) error { return writing(key)(ctx, r) })
	w.background.Go(func() {
		w.sched.wait(call{name: "the caller leaves"})
		leave()
	})
}

// replace begins a session in the place of one that is about to go.
func (w *world) replace(r *replica, key fleet.SessionKey) {
	next := w.newKey()
	w.live[slices.Index(w.live, key)] = next
	w.begin(r, putting(next))
}

func (w *world) end(r *replica, key fleet.SessionKey) {
	w.replace(r, key)
	w.begin(r, ending(key, w.rng.IntN(4) == 0))
}

func (w *world) erase(r *replica, key fleet.SessionKey) {
	w.replace(r, key)
	w.begin(r, carryingOut(previewOf(fleet.ActionErase, only(key))))
}

func (w *world) restore(r *replica, key fleet.SessionKey) {
	if archives := w.records[key].archives; len(archives) > 0 {
		w.begin(r, restoring(key, pick(w.rng, archives).ID))
	}
}

func (w *world) hold(r *replica, key fleet.SessionKey) { w.begin(r, holding(key, 10*time.Minute)) }

func (w *world) preview(_ *replica, key fleet.SessionKey) {
	action := pick(w.rng, []fleet.Action{fleet.ActionRecover, fleet.ActionReap, fleet.ActionReclaim, fleet.ActionReclaim})
	var everything []sandbox.ID
	for _, remote := range w.memory.Sandboxes() {
		everything = append(everything, remote.ID)
	}
	sel := pick(w.rng, []fleet.Selection{{}, {Tenant: key.Tenant}, only(key), {SandboxIDs: everything}})
	w.begin(w.looker, w.remembering(previewOf(action, sel)))
}

func (w *world) remembering(draft preview) request {
	return func(ctx context.Context, r *replica) error { return w.remember(draft(ctx, r)) }
}

func (w *world) remember(plan fleet.Plan, err error) error {
	if err == nil && plan.Tally.Total() > 0 {
		w.locked(func() { w.plans = append(w.plans, plan) })
	}
	return err
}

// recentPlan may be a draft, running or done: an admin can press any button late.
func (w *world) recentPlan() (fleet.Plan, bool) {
	if len(w.plans) == 0 {
		return fleet.Plan{}, false
	}
	return pick(w.rng, w.plans[max(0, len(w.plans)-2):]), true
}

func (w *world) apply(r *replica, _ fleet.SessionKey) {
	if plan, ok := w.recentPlan(); ok {
		w.begin(r, applying(plan, w.rng.IntN(6) > 0))
	}
}

func (w *world) reverse(r *replica, _ fleet.SessionKey) {
	if plan, ok := w.recentPlan(); ok {
		w.begin(r, w.remembering(previewOfUndo(plan.ID)))
	}
}

func (w *world) scan(*replica, fleet.SessionKey) { w.begin(w.looker, scanning) }

func (w *world) look(_ *replica, key fleet.SessionKey) { w.begin(w.looker, looking(key)) }
