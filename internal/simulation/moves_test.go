package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

var (
	user  = fleet.Actor{Name: "app"}
	admin = fleet.Cause{Actor: fleet.Actor{Name: "admin"}, Reason: "asked"}
)

// move is something that a user, an admin, a timer or bad luck does.
type move struct {
	name   string
	weight int
	do     func(*world, *replica, fleet.SessionKey)
}

var moves = []move{
	{"write", 20, (*world).write},
	{"slow write", 4, (*world).slowWrite},
	{"resolve", 8, (*world).resolve},
	{"exec", 6, (*world).exec},
	{"a user returns during a reap", 1, (*world).returnDuringReap},
	{"a write and a pause beside a command", 2, (*world).pauseBesideCommand},
	{"a caller hangs up", 3, (*world).hangUp},
	{"heartbeat", 3, onReplica((*lifecycle.Engine).Heartbeat)},
	{"pause", 6, onSession((*lifecycle.Sessions).Pause)},
	{"resume", 1, onSession((*lifecycle.Sessions).Resume)},
	{"wake", 1, (*world).wake},
	{"end", 2, (*world).end},
	{"restore", 3, (*world).restore},
	{"work and rest", 8, (*world).workAndRest},
	{"checkpoint", 5, (*world).takeCheckpoint},
	{"rewind", 6, (*world).rewind},
	{"fork", 2, (*world).fork},
	{"move", 5, (*world).relocate},
	{"purge", 1, (*world).purge},
	{"hold", 2, (*world).hold},
	{"lift the hold", 1, onSession((*lifecycle.Sessions).LiftHold)},
	{"preview", 7, (*world).preview},
	{"apply", 8, (*world).apply},
	{"cancel or undo", 3, (*world).reverse},
	{"scan", 6, (*world).scan},
	{"look", 3, (*world).look},
	{"resume unfinished", 6, onReplica((*lifecycle.Engine).ResumeUnfinished)},
	{"policy", 7, onReplica(func(core *lifecycle.Engine, ctx context.Context) error { return core.Policy.Enforce(ctx) })},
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

func onSession(do func(*lifecycle.Sessions, context.Context, fleet.SessionKey, fleet.Cause) (fleet.Session, error)) func(*world, *replica, fleet.SessionKey) {
	return func(w *world, r *replica, key fleet.SessionKey) {
		w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
			_, err := do(core.Sessions, ctx, key, admin)
			return err
		})
	}
}

func onReplica(do func(*lifecycle.Engine, context.Context) error) func(*world, *replica, fleet.SessionKey) {
	return func(w *world, r *replica, _ fleet.SessionKey) {
		w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error { return do(core, ctx) })
	}
}

func putSession(ctx context.Context, core *lifecycle.Engine, key fleet.SessionKey) error {
	_, _, err := core.Sessions.Put(ctx, key, fleet.SessionDetails{}, user)
	return err
}

func contentOf(path workspace.Path) string { return "the text of " + string(path) }

func (w *world) write(r *replica, key fleet.SessionKey) { w.begin(r, w.writing(key, func() {})) }

// slowWrite stalls its upload until a workspace has just been read for an
// archive. Chance alone seldom finds that moment.
func (w *world) slowWrite(r *replica, key fleet.SessionKey) {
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
func (w *world) writing(key fleet.SessionKey, wait stalled) func(context.Context, *lifecycle.Engine) error {
	w.files++
	path := workspace.Root.Child(fmt.Sprint("f", w.files))
	return func(ctx context.Context, core *lifecycle.Engine) error {
		stale := w.staleGenerations()
		_, res, err := core.Files.Write(ctx, key, path, io.MultiReader(wait, strings.NewReader(contentOf(path))), user)
		if err == nil {
			w.locked(func() { w.acknowledged = append(w.acknowledged, write{key, path, res.Sandbox.ID}) })
			w.touched(key)
			if generation, rolled := stale[res.Sandbox.ID]; rolled && res.Generation <= generation && w.staleGenerations()[res.Sandbox.ID] == generation {
				w.violate("%s was rolled back, and %s was written to it under the same generation", res.Sandbox.ID, path)
			}
		}
		return err
	}
}

func (w *world) resolve(r *replica, key fleet.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Sessions.Resolve(ctx, key, user)
		if errs.CodeOf(err) == errs.CodeSessionNotFound {
			return putSession(ctx, core, key)
		}
		return err
	})
}

