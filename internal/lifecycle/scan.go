package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// recordBatch bounds a transaction of a first scan, which others queue behind.
	recordBatch = 100
	// maxUnanswered stops a scan from asking on and on of a provider that is failing.
	maxUnanswered = 20
)

// Scan compares every provider with the database now, and waits. A provider that
// does not answer is reported in its Health, and changes no record.
func (s *Service) Scan(ctx context.Context) ([]Health, error) {
	var scans []<-chan error
	for _, b := range s.backends {
		scans = append(scans, s.startScan(b))
	}
	for _, done := range scans {
		if err := await(ctx, done); err != nil {
			return nil, err
		}
	}
	return s.Healths(ctx)
}

// startScan is satisfied by any scan that begins after the call.
func (s *Service) startScan(b *backend) <-chan error {
	asked := s.now()
	return s.spawn(func(ctx context.Context) error { return s.scanUnlessSince(ctx, s.store.Lease, b, asked) })
}

// scanUnlessSince lets replicas, and callers who queue, share one scan.
func (s *Service) scanUnlessSince(ctx context.Context, take leaseFunc, b *backend, since time.Time) error {
	return holding(ctx, take, "scan/"+string(b.Name), func(ctx context.Context, lease Lease) error {
		healths, err := s.store.Healths(ctx)
		if err != nil {
			return err
		}
		recent := func(h Health) bool {
			return h.Provider == b.Name && h.Checked.After(since) && !h.Checked.After(s.now())
		}
		if slices.ContainsFunc(healths, recent) {
			return nil
		}
		return s.scan(ctx, lease, b)
	})
}

// Healths returns each configured provider's health, and marks as down any that
// was removed from the configuration while it still holds sandboxes.
func (s *Service) Healths(ctx context.Context) ([]Health, error) {
	stored, err := s.store.Healths(ctx)
	if err != nil {
		return nil, err
	}
	healths := make([]Health, len(s.backends))
	for i, b := range s.backends {
		healths[i].Provider = b.Name
	}
	for _, health := range stored {
		_, removed := s.backend(health.Provider)
		if removed == nil {
			healths[slices.IndexFunc(healths, func(h Health) bool { return h.Provider == health.Provider })] = health
			continue
		}
		for row, err := range s.store.MatchingSandboxes(ctx, AllTenants(), SandboxFilter{Provider: health.Provider}) {
			if err != nil {
				return nil, err
			}
			if row.Class != ClassForeign {
				health.Down, health.LastError, health.LastErrorAt = true, removed.Error(), health.Checked
				healths = append(healths, health)
				break
			}
		}
	}
	return healths, nil
}

// differences is where a listing and the database disagree.
type differences struct {
	unknown []Remote
	// doubts are missing from the list, or listed in another state. A list can
	// lag, so each is asked for by id before anything is recorded.
	doubts []SandboxID
}

func (s *Service) scan(ctx context.Context, lease Lease, b *backend) error {
	known, err := s.store.Inventory(ctx, b.Name)
	if err != nil {
		return err
	}
	began, clock := s.now(), time.Now()
	diff, failure := compare(ctx, b, known)
	report := Health{Provider: b.Name, Checked: began, Latency: time.Since(clock), Incomplete: errors.Is(failure, ErrListIncomplete)}
	if report.Down = failure != nil && !report.Incomplete; !report.Down {
		if err := s.recordUnknown(ctx, lease, b, diff.unknown); err != nil {
			return err
		}
		if err := s.resolveDoubts(ctx, b, diff.doubts); err != nil {
			// Without a listing, asking by id is the whole scan.
			failure, report.Incomplete, report.Down = err, true, b.lister == nil
		}
	}
	if _, err := s.commit(ctx, lease, SessionKey{}, byScan(), func(c *change) error { return c.report(report, failure) }); err != nil {
		return err
	}
	return s.store.Sample(ctx, s.now())
}

// compare consumes known. For a sandbox that has not changed it keeps nothing.
func compare(ctx context.Context, b *backend, known map[SandboxID]Known) (differences, error) {
	var diff differences
	listed := Known{}
	err := b.list(ctx, "", func(remote Remote) {
		switch was, ok := known[remote.ID]; {
		case !ok:
			diff.unknown = append(diff.unknown, remote)
		case was == listed:
		case was.State != remote.State || was.Unclaimed && !b.watchedSession(remote.Labels).IsZero():
			diff.doubts = append(diff.doubts, remote.ID)
		}
		known[remote.ID] = listed
	})
	for id, was := range known {
		if was != listed && was.State != StateGone {
			diff.doubts = append(diff.doubts, id)
		}
	}
	slices.Sort(diff.doubts)
	return diff, err
}

func (s *Service) recordUnknown(ctx context.Context, lease Lease, b *backend, remotes []Remote) error {
	for batch := range slices.Chunk(remotes, recordBatch) {
		err := lease.Update(ctx, func(tx Tx) error {
			for _, remote := range batch {
				_, err := s.changeIn(tx, s.sessionOf(b, remote.Labels), byScan(), func(c *change) error {
					if _, found := c.sandbox(SandboxRef{b.Name, remote.ID}); !found {
						s.admit(c, b, remote)
					}
					return nil
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) resolveDoubts(ctx context.Context, b *backend, ids []SandboxID) error {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		failures []error
	)
	group.SetLimit(b.caps.Concurrency)
	for _, id := range ids {
		mu.Lock()
		failing := len(failures) >= maxUnanswered
		mu.Unlock()
		if failing {
			break
		}
		group.Go(func() error {
			err := s.recheck(ctx, b, id)
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, err)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%d of %d sandboxes could not be confirmed: %w", len(failures), len(ids), err)
	}
	return nil
}

// report stores a scan's result, with an event when the provider goes down or comes back.
func (c *change) report(health Health, failure error) error {
	before, err := c.tx.Health(health.Provider)
	if err != nil && !errors.Is(err, ErrNoRecord) {
		return err
	}
	health.Scanned, health.LastError, health.LastErrorAt = health.Checked, before.LastError, before.LastErrorAt
	if failure != nil {
		health.LastError, health.LastErrorAt = failure.Error(), c.now
	}
	if health.Down {
		health.Scanned = before.Scanned
	}
	switch ref := (SandboxRef{Provider: health.Provider}); {
	case health.Down && !before.Down:
		c.emit(Event{Type: EventProviderDown, Sandbox: ref, Detail: health.LastError})
	case before.Down && !health.Down:
		c.emit(Event{Type: EventProviderUp, Sandbox: ref})
	}
	return c.tx.PutHealth(health)
}

func byScan() Cause { return Cause{Actor: Actor{Name: ActorScan}} }
