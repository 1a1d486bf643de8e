package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

var (
	user  = lifecycle.Actor{Name: "app"}
	admin = lifecycle.Cause{Actor: lifecycle.Actor{Name: "admin"}, Reason: "asked"}
)

// move is something that a user, an admin, a timer or bad luck does.
type move struct {
	name   string
	weight int
	do     func(*world, *replica, lifecycle.SessionKey)
}

var moves = []move{
	{"write", 20, (*world).write},
	{"slow write", 4, (*world).slowWrite},
	{"resolve", 8, (*world).resolve},
	{"exec", 3, (*world).exec},
	{"pause", 6, onSession((*lifecycle.Service).Pause)},
	{"resume", 1, onSession((*lifecycle.Service).Resume)},
	{"wake", 1, (*world).wake},
	{"end", 2, (*world).end},
	{"restore", 3, (*world).restore},
	{"hold", 1, (*world).hold},
	{"preview", 7, (*world).preview},
	{"apply", 8, (*world).apply},
	{"cancel or undo", 3, (*world).reverse},
	{"scan", 6, (*world).scan},
	{"look", 3, (*world).look},
	{"tidy", 6, onReplica((*lifecycle.Service).Tidy)},
	{"policy", 7, onReplica((*lifecycle.Service).Enforce)},
	{"time passes", 9, (*world).wait},
	{"crash", 3, (*world).restart},
	{"a lease lapses", 2, (*world).lapse},
	{"the provider meddles", 4, (*world).meddle},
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

func onSession(do func(*lifecycle.Service, context.Context, lifecycle.SessionKey, lifecycle.Cause) (lifecycle.Session, error)) func(*world, *replica, lifecycle.SessionKey) {
	return func(w *world, r *replica, key lifecycle.SessionKey) {
		w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
			_, err := do(core, ctx, key, admin)
			return err
		})
	}
}

func onReplica(do func(*lifecycle.Service, context.Context) error) func(*world, *replica, lifecycle.SessionKey) {
	return func(w *world, r *replica, _ lifecycle.SessionKey) {
		w.begin(r, func(ctx context.Context, core *lifecycle.Service) error { return do(core, ctx) })
	}
}

func putSession(ctx context.Context, core *lifecycle.Service, key lifecycle.SessionKey) error {
	_, _, err := core.PutSession(ctx, key, lifecycle.SessionDetails{}, user)
	return err
}

func contentOf(path lifecycle.Path) string { return "the text of " + string(path) }

func (w *world) write(r *replica, key lifecycle.SessionKey) { w.begin(r, w.writing(key, func() {})) }

// slowWrite stalls its upload until a workspace has just been read for an
// archive. Chance alone seldom finds that moment.
func (w *world) slowWrite(r *replica, key lifecycle.SessionKey) {
	w.begin(r, w.writing(key, func() {
		before := w.exports.Load()
		w.sched.wait(call{name: "the upload goes on", ready: func() bool { return w.exports.Load() > before || w.stormOver }})
	}))
}

// stalled is an upload that waits before its first byte.
type stalled func()

func (wait stalled) Read([]byte) (int, error) {
	wait()
	return 0, io.EOF
}

// writing gives each write a file of its own, so that none hides the loss of another.
func (w *world) writing(key lifecycle.SessionKey, wait stalled) func(context.Context, *lifecycle.Service) error {
	w.files++
	path := lifecycle.Root.Child(fmt.Sprint("f", w.files))
	return func(ctx context.Context, core *lifecycle.Service) error {
		_, res, err := core.Write(ctx, key, path, io.MultiReader(wait, strings.NewReader(contentOf(path))), user)
		if err == nil {
			w.locked(func() { w.acknowledged = append(w.acknowledged, write{key, path, res.Sandbox.ID}) })
			w.touched(key)
		}
		return err
	}
}

func (w *world) resolve(r *replica, key lifecycle.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, err := core.Resolve(ctx, key, user)
		if lifecycle.CodeOf(err) == lifecycle.CodeSessionNotFound {
			return putSession(ctx, core, key)
		}
		return err
	})
}

