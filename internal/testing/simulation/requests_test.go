package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file holds every call to the engine. Each tells the oracle what was asked and what was answered.

var (
	user  = fleet.Actor{Name: "app"}
	admin = fleet.Cause{Actor: fleet.Actor{Name: "admin"}, Reason: "asked"}
)

// request is something that a person or a timer asks of a replica.
type request func(context.Context, *replica) error

// inTurn makes requests one after the other, until one fails.
func inTurn(requests ...request) request {
	return func(ctx context.Context, r *replica) error {
		for _, do := range requests {
			if err := do(ctx, r); err != nil {
				return err
			}
		}
		return nil
	}
}

// answer returns what the caller hears. A process that has died answers nobody.
func (r *replica) answer(err error) error {
	if r.dead.Load() {
		return errCrashed
	}
	return err
}

func putting(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		details := fleet.SessionDetails{User: new(fmt.Sprintf("%s@%s.example", key.ID, key.Tenant))}
		_, _, err := r.core.Sessions.Put(ctx, key, details, user)
		return err
	}
}

// orPutting does what a backend does when it hears that its session is unknown: it puts it, and tries again.
func orPutting(key fleet.SessionKey, do request) request {
	return func(ctx context.Context, r *replica) error {
		err := do(ctx, r)
		if errs.CodeOf(err) != errs.CodeSessionNotFound || r.w.oracle.decided(key).mayErase {
			return err
		}
		if r.w.unconfirmedFork(key) {
			r.w.oracle.excuse(key, excuse{why: "a new session in place of a fork", kind: swapped, over: atOnce})
		}
		return inTurn(putting(key), do)(ctx, r)
	}
}

func resolving(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.visit(key)
		res, err := r.core.Sessions.Resolve(ctx, key, user)
		if err = r.answer(err); err == nil {
			answered(res, "")
		}
		return err
	}
}

func contentOf(path workspace.Path) string { return "the text of " + string(path) }

// stalled is an upload that waits before its first byte.
type stalled func()

func (wait stalled) Read([]byte) (int, error) {
	wait()
	return 0, io.EOF
}

// writing gives each write a file of its own, so that none hides the loss of another.
func writing(key fleet.SessionKey) request { return writingAfter(key, func() {}) }

func writingAfter(key fleet.SessionKey, wait stalled) request {
	return func(ctx context.Context, r *replica) error {
		path := workspace.Root.Child(fmt.Sprint("f", r.w.files.Add(1)))
		answered := r.w.oracle.visit(key)
		_, res, err := r.core.Files.Write(ctx, key, path, io.MultiReader(wait, strings.NewReader(contentOf(path))), user)
		if err = r.answer(err); err == nil {
			answered(res, path)
		}
		return err
	}
}

func executing(key fleet.SessionKey, seconds int) request {
	return func(ctx context.Context, r *replica) error {
		ctx = context.WithValue(ctx, askedAt{}, time.Now())
		_, _, err := r.core.Commands.Exec(ctx, key, sandbox.Command{Line: fmt.Sprint("sleep ", seconds)}, user)
		return err
	}
}

func looking(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		view, archive, err := r.core.Files.Browse(ctx, key)
		if err != nil || archive != nil {
			return err
		}
		return view.List(ctx, workspace.Root, func(workspace.Entry) error { return nil })
	}
}

func pausing(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		_, err := r.core.Sessions.Pause(ctx, key, admin)
		return err
	}
}

func resuming(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		_, err := r.core.Sessions.Resume(ctx, key, admin)
		return err
	}
}

func waking(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		_, err := r.core.Sessions.Wake(ctx, key, time.Minute, admin)
		return err
	}
}

func ending(key fleet.SessionKey, purge bool) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.end(key, purge)
		_, err := r.core.Sessions.End(ctx, key, purge, admin)
		answered(r.answer(err))
		return err
	}
}

func holding(key fleet.SessionKey, d time.Duration) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.changeHold(key, false)
		placed := &hold{until: time.Now().Add(d), sandboxes: map[sandbox.ID]bool{}}
		session, err := r.core.Sessions.Hold(ctx, key, placed.until, admin)
		if err = r.answer(err); err == nil {
			placed.checkpoints, err = r.w.db.CheckpointsOf(ctx, key)
		}
		if err != nil {
			answered(nil)
			return err
		}
		if !r.w.wasRolledBack(session.Sandbox) {
			placed.protect(session.Sandbox)
		}
		answered(placed)
		return nil
	}
}

