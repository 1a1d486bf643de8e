package plans

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// importsAtOnce bounds the sessions whose part of the store is being read.
const importsAtOnce = 8

// StartImportIfDue reads the whole store after a restored or lost database, and
// afterwards keeps the count of missing sessions true.
func (r *Reviews) StartImportIfDue(ctx context.Context, started *background.Started) error {
	in, err := r.db.Installation(ctx)
	switch {
	case in.StoreUnread:
		started.Add(r.jobs.Start("import/all", func(ctx context.Context) error {
			return r.importAll(ctx, r.db.IfLeaseFree)
		}))
	case len(in.Missing) > 0:
		started.Add(r.jobs.Start("import/count", r.recount))
	}
	return err
}

// importAll takes in every hold, end, purge, erasure and checkpoint that the database
// lacks. It can be repeated from any point.
func (r *Reviews) importAll(
	ctx context.Context,
	withLease func(context.Context, string, func(context.Context, lifecycle.Lease) error) error,
) error {
	return withLease(ctx, "import", func(ctx context.Context, lease lifecycle.Lease) error {
		began, err := r.db.Installation(ctx)
		if err != nil || !began.StoreUnread {
			return err
		}
		if err := r.importSessions(ctx); err != nil {
			return err
		}
		missing, err := r.countMissing(ctx)
		if err != nil {
			return err
		}
		if err := r.plans.draftErasedAgain(ctx); err != nil {
			return err
		}
		return r.recordMissing(ctx, lease, missing, func(in *fleet.Installation) {
			// A database that went back again meanwhile needs another reading.
			in.StoreUnread = in.Review.Since.After(began.Review.Since)
		})
	})
}

func (r *Reviews) importSessions(ctx context.Context) error {
	imports, ctx := errgroup.WithContext(ctx)
	imports.SetLimit(importsAtOnce)
	seen := map[fleet.SessionKey]bool{}
	add := func(key fleet.SessionKey) {
		if !seen[key] {
			seen[key] = true
			imports.Go(func() error { return r.imports.ImportDecided(ctx, key) })
		}
	}
	listErr := errors.Join(
		fleet.Each(r.checkpointStore.Decided(ctx, r.deployment), add),
		fleet.Each(
			r.checkpointStore.Sessions(ctx, r.deployment, ""),
			func(stored fleet.StoredSession) { add(stored.Key) },
		),
		fleet.Each(r.plans.erasedSessions(ctx), func(session fleet.Session) { add(session.Key) }),
		// The store does not list the sessions of which it knows only the sandbox.
		fleet.Each(r.db.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{}), func(session fleet.Session) {
			if session.CheckUsable() == nil {
				add(session.Key)
			}
		}),
	)
	if err := imports.Wait(); err != nil {
		return err
	}
	return listErr
}

// countMissing counts the sessions that a recover plan would rebuild from the store.
func (r *Reviews) countMissing(ctx context.Context) (map[fleet.Tenant]int, error) {
	missing := map[fleet.Tenant]int{}
	for stored, err := range r.checkpointStore.Sessions(ctx, r.deployment, "") {
		if err != nil {
			return nil, err
		}
		isMissing, err := r.isMissing(ctx, stored)
		if err != nil {
			return nil, err
		}
		if isMissing {
			missing[stored.Key.Tenant]++
		}
	}
	return missing, nil
}

func (r *Reviews) isMissing(ctx context.Context, stored fleet.StoredSession) (bool, error) {
	if _, err := r.db.Session(ctx, stored.Key); !errors.Is(err, fleet.ErrNoRecord) {
		return false, err
	}
	// One record is enough to say whose the checkpoints are.
	_, owners, err := r.checkpointStore.Of(stored.Key).Read(ctx, stored.Checkpoints[:1])
	if err != nil || len(owners) == 0 {
		return false, err
	}
	erased, err := r.checkpointStore.Tombstone(ctx, r.deployment, stored.Key)
	owner := owners[len(owners)-1]
	return !owner.Watched && erased.Before(owner.At), err
}

// recount counts the missing sessions again. It runs only after a new event, and for at most a twentieth of the time.
func (r *Reviews) recount(ctx context.Context) error {
	seq, err := r.db.LastSeq(ctx)
	if err != nil || seq == r.countedSeq.Load() {
		return err
	}
	began := time.Now()
	err = r.db.IfLeaseFree(ctx, "import", func(ctx context.Context, lease lifecycle.Lease) error {
		missing, err := r.countMissing(ctx)
		if err != nil {
			return err
		}
		return r.recordMissing(ctx, lease, missing, func(*fleet.Installation) {})
	})
	if err != nil {
		return err
	}
	r.countedSeq.Store(seq)
	return background.RunAgain{At: r.now().Add(20 * time.Since(began))}
}

func (r *Reviews) recordMissing(
	ctx context.Context,
	lease lifecycle.Lease,
	missing map[fleet.Tenant]int,
	edit func(*fleet.Installation),
) error {
	var in fleet.Installation
	err := r.db.RecordPlan(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(rec lifecycle.PlanRecord) error {
		in = rec.Installation()
		if !in.StoreUnread && maps.Equal(in.Missing, missing) {
			return nil
		}
		in.Missing = missing
		edit(&in)
		detail := "no session is missing"
		if n := in.MissingIn(fleet.AllTenants()); n > 0 {
			detail = english.Plural(n, "session is", "sessions are") + " only in the store"
		}
		rec.Emit(fleet.Event{Type: fleet.EventStoreRead, Detail: detail})
		rec.PutInstallation(in)
		return nil
	})
	if err == nil {
		r.guard.Note(in)
	}
	return err
}