func (w *world) exec(r *replica, key lifecycle.SessionKey) {
	cmd := lifecycle.Command{Line: fmt.Sprint("sleep ", w.rng.IntN(20))}
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, _, err := core.Exec(ctx, key, cmd, user)
		return err
	})
}

func (w *world) wake(r *replica, key lifecycle.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, err := core.Wake(ctx, key, time.Minute, admin)
		return err
	})
}

// end begins a session in the place of the one that it ends.
func (w *world) end(r *replica, key lifecycle.SessionKey) {
	purge, next := w.rng.IntN(4) == 0, w.newKey()
	w.live[slices.Index(w.live, key)] = next
	w.purged[key] = purge
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error { return putSession(ctx, core, next) })
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, err := core.End(ctx, key, purge, admin)
		return err
	})
}

func (w *world) restore(r *replica, key lifecycle.SessionKey) {
	if archives := w.records[key].archives; len(archives) > 0 {
		id := pick(w.rng, archives).ID
		w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
			_, err := core.Restore(ctx, key, id, admin)
			return err
		})
	}
}

func (w *world) hold(r *replica, key lifecycle.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, err := core.Hold(ctx, key, time.Now().Add(10*time.Minute), admin)
		return err
	})
}

func (w *world) preview(_ *replica, key lifecycle.SessionKey) {
	action := pick(w.rng, []lifecycle.Action{lifecycle.ActionRecover, lifecycle.ActionReap, lifecycle.ActionReclaim, lifecycle.ActionReclaim})
	var everything []lifecycle.SandboxID
	for _, remote := range w.memory.Sandboxes() {
		everything = append(everything, remote.ID)
	}
	sel := pick(w.rng, []lifecycle.Selection{{}, {Tenant: key.Tenant}, {Sessions: []lifecycle.SessionKey{key}}, {SandboxIDs: everything}})
	w.begin(w.looker, func(ctx context.Context, core *lifecycle.Service) error {
		return w.remember(core.NewPlan(ctx, lifecycle.AllTenants(), action, sel, admin.Actor))
	})
}

func (w *world) remember(plan lifecycle.Plan, err error) error {
	if err == nil && plan.Tally.Total() > 0 {
		w.locked(func() { w.plans = append(w.plans, plan) })
	}
	return err
}

// recentPlan may be a draft, running or done: an admin can press any button late.
func (w *world) recentPlan() (lifecycle.Plan, bool) {
	if len(w.plans) == 0 {
		return lifecycle.Plan{}, false
	}
	return pick(w.rng, w.plans[max(0, len(w.plans)-2):]), true
}

func (w *world) apply(r *replica, _ lifecycle.SessionKey) {
	plan, ok := w.recentPlan()
	if !ok {
		return
	}
	archive, cause := w.rng.IntN(6) > 0, admin
	if !archive {
		cause.Reason = reasonNoArchive
	} else if plan.Action == lifecycle.ActionReclaim {
		cause.Reason = reasonReclaim
	}
	w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
		_, err := core.ApplyPlan(ctx, lifecycle.AllTenants(), plan.ID, archive, cause)
		return err
	})
}

func (w *world) reverse(r *replica, _ lifecycle.SessionKey) {
	if plan, ok := w.recentPlan(); ok {
		w.begin(r, func(ctx context.Context, core *lifecycle.Service) error {
			_, err := core.CancelPlan(ctx, lifecycle.AllTenants(), plan.ID, admin)
			return cmp.Or(err, w.remember(core.UndoPlan(ctx, lifecycle.AllTenants(), plan.ID, admin.Actor)))
		})
	}
}

func (w *world) scan(*replica, lifecycle.SessionKey) { w.begin(w.looker, scanning) }

func scanning(ctx context.Context, core *lifecycle.Service) error {
	_, err := core.Scan(ctx)
	return err
}

func (w *world) look(_ *replica, key lifecycle.SessionKey) {
	w.begin(w.looker, func(ctx context.Context, core *lifecycle.Service) error {
		files, archive, err := core.Browse(ctx, key)
		if err != nil || archive != nil {
			return err
		}
		return files.List(ctx, lifecycle.Root, func(lifecycle.Entry) error { return nil })
	})
}