func (w *world) exec(r *replica, key fleet.SessionKey) {
	w.begin(r, executing(key, pick(w.rng, []int{0, 5, 20, 50})))
}

func executing(key fleet.SessionKey, seconds int) func(context.Context, *lifecycle.Engine) error {
	return func(ctx context.Context, core *lifecycle.Engine) error {
		_, _, err := core.Processes.Exec(context.WithValue(ctx, askedAt{}, time.Now()), key, sandbox.Command{Line: fmt.Sprint("sleep ", seconds)}, user)
		return err
	}
}

// hangUp begins a write, whose caller leaves at some later step.
func (w *world) hangUp(r *replica, key fleet.SessionKey) {
	ctx, leave := context.WithCancel(context.Background())
	write := w.writing(key, func() {})
	w.begin(r, func(_ context.Context, core *lifecycle.Engine) error { return write(ctx, core) })
	w.background.Go(func() {
		w.sched.wait(call{name: "the caller leaves"})
		leave()
	})
}

func (w *world) wake(r *replica, key fleet.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Sessions.Wake(ctx, key, time.Minute, admin)
		return err
	})
}

// end begins a session in the place of the one that it ends.
func (w *world) end(r *replica, key fleet.SessionKey) {
	purge, next := w.rng.IntN(4) == 0, w.newKey()
	w.live[slices.Index(w.live, key)] = next
	w.purged[key] = w.purged[key] || purge
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error { return putSession(ctx, core, next) })
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Sessions.End(ctx, key, purge, admin)
		return err
	})
}

func (w *world) restore(r *replica, key fleet.SessionKey) {
	if archives := w.records[key].archives; len(archives) > 0 {
		id := pick(w.rng, archives).ID
		w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
			_, err := core.Sessions.Restore(ctx, key, id, admin)
			return err
		})
	}
}

func (w *world) hold(r *replica, key fleet.SessionKey) {
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Sessions.Hold(ctx, key, time.Now().Add(10*time.Minute), admin)
		return err
	})
}

func (w *world) preview(_ *replica, key fleet.SessionKey) {
	action := pick(w.rng, []fleet.Action{fleet.ActionRecover, fleet.ActionReap, fleet.ActionReclaim, fleet.ActionReclaim})
	var everything []sandbox.ID
	for _, remote := range w.memory.Sandboxes() {
		everything = append(everything, remote.ID)
	}
	sel := pick(w.rng, []fleet.Selection{{}, {Tenant: key.Tenant}, {Sessions: []fleet.SessionKey{key}}, {SandboxIDs: everything}})
	w.begin(w.looker, func(ctx context.Context, core *lifecycle.Engine) error {
		return w.remember(core.Plans.Preview(ctx, fleet.AllTenants(), action, sel, admin.Actor))
	})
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
	plan, ok := w.recentPlan()
	if !ok {
		return
	}
	archive, cause := w.rng.IntN(6) > 0, admin
	if !archive {
		cause.Reason = reasonNoArchive
	} else if plan.Action == fleet.ActionReclaim {
		cause.Reason = reasonReclaim
	}
	w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
		_, err := core.Plans.Apply(ctx, fleet.AllTenants(), plan.ID, archive, cause)
		return err
	})
}

func (w *world) reverse(r *replica, _ fleet.SessionKey) {
	if plan, ok := w.recentPlan(); ok {
		w.begin(r, func(ctx context.Context, core *lifecycle.Engine) error {
			_, err := core.Plans.Cancel(ctx, fleet.AllTenants(), plan.ID, admin)
			return cmp.Or(err, w.remember(core.Plans.Undo(ctx, fleet.AllTenants(), plan.ID, admin.Actor)))
		})
	}
}

func (w *world) scan(*replica, fleet.SessionKey) { w.begin(w.looker, scanning) }

func scanning(ctx context.Context, core *lifecycle.Engine) error {
	_, err := core.Scans.Run(ctx)
	return err
}

func (w *world) look(_ *replica, key fleet.SessionKey) {
	w.begin(w.looker, func(ctx context.Context, core *lifecycle.Engine) error {
		files, archive, err := core.Files.Browse(ctx, key)
		if err != nil || archive != nil {
			return err
		}
		return files.List(ctx, workspace.Root, func(workspace.Entry) error { return nil })
	})
}