func liftingHold(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		defer r.w.oracle.changeHold(key, true)(nil)
		_, err := r.core.Sessions.LiftHold(ctx, key, admin)
		return err
	}
}

// saving takes a checkpoint, and leaves its id in taken.
func saving(key fleet.SessionKey, taken *fleet.CheckpointID) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.checkpoint(key)
		checkpoint, err := r.core.Checkpoints.Take(ctx, key, "", admin)
		if err = r.answer(err); err == nil {
			answered(checkpoint.ID, r.w.archives.filesOf(checkpoint.ID))
			*taken = checkpoint.ID
		}
		return err
	}
}

func purging(key fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		var returned atomic.Bool
		defer returned.Store(true)
		r.w.oracle.purge(key, returned.Load)
		return r.core.Checkpoints.Purge(ctx, key, admin)
	}
}

func restoring(key fleet.SessionKey, id fleet.CheckpointID) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.swap(key, "a restore", r.w.archives.filesOf(id), false)
		_, err := r.core.Sessions.Restore(ctx, key, id, admin)
		answered(r.answer(err))
		return err
	}
}

func rewinding(key fleet.SessionKey, req fleet.RewindRequest) request {
	return func(ctx context.Context, r *replica) error {
		answered := func(error) {}
		if req.Paths == nil {
			answered = r.w.oracle.swap(key, "a rewind", r.w.archives.filesOf(req.Checkpoint), true)
		}
		for _, path := range req.Paths {
			r.w.oracle.rewindsOne(path)
		}
		_, err := r.core.Sessions.Rewind(ctx, key, req, admin)
		answered(r.answer(err))
		return err
	}
}

// forking starts a session from a checkpoint, or with no id from the present files.
func forking(key, fork fleet.SessionKey, from fleet.CheckpointID) request {
	return func(ctx context.Context, r *replica) error {
		if from == "" {
			defer r.w.oracle.forkPresent(fork, key)()
		} else {
			r.w.oracle.fork(fork, r.w.archives.filesOf(from))
		}
		_, err := r.core.Checkpoints.Fork(ctx, key, fork.ID, from, admin)
		if err = r.answer(err); err == nil {
			r.w.confirmFork(fork)
		}
		return err
	}
}

// snapshotting does what E2B's clients do: it takes a snapshot, and creates a sandbox from that.
func snapshotting(key, fork fleet.SessionKey) request {
	return func(ctx context.Context, r *replica) error {
		answered := r.w.oracle.checkpoint(key)
		session, err := r.core.Sessions.Get(ctx, key)
		if err != nil {
			return err
		}
		snapshot, err := r.core.E2B.TakeSnapshot(ctx, session, "", user)
		if err = r.answer(err); err != nil {
			return err
		}
		answered(snapshot.ID, r.w.archives.filesOf(snapshot.ID))
		r.w.oracle.fork(fork, r.w.archives.filesOf(snapshot.ID))
		_, err = r.core.E2B.Create(ctx, key.Tenant, fleet.E2BRequest{
			Session:  fork.ID,
			ID:       fleet.E2BID("i" + fork.ID),
			Template: string(snapshot.ID),
			Timeout:  fleet.MaxE2BTimeout,
		}, user)
		if err = r.answer(err); err == nil {
			r.w.confirmFork(fork)
		}
		return err
	}
}

// preview makes a draft of a plan.
type preview func(context.Context, *replica) (fleet.Plan, error)

func previewOf(action fleet.Action, sel fleet.Selection) preview {
	return func(ctx context.Context, r *replica) (fleet.Plan, error) {
		return r.core.Plans.Preview(ctx, fleet.AllTenants(), action, sel, admin.Actor)
	}
}

func drafted(plan fleet.Plan) preview {
	return func(context.Context, *replica) (fleet.Plan, error) { return plan, nil }
}

func only(key fleet.SessionKey) fleet.Selection {
	return fleet.Selection{Sessions: []fleet.SessionKey{key}}
}

