package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/builds"
	"github.com/sandboard/sandboard/internal/lifecycle/failures"
	"github.com/sandboard/sandboard/internal/lifecycle/pool"
	"github.com/sandboard/sandboard/internal/lifecycle/proxy"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
)

const (
	resumeEvery = time.Second
	// enforceEvery is the slowest that policy runs. A faster scan speeds it up too.
	enforceEvery = 10 * time.Second
	// refollowEvery is how soon a provider's notices are followed again after their stream has ended.
	refollowEvery = 5 * time.Second
)

// Run does the background work until ctx ends or the engine closes. Any number
// of replicas may run it: leases see that each piece is done once.
func (e *Engine) Run(ctx context.Context) {
	core := e.core
	core.Checkpoints.WorkUnasked()
	_ = core.Jobs.Detached(context.WithoutCancel(ctx), func(service context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(service, cancel)()
		if err := e.Reviews.CheckAtStart(ctx); err != nil && ctx.Err() == nil {
			core.Log.Warn("nothing is deleted until the archive storage answers", "error", err)
		}
		var loops sync.WaitGroup
		every := func(period time.Duration, name string, pass func(first bool) error) {
			loops.Go(func() { e.repeat(ctx, period, name, pass) })
		}
		loops.Go(func() {
			for ctx.Err() == nil {
				e.runOn(ctx, core.Settings.Load())
			}
		})
		every(lifecycle.HeartbeatEvery, "heartbeat", func(bool) error { return e.Heartbeat(ctx) })
		every(work.MeasureEvery, "measure", func(bool) error { return e.Monitor.MeasureAll(ctx) })
		every(proxy.TendEvery, "tend outbound", func(bool) error { return e.Proxy.Tend(ctx) })
		every(failures.SortEvery, "sort failures", func(bool) error { return e.Failures.CatchUp(ctx) })
		every(pool.ConnectEvery, "connect spares", func(bool) error { return e.Pools.KeepConnected(ctx) })
		every(builds.CollectEvery, "collect builds", func(bool) error { return e.Builds.Collect(ctx) })
		every(lifecycle.MarkEvery, "mark", func(bool) error { return core.Guard.Follow(ctx) })
		every(resumeEvery, "resume unfinished", func(first bool) error {
			return e.startUnfinished(ctx, first, &background.Started{})
		})
		loops.Wait()
		return nil
	})
}

// runOn does the work that depends on the settings, until they are replaced.
func (e *Engine) runOn(ctx context.Context, in *settings.Version) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var loops sync.WaitGroup
	every := func(period time.Duration, name string, pass func(first bool) error) {
		loops.Go(func() { e.repeat(ctx, period, name, pass) })
	}
	for _, prov := range in.Configured {
		every(in.Policy.ScanEvery, "scan", func(first bool) error {
			return e.Scans.RunOnSchedule(ctx, prov, in.Policy.ScanEvery, first)
		})
		if prov.Notifier != nil {
			every(refollowEvery, "follow changes", func(bool) error {
				e.Scans.FollowChanges(ctx, prov)
				return nil
			})
		}
	}
	every(min(in.Policy.ScanEvery, enforceEvery), "policy", func(first bool) error {
		if first {
			// All else that the database remembers is stale until the first scan.
			return e.core.Metering.Reprice(ctx, in)
		}
		return e.Policy.StartDue(ctx, &background.Started{})
	})
	every(pool.TendEvery, "tend pools", func(bool) error { return e.Pools.Tend(ctx, &background.Started{}) })
	loops.Go(func() { _ = e.Proxy.Tend(ctx) }) // A reload holds at once. The next pass reports any failure.
	select {
	case <-in.Replaced:
	case <-ctx.Done():
	}
	cancel()
	loops.Wait()
}

func (e *Engine) repeat(ctx context.Context, period time.Duration, name string, pass func(first bool) error) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for first := true; ; first = false {
		if err := pass(first); err != nil && ctx.Err() == nil && !errors.Is(err, fleet.ErrLeaseHeld) {
			e.core.Log.Warn("a background pass failed", "pass", name, "error", errs.ForLog(err))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// ResumeUnfinished makes one pass over all that was committed but not finished, by this
// process or by one that died, and waits for what it starts.
func (e *Engine) ResumeUnfinished(ctx context.Context) error {
	var started background.Started
	err := e.startUnfinished(ctx, false, &started)
	return errors.Join(err, started.Wait(ctx))
}

func (e *Engine) startUnfinished(ctx context.Context, eager bool, started *background.Started) error {
	e.core.Jobs.ForgetOld()
	return errors.Join(
		e.Builds.StartUnfinished(ctx, started),
		e.Reviews.StartImportIfDue(ctx, started),
		e.core.StartUnfinished(ctx, eager, started),
		fleet.Each(e.core.DB.RunningCommands(ctx), func(run fleet.CommandRun) {
			_ = e.Commands.Adopt(ctx, run) // The next pass tries again.
		}),
		fleet.Each(e.core.DB.UnfinishedPlans(ctx), func(plan fleet.Plan) { started.Add(e.Plans.Start(plan.ID)) }),
	)
}
