package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var (
	errInjected = errors.New("an injected fault")
	errCrashed  = errors.New("the process has died")
)

// replica is one process that runs the core.
type replica struct {
	w        *world
	name     string
	core     *engine.Engine
	provider *providertest.Faulty
	// onlyLooks marks the replica that serves pages, scans and previews, and
	// nothing else: whatever it changes, looking has changed.
	onlyLooks bool
	dead      atomic.Bool
}

func (w *world) newReplica(name string, onlyLooks bool) *replica {
	r := &replica{w: w, name: name, onlyLooks: onlyLooks, provider: providertest.NewFaulty(w.lists.Provider)}
	r.provider.Before(providertest.AnyOp, r.beforeProvider)
	r.provider.After(providertest.AnyOp, func(ctx context.Context, c providertest.Call) error {
		w.locked(func() { w.commands = slices.DeleteFunc(w.commands, func(run command) bool { return run.ctx == ctx }) })
		w.sawEffect(c)
		return r.pass(call{name: fmt.Sprintf("reply to %s %s", c.Op, c.ID), risk: 1, point: replyPoint})
	})
	core, err := engine.New(engine.Options{
		Deployment: deployment, Store: store{w.db, r}, Archiver: w.newArchiver(r), Policy: w.policy, Settle: settle,
		Profiles: w.profiles,
		Providers: []sandbox.NamedProvider{
			{Name: providerName, Provider: providertest.Part(r.provider.Provider, "")},
			{Name: otherProvider, Provider: providertest.Part(r.provider.Provider, string(otherProvider))},
		},
	})
	w.must(err)
	r.core = core
	return r
}

// crash leaves the replica's goroutines to unwind, with no further effect.
func (r *replica) crash() {
	r.dead.Store(true)
	r.w.background.Go(r.core.Close)
}

// wait returns the fate of a call, and errCrashed if the process died first.
func (r *replica) wait(c call) (fate, error) {
	if r.dead.Load() {
		return fails, errCrashed
	}
	c.name, c.r = r.name+": "+c.name, r
	if ready := c.ready; ready != nil {
		c.ready = func() bool { return r.dead.Load() || ready() }
	}
	outcome := r.w.sched.wait(c)
	if r.dead.Load() {
		return outcome, errCrashed
	}
	return outcome, nil
}

// pass waits for a call that can only work or fail.
func (r *replica) pass(c call) error {
	outcome, err := r.wait(c)
	if err == nil && outcome != works {
		return errInjected
	}
	return err
}

func (r *replica) beforeProvider(ctx context.Context, c providertest.Call) error {
	if r.dead.Load() {
		return errCrashed
	}
	r.w.vet(r, c)
	sent := call{name: fmt.Sprintf("%s %s", c.Op, c.ID), risk: 1}
	if changesSandbox(c.Op) {
		sent.point = effectPoint
	}
	outcome, err := r.wait(sent)
	switch {
	case outcome == misleads || err != nil && outcome == works:
		// The request was already on its way.
		r.w.background.Go(func() { r.w.arriveLate(c) })
		return errors.Join(err, errInjected)
	case outcome == fails && c.Op == providertest.OpCreate:
		return sandbox.ErrNotCreated
	case outcome == fails:
		// Error text that looks definite must prove nothing.
		return fmt.Errorf("404 not found: %w", errInjected)
	case c.Op == providertest.OpExec:
		// A kill or an adoption follows a command too, but then no caller waits for it.
		if asked, waits := ctx.Value(askedAt{}).(time.Time); waits {
			r.w.locked(func() { r.w.commands = append(r.w.commands, command{ctx, r, c.ID, asked}) })
		}
	}
	return nil
}

// arriveLate carries out a call whose caller has long given up on it.
func (w *world) arriveLate(c providertest.Call) {
	if !changesSandbox(c.Op) {
		return
	}
	w.sched.wait(call{name: fmt.Sprintf("late %s %s", c.Op, c.ID)})
	ctx := context.Background()
	// Nobody is left to hear of a failure.
	switch c.Op {
	case providertest.OpCreate:
		_, _ = w.lists.Provider.Create(ctx, sandbox.CreateRequest{Labels: c.Labels})
	case providertest.OpAssign:
		_, _ = w.memory.Assign(ctx, c.ID, c.Labels)
	case providertest.OpDelete:
		_ = w.lists.Provider.Delete(ctx, c.ID)
	case providertest.OpPause:
		_ = w.memory.Pause(ctx, c.ID)
	case providertest.OpResume:
		_ = w.memory.Resume(ctx, c.ID)
	}
	w.sawEffect(c)
}

func changesSandbox(op providertest.Op) bool {
	switch op {
	case providertest.OpGet, providertest.OpList, providertest.OpStat, providertest.OpReadDir, providertest.OpOpen, providertest.OpExport:
		return false
	default:
		return true
	}
}

// settle is shorter than the longest lag of a list, so late extras do come.
const settle = 1200 * time.Millisecond
