// Package failures puts failed commands into groups, and tells of those that spread. It works behind the
// commands' own transactions, which only note that there is something to look at.
package failures

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/proxy"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

const (
	// SortEvery is how soon a failure is in its group, unless someone asks for it sooner.
	SortEvery = time.Second
	// A batch is small, since the database takes no other write during one session's part of it.
	batch          = 50
	sessionsAtOnce = 4
)

// Failures keeps the groups of an engine.
type Failures struct {
	db       *lifecycle.DB
	settings *settings.Current
	proxy    *proxy.Proxy
}

// New returns the failures of an engine.
func New(core *lifecycle.Core, outbound *proxy.Proxy) *Failures {
	return &Failures{db: core.DB, settings: core.Settings, proxy: outbound}
}

// CatchUp sorts every failure, and indexes every command.
func (f *Failures) CatchUp(ctx context.Context) error {
	for {
		moreFailures, sortErr := f.SortSome(ctx)
		moreCommands, err := f.db.IndexCommands(ctx)
		if err := cmp.Or(sortErr, err); err != nil || !moreFailures && !moreCommands {
			return err
		}
	}
}

// SortSome puts some failures into their groups, and reports whether others may wait. Replicas may do so at once.
func (f *Failures) SortSome(ctx context.Context) (more bool, _ error) {
	runs, err := f.db.Unsorted(ctx, batch)
	bySession := map[fleet.SessionKey][]fleet.CommandRun{}
	for _, run := range runs {
		bySession[run.Session] = append(bySession[run.Session], run)
	}
	var sessions errgroup.Group
	sessions.SetLimit(sessionsAtOnce)
	for key, runs := range bySession {
		sessions.Go(func() error { return f.sort(ctx, key, runs) })
	}
	return len(runs) == batch, errors.Join(err, sessions.Wait())
}

func (f *Failures) sort(ctx context.Context, key fleet.SessionKey, runs []fleet.CommandRun) error {
	faults, err := f.faultsOf(ctx, key, runs)
	if err != nil {
		return err
	}
	return f.db.RecordFailures(ctx, key, fleet.BySystem(), func(rec lifecycle.FailureRecord) error {
		met := map[fleet.GroupID]bool{}
		for i, run := range runs {
			group, err := f.record(rec, run, faults[i])
			if err != nil {
				return err
			}
			met[group] = true
		}
		delete(met, "")
		for group := range met {
			if err := tellIfSpreading(rec, group); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *Failures) faultsOf(ctx context.Context, key fleet.SessionKey, runs []fleet.CommandRun) ([]fleet.Fault, error) {
	if err := f.proxy.Store(ctx, key); err != nil {
		return nil, err
	}
	contacts, err := f.db.Contacts(ctx, key)
	if err != nil {
		return nil, err
	}
	faults := make([]fleet.Fault, len(runs))
	for i, run := range runs {
		output, err := f.db.Output(ctx, run.ID)
		if err != nil {
			return nil, err
		}
		faults[i] = faultOf(run, output, contacts.RefusedIn(fleet.StepID(run.ID)))
	}
	return faults, nil
}

// record returns no group for a command that is in none.
func (f *Failures) record(rec lifecycle.FailureRecord, run fleet.CommandRun, fault fleet.Fault) (fleet.GroupID, error) {
	taken, err := rec.Failures().TakeUnsorted(run)
	if !taken || fault.Kind == "" {
		return "", err
	}
	if !run.Running() && run.Failed() {
		rec.NoteFailedStep(fleet.StepID(run.ID))
	}
	session := rec.Session()
	if session.Purged || f.settings.Policy().For(session.Key.Tenant).KeepOutput == 0 {
		return "", nil
	}
	row, _ := rec.Sandbox(run.Sandbox)
	return rec.Failures().PutFailure(fleet.FailedStep{
		Step:    fleet.StepID(run.ID),
		Session: session,
		Fault:   fault,
		At:      cmp.Or(run.Finished, rec.Now()),
		Image:   row.Shape.Image,
	})
}

// tellIfSpreading names the group by its id alone, since an event holds no content.
func tellIfSpreading(rec lifecycle.FailureRecord, id fleet.GroupID) error {
	tenant, began, err := rec.Failures().NewlySpreading(id, rec.Session().Key.Tenant, rec.Now())
	if began {
		rec.EmitFor(tenant, fleet.EventFailureSpreading, id)
	}
	return err
}
