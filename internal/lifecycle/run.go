package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	tidyEvery = time.Second
	// enforceEvery is the slowest that policy runs. A faster scan speeds it up too.
	enforceEvery = 10 * time.Second
)

// Run does the background work until ctx ends or the service closes. Any number
// of replicas may run it: leases see that each piece is done once.
func (s *Service) Run(ctx context.Context) {
	_ = s.detached(context.WithoutCancel(ctx), func(service context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(service, cancel)()
		var loops sync.WaitGroup
		every := func(period time.Duration, name string, pass func(first bool) error) {
			loops.Go(func() { s.repeat(ctx, period, name, pass) })
		}
		for _, b := range s.backends {
			every(s.policy.ScanEvery, "scan", func(first bool) error {
				if first {
					return s.scanUnlessSince(ctx, s.store.Lease, b, s.now())
				}
				// The margin keeps a replica from skipping its own next scan.
				return s.scanUnlessSince(ctx, s.store.TryLease, b, s.now().Add(-s.policy.ScanEvery*9/10))
			})
			if b.notifier != nil {
				every(5*time.Second, "follow changes", func(bool) error {
					s.followChanges(ctx, b)
					return nil
				})
			}
		}
		every(heartbeatEvery, "heartbeat", func(bool) error { return s.heartbeat(ctx) })
		every(tidyEvery, "tidy", func(first bool) error { return s.tidy(ctx, first, &pending{}) })
		every(min(s.policy.ScanEvery, enforceEvery), "policy", func(first bool) error {
			if first {
				return nil // What the database remembers is stale until the first scan.
			}
			return s.enforce(ctx, &pending{})
		})
		loops.Wait()
		return nil
	})
}

func (s *Service) repeat(ctx context.Context, period time.Duration, name string, pass func(first bool) error) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for first := true; ; first = false {
		if err := pass(first); err != nil && ctx.Err() == nil && !errors.Is(err, ErrLeaseHeld) {
			s.log.Warn("a background pass failed", "pass", name, "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// followChanges re-checks each sandbox that a provider tells of. A lost
// connection is not reported: the scan shows the outage, and covers the gap.
func (s *Service) followChanges(ctx context.Context, b *backend) {
	_ = b.notifier.Changes(ctx, func(id SandboxID) {
		// One change brings a burst of notices, so let its last state arrive first.
		s.spawn(func(ctx context.Context) error {
			if err := sleep(ctx, 250*time.Millisecond); err != nil {
				return err
			}
			return s.recheck(ctx, b, id)
		})
	})
}
