package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Scans compares the providers with the database, and records what differs.
type Scans struct {
	db         *DB
	settings   *settings.Current
	jobs       *background.Runner
	guard      *RollbackGuard
	imports    *Imports
	health     *health
	deployment fleet.Deployment
	now        func() time.Time

	sessions *Sessions
}

const (
	// recordBatch bounds a transaction of a first scan, which others queue behind.
	recordBatch = 100
	// maxUnanswered stops a scan from asking on and on of a provider that is failing.
	maxUnanswered = 20
)

// Run compares every provider with the database now, and waits. A provider that
// does not answer is reported in its Health, and changes no record.
func (s *Scans) Run(ctx context.Context) ([]fleet.Health, error) {
	var scans []<-chan error
	for _, prov := range s.settings.Providers() {
		scans = append(scans, s.Start(prov))
	}
	for _, done := range scans {
		if err := background.Await(ctx, done); err != nil {
			return nil, err
		}
	}
	return s.Healths(ctx)
}

// Start scans a provider in the background. Any scan that begins after the call counts as this one.
func (s *Scans) Start(prov *settings.Provider) <-chan error {
	asked := s.now()
	return s.jobs.Spawn(func(ctx context.Context) error {
		return s.scanUnlessSince(ctx, s.db.store.Lease, prov, asked)
	})
}

// RunOnSchedule scans a provider, unless another replica is scanning it or has just done so.
// The first scan after a start always waits for its turn, since all that is on record is stale.
func (s *Scans) RunOnSchedule(ctx context.Context, prov *settings.Provider, every time.Duration, first bool) error {
	if first {
		return s.scanUnlessSince(ctx, s.db.store.Lease, prov, s.now())
	}
	// The margin keeps a replica from skipping its own next scan.
	return s.scanUnlessSince(ctx, s.db.store.TryLease, prov, s.now().Add(-every*9/10))
}

// scanUnlessSince lets replicas, and callers who queue, share one scan.
func (s *Scans) scanUnlessSince(ctx context.Context, take leaseFunc, prov *settings.Provider, since time.Time) error {
	return withLease(ctx, take, "scan/"+string(prov.Name), func(ctx context.Context, lease fleet.Lease) error {
		healths, err := s.health.stored(ctx)
		if err != nil {
			return err
		}
		recent := func(h fleet.Health) bool {
			return h.Provider == prov.Name && h.Checked.After(since) && !h.Checked.After(s.now())
		}
		if slices.ContainsFunc(healths, recent) {
			return nil
		}
		if i := slices.IndexFunc(healths, func(h fleet.Health) bool { return h.Provider == prov.Name }); i >= 0 {
			s.retryFailed(ctx, prov, healths[i])
		}
		return s.scan(ctx, lease, prov)
	})
}

// Healths returns each configured provider's health, and marks as down any that
// was removed from the configuration while it still holds sandboxes.
func (s *Scans) Healths(ctx context.Context) ([]fleet.Health, error) {
	stored, err := s.health.stored(ctx)
	if err != nil {
		return nil, err
	}
	var healths []fleet.Health
	for _, prov := range s.settings.Providers() {
		healths = append(healths, fleet.Health{Provider: prov.Name})
	}
	for _, health := range stored {
		if i := slices.IndexFunc(healths, func(h fleet.Health) bool { return h.Provider == health.Provider }); i >= 0 {
			healths[i] = health
			continue
		}
		filter := fleet.SandboxFilter{Provider: health.Provider}
		for row, err := range s.db.MatchingSandboxes(ctx, fleet.AllTenants(), filter) {
			if err != nil {
				return nil, err
			}
			if row.Class != fleet.ClassForeign {
				health.Down = true
				health.LastError = settings.NotConfigured(health.Provider).Error()
				health.LastErrorAt = health.Checked
				healths = append(healths, health)
				break
			}
		}
	}
	return healths, nil
}

// differences is where a listing and the database disagree.
type differences struct {
	unknown []sandbox.Remote
	// unconfirmed are missing from the list, or listed in another state. A list can
	// lag, so each is asked for by id before anything is recorded.
	unconfirmed []sandbox.ID
}

