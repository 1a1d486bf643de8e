package app

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	largestShown = 10
	// Measuring walks every local sandbox, so it is bounded, and its result shared.
	measureFor   = 3 * time.Second
	keepSizesFor = 5 * time.Second

	refillEvery = 10 * time.Second
)

// Space returns the state of this replica's data disk.
func (a *App) Space() disk.Space { return a.reserve.Space() }

// Space returns the state of this replica's data disk, which all tenants share.
func (f Fleet) Space() disk.Space { return f.caller.app.Space() }

// keepReserve refills the disk reserve until ctx ends, and warns each time that space becomes low.
func (a *App) keepReserve(ctx context.Context) {
	wasLow := false
	for ctx.Err() == nil {
		if err := a.reserve.Refill(); err != nil {
			a.log.Warn("could not set disk space aside for the database", "error", err)
		}
		space := a.Space()
		if space.Low() && !wasLow {
			a.log.Warn("the data disk is nearly full; the overview shows the largest sessions",
				"free_bytes", space.Free)
		}
		wasLow = space.Low()
		sleep(ctx, refillEvery)
	}
}

// sizeCache is the latest measurement of all sessions, the largest first.
type sizeCache struct {
	mu       sync.Mutex
	at       time.Time
	sessions []fleet.SessionSize
	partial  bool
}

// Largest returns the caller's sessions that take most of the data disk.
func (f Fleet) Largest(ctx context.Context) (fleet.Largest, error) {
	return with(f.caller, auth.See, func() (fleet.Largest, error) {
		a := f.caller.app
		known := &a.sizes
		known.mu.Lock()
		defer known.mu.Unlock()
		if time.Since(known.at) > keepSizesFor {
			limited, cancel := context.WithTimeout(ctx, measureFor)
			defer cancel()
			sessions, err := a.measure(limited)
			// A measurement that only ran out of time is kept, and marked as partial.
			failed := err != nil && limited.Err() == nil
			if ctx.Err() != nil || failed {
				return fleet.Largest{}, cmp.Or(err, ctx.Err())
			}
			known.at = time.Now()
			known.sessions = sessions
			known.partial = err != nil
		}
		largest := fleet.Largest{Partial: known.partial}
		for _, size := range known.sessions {
			if f.caller.Scope.Has(size.Session.Tenant) && len(largest.Sessions) < largestShown {
				largest.Sessions = append(largest.Sessions, size)
			}
		}
		return largest, nil
	})
}

// measure returns the sessions' sizes, the largest first. With an error, it still returns those that it measured.
func (a *App) measure(ctx context.Context) ([]fleet.SessionSize, error) {
	bySession := map[fleet.SessionKey]fleet.SessionSize{}
	add := func(key fleet.SessionKey, workspace, archives int64) {
		if size := bySession[key]; workspace+archives > 0 && !key.IsZero() {
			bySession[key] = fleet.SessionSize{
				Session:   key,
				Workspace: size.Workspace + workspace,
				Archives:  size.Archives + archives,
			}
		}
	}
	var failure error
	if a.archivesOnDisk {
		for archive, err := range a.db.CheckpointsBefore(ctx, a.Now().Add(time.Hour)) {
			add(archive.Session, 0, archive.Size)
			failure = cmp.Or(failure, err)
		}
	}
	for row, err := range a.db.MatchingSandboxes(ctx, fleet.AllTenants(), fleet.SandboxFilter{}) {
		// A sandbox that has just gone, or cannot be read, must not hide the others.
		size, _ := a.engine.Files.Size(ctx, row.Ref)
		add(row.Session, size, 0)
		failure = cmp.Or(failure, err, ctx.Err())
	}
	largestFirst := slices.SortedFunc(maps.Values(bySession), func(a, b fleet.SessionSize) int {
		return cmp.Or(
			cmp.Compare(b.Workspace+b.Archives, a.Workspace+a.Archives),
			cmp.Compare(a.Session.String(), b.Session.String()),
		)
	})
	return largestFirst, failure
}