// previewOfMove takes a session to the provider that it is not on.
func previewOfMove(key fleet.SessionKey, stopCommands bool) preview {
	return func(ctx context.Context, r *replica) (fleet.Plan, error) {
		opts := fleet.MoveOptions{To: fleet.Placement{Provider: otherProvider}, StopCommands: stopCommands}
		if session, _ := r.w.db.Session(ctx, key); session.Provider == otherProvider {
			opts.To.Provider = providerName
		}
		return r.core.Plans.PreviewMove(ctx, fleet.AllTenants(), opts, only(key), admin.Actor)
	}
}

// previewOfUndo cancels what is left of a plan first.
func previewOfUndo(id fleet.PlanID) preview {
	return func(ctx context.Context, r *replica) (fleet.Plan, error) {
		_, _ = r.core.Plans.Cancel(ctx, fleet.AllTenants(), id, admin) // It may be over already.
		return r.core.Plans.Undo(ctx, fleet.AllTenants(), id, admin.Actor)
	}
}

func applying(plan fleet.Plan, archive bool) request {
	return func(ctx context.Context, r *replica) error {
		var returned atomic.Bool
		defer returned.Store(true)
		w := r.w
		over := func() bool { return returned.Load() && !w.isRunning(plan.ID) }
		for item, err := range w.db.ItemsOf(ctx, plan.ID, "") {
			if err != nil {
				return err
			}
			if item.LeftOut || item.Session.IsZero() {
				continue
			}
			w.oracle.applied(plan.Action, item.Session, archive, w.archives.filesOf(item.Archive), over)
			if plan.Action == fleet.ActionErase {
				w.locked(func() { w.erasing = append(w.erasing, item) })
			}
		}
		_, err := r.core.Plans.Apply(ctx, fleet.AllTenants(), plan.ID, archive, admin)
		return err
	}
}

// planPatience is how long an admin watches a plan run.
const planPatience = 15 * time.Second

// carryingOut previews a plan, applies it if it has anything to do, and watches it run.
func carryingOut(draft preview) request {
	return func(ctx context.Context, r *replica) error {
		plan, err := draft(ctx, r)
		if err != nil || plan.Tally.Total() == 0 {
			return err
		}
		if err := applying(plan, true)(ctx, r); err != nil {
			return err
		}
		for began := time.Now(); !r.dead.Load() && time.Since(began) < planPatience && r.w.isRunning(plan.ID); {
			time.Sleep(time.Second)
		}
		return r.answer(nil)
	}
}

// releasing lets go of what a restored database holds back, if anything.
func releasing(ctx context.Context, r *replica) error {
	in, err := r.w.db.Installation(ctx)
	if err != nil || !in.Review.Open() {
		return err
	}
	return r.core.Reviews.Release(ctx, false, admin)
}

// serving does all of a server's background work for a time.
func serving(d time.Duration) request {
	return func(ctx context.Context, r *replica) error {
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		r.core.Run(ctx)
		return nil
	}
}

func starting(ctx context.Context, r *replica) error  { return r.core.Reviews.CheckAtStart(ctx) }
func beating(ctx context.Context, r *replica) error   { return r.core.Heartbeat(ctx) }
func finishing(ctx context.Context, r *replica) error { return r.core.ResumeUnfinished(ctx) }
func enforcing(ctx context.Context, r *replica) error { return r.core.Policy.Enforce(ctx) }

func scanning(ctx context.Context, r *replica) error {
	_, err := r.core.Scans.Run(ctx)
	return err
}

func refilling(ctx context.Context, r *replica) error {
	var started background.Started
	err := r.core.Pools.Tend(ctx, &started)
	return errors.Join(err, started.Wait(ctx))
}

// keepingUp makes one pass of each of the server's timers.
func keepingUp(ctx context.Context, r *replica) error {
	return errors.Join(finishing(ctx, r), scanning(ctx, r), enforcing(ctx, r), refilling(ctx, r))
}

// tolerating lets a request fail.
func tolerating(do request) request {
	return func(ctx context.Context, r *replica) error {
		if err := do(ctx, r); err != nil {
			r.w.sched.note("      refused: %s: %v", cmp.Or(errs.CodeOf(err), errs.CodeInternal), err)
		}
		return nil
	}
}

func connecting(ctx context.Context, r *replica) error { return r.core.Pools.KeepConnected(ctx) }