func (s *Scans) scan(ctx context.Context, lease fleet.Lease, prov *settings.Provider) error {
	known, err := s.db.Inventory(ctx, prov.Name)
	if err != nil {
		return err
	}
	began := s.now()
	clock := time.Now()
	diff, failure := compare(ctx, prov, known)
	report := fleet.Health{
		Provider:   prov.Name,
		Checked:    began,
		Latency:    time.Since(clock),
		Incomplete: errors.Is(failure, sandbox.ErrListIncomplete),
	}
	report.Down = failure != nil && !report.Incomplete
	if !report.Down {
		strays, err := s.recordUnknown(ctx, lease, prov, diff.unknown, nil)
		if err != nil {
			return err
		}
		erased, err := s.erasedAmong(ctx, prov, strays)
		if err != nil {
			failure = err
			report.Incomplete = true
		} else if _, err := s.recordUnknown(ctx, lease, prov, strays, erased); err != nil {
			return err
		}
		if err := s.recheckAll(ctx, prov, diff.unconfirmed); err != nil {
			// Without a listing, asking by id is the whole scan.
			failure = err
			report.Incomplete = true
			report.Down = prov.Lister == nil
		}
	}
	_, err = s.db.commitUnder(ctx, lease, fleet.SessionKey{}, byScan(), func(c *change) error {
		return c.recordHealth(report, failure)
	})
	if err != nil {
		return err
	}
	return s.db.Sample(ctx, s.now())
}

// compare lists a provider's sandboxes, and returns where they differ from known.
// To save memory, it overwrites the entry in known of each sandbox that it has seen.
func compare(
	ctx context.Context,
	prov *settings.Provider,
	known map[sandbox.ID]fleet.InventoryEntry,
) (differences, error) {
	var diff differences
	listed := fleet.InventoryEntry{}
	err := prov.List(ctx, "", func(remote sandbox.Remote) {
		switch was, ok := known[remote.ID]; {
		case !ok:
			diff.unknown = append(diff.unknown, remote)
		case was == listed:
		// The list has named it before.
		case was.State != remote.State,
			was.Unclaimed && !prov.WatchedSession(remote.Labels).IsZero():
			diff.unconfirmed = append(diff.unconfirmed, remote.ID)
		}
		known[remote.ID] = listed
	})
	for id, was := range known {
		if was != listed && was.State != sandbox.StateGone {
			diff.unconfirmed = append(diff.unconfirmed, id)
		}
	}
	slices.Sort(diff.unconfirmed)
	return diff, err
}

// recordUnknown records the sandboxes that have no row. It returns those for which it lacks a word in erased.
func (s *Scans) recordUnknown(
	ctx context.Context,
	lease fleet.Lease,
	prov *settings.Provider,
	remotes []sandbox.Remote,
	erased erasedKeys,
) (strays []sandbox.Remote, _ error) {
	for batch := range slices.Chunk(remotes, recordBatch) {
		var left []sandbox.Remote
		err := lease.Update(ctx, func(tx fleet.Tx) error {
			left = nil
			for _, remote := range batch {
				_, err := s.db.changeIn(tx, s.sessionOf(prov, remote.Labels), byScan(), func(c *change) error {
					_, found := c.Sandbox(sandbox.Ref{Provider: prov.Name, ID: remote.ID})
					if !found && !s.recordNew(c, prov, remote, erased) {
						left = append(left, remote)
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
			return nil, err
		}
		strays = append(strays, left...)
	}
	return strays, nil
}

func (s *Scans) recheckAll(ctx context.Context, prov *settings.Provider, ids []sandbox.ID) error {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		failures []error
	)
	group.SetLimit(prov.Caps.Concurrency)
	for _, id := range ids {
		mu.Lock()
		failing := len(failures) >= maxUnanswered
		mu.Unlock()
		if failing {
			break
		}
		group.Go(func() error {
			err := s.recheck(ctx, prov, id)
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

func byScan() fleet.Cause { return fleet.Cause{Actor: fleet.Actor{Name: fleet.ActorScan}} }
