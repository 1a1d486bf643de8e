package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	resumeEvery = time.Second
	// enforceEvery is the slowest that policy runs. A faster scan speeds it up too.
	enforceEvery = 10 * time.Second
)

// Run does the background work until ctx ends or the engine closes. Any number
// of replicas may run it: leases see that each piece is done once.
func (e *Engine) Run(ctx context.Context) {
	_ = e.detached(context.WithoutCancel(ctx), func(service context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(service, cancel)()
		if err := e.Reviews.CheckAtStart(ctx); err != nil && ctx.Err() == nil {
			e.log.Warn("nothing is deleted until the archive storage answers", "error", err)
		}
		var loops sync.WaitGroup
		every := func(period time.Duration, name string, pass func(first bool) error) {
			loops.Go(func() { e.repeat(ctx, period, name, pass) })
		}
		loops.Go(func() {
			for ctx.Err() == nil {
				e.runOn(ctx, e.settings.Load())
			}
		})
		every(heartbeatEvery, "heartbeat", func(bool) error { return e.Heartbeat(ctx) })
		every(measureEvery, "measure", func(bool) error { return e.Monitor.MeasureAll(ctx) })
		every(markEvery, "mark", func(bool) error { return e.guard.follow(ctx) })
		every(resumeEvery, "resume unfinished", func(first bool) error { return e.resumeUnfinished(ctx, first, &startedJobs{}) })
		loops.Wait()
		return nil
	})
}

// runOn does the work that depends on the settings, until they are replaced.
func (e *Engine) runOn(ctx context.Context, in *settings) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var loops sync.WaitGroup
	every := func(period time.Duration, name string, pass func(first bool) error) {
		loops.Go(func() { e.repeat(ctx, period, name, pass) })
	}
	for _, prov := range in.providers {
		every(in.Policy.ScanEvery, "scan", func(first bool) error {
			if first {
				return e.Scans.scanUnlessSince(ctx, e.store.Lease, prov, e.now())
			}
			// The margin keeps a replica from skipping its own next scan.
			return e.Scans.scanUnlessSince(ctx, e.store.TryLease, prov, e.now().Add(-in.Policy.ScanEvery*9/10))
		})
		if prov.Notifier != nil {
			every(5*time.Second, "follow changes", func(bool) error {
				e.Scans.followChanges(ctx, prov)
				return nil
			})
		}
	}
	every(min(in.Policy.ScanEvery, enforceEvery), "policy", func(first bool) error {
		if first {
			return e.metering.reprice(ctx, in) // All else that the database remembers is stale until the first scan.
		}
		return e.Policy.enforce(ctx, &startedJobs{})
	})
	select {
	case <-in.replaced:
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
			e.log.Warn("a background pass failed", "pass", name, "error", errs.ForLog(err))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Heartbeat renews this replica's uses once. [Engine.Run] does it every second.
func (e *Engine) Heartbeat(ctx context.Context) error { return e.uses.heartbeat(ctx) }
