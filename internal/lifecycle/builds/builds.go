// Package builds makes templates, as E2B's SDK asks for them. Each step runs in a sandbox
// of no session, which is then kept as an image. A template is a profile of its tenant alone.
package builds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/pool"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
)

// buildsAtOnce is for each tenant, over all replicas. The others wait.
const buildsAtOnce = 2

// Builds runs builds, and keeps the templates that they make.
type Builds struct {
	db         *lifecycle.DB
	settings   *settings.Current
	jobs       *background.Runner
	store      fleet.BuildFileStore
	guard      *lifecycle.RollbackGuard
	deployment fleet.Deployment
	now        func() time.Time

	sessions *lifecycle.Sessions
	commands *work.Commands
	pools    *pool.Pools
}

// New returns the builds of an engine.
func New(core *lifecycle.Core, commands *work.Commands, pools *pool.Pools) *Builds {
	return &Builds{
		db:         core.DB,
		settings:   core.Settings,
		jobs:       core.Jobs,
		store:      core.CheckpointStore,
		guard:      core.Guard,
		deployment: core.Deployment,
		now:        core.Now,
		sessions:   core.Sessions,
		commands:   commands,
		pools:      pools,
	}
}

// Register records a build that waits for its steps. Wanted has its tags and sizes.
func (b *Builds) Register(ctx context.Context, ref fleet.TemplateRef, wanted fleet.BuildProgress, actor fleet.Actor) (fleet.Build, error) {
	if ref.Tag != "" || len(wanted.Tags) == 0 {
		wanted.Tags = append(wanted.Tags, cmp.Or(ref.Tag, fleet.DefaultTag))
	}
	slices.Sort(wanted.Tags)
	wanted.Tags = slices.Compact(wanted.Tags)
	wanted.Actor = actor.Name
	if err := cmp.Or(b.checkCanBuild(ref.Tenant), b.checkName(ctx, ref), checkTags(wanted.Tags), checkSizes(wanted)); err != nil {
		return fleet.Build{}, err
	}
	build := fleet.Build{
		ID:            ident.New[fleet.BuildID]("b-"),
		Tenant:        ref.Tenant,
		Name:          ref.Name,
		State:         fleet.BuildWaiting,
		Changed:       b.now(),
		BuildProgress: wanted,
	}
	// A tenant's builds count against its rate and its cap, as a new sandbox does.
	release, err := b.sessions.Admit(ctx, fleet.SessionKey{Tenant: ref.Tenant, ID: fleet.SessionID(build.ID)}, nil)
	if err != nil {
		return fleet.Build{}, err
	}
	defer release()
	return build, b.db.RecordBuild(ctx, lifecycle.Lease{}, actor, func(rec lifecycle.BuildRecord) error {
		if rec.CountUnfinishedBuilds(ref.Tenant) >= fleet.MaxUnfinishedBuilds {
			return errs.Errorf(errs.CodeTenantLimit, "the tenant has %d unfinished builds, which is the limit", fleet.MaxUnfinishedBuilds).
				WithRemedy("Wait for one to end. One that is never started is dropped after an hour.")
		}
		_, err := withTags(rec, ref, wanted.Tags, fleet.Built{})
		rec.PutBuild(build)
		return err
	})
}

func checkNotSuspended(rec lifecycle.BuildRecord, tenant fleet.Tenant) error {
	if rec.IsSuspended(tenant) {
		return errs.Errorf(errs.CodeSuspended, "tenant %s is suspended", tenant)
	}
	return nil
}

// Get finds a build of one template. Another tenant's is not found.
func (b *Builds) Get(ctx context.Context, ref fleet.TemplateRef, id fleet.BuildID) (fleet.Build, error) {
	build, err := b.db.Build(ctx, id)
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && (build.Tenant != ref.Tenant || build.Name != ref.Name) {
		return fleet.Build{}, errs.Errorf(errs.CodeNotFound, "template %s has no build %.100q", ref.Name, id)
	}
	return build, err
}

// Start gives a build its steps. It does not wait.
func (b *Builds) Start(ctx context.Context, build fleet.Build, req fleet.BuildRequest, actor fleet.Actor) error {
	if err := cmp.Or(checkRequest(req), b.db.LoadTemplates(ctx)); err != nil {
		return err
	}
	if _, err := b.baseOf(build.Tenant, req); err != nil {
		return err
	}
	plain, _ := json.Marshal(req) // Strings always marshal.
	sealed, err := b.settings.Sealer.Seal(build.Tenant, plain)
	if err != nil {
		return err
	}
	err = b.db.RecordBuild(ctx, lifecycle.Lease{}, actor, func(rec lifecycle.BuildRecord) error {
		stored, _ := rec.Build(build.ID)
		if stored.State != fleet.BuildWaiting {
			return errs.Errorf(errs.CodeConflict, "build %s has been started already", build.ID)
		}
		stored.State = fleet.BuildRunning
		stored.Changed = rec.Now()
		stored.Request = sealed
		rec.PutBuild(stored)
		return checkNotSuspended(rec, build.Tenant)
	})
	if err == nil {
		b.launch(build.ID)
	}
	return err
}

// StartUnfinished takes up the builds that wait for their turn, or whose replica has died.
func (b *Builds) StartUnfinished(ctx context.Context, started *background.Started) error {
	running, err := b.db.RunningBuilds(ctx)
	for _, id := range running {
		started.Add(b.launch(id))
	}
	return cmp.Or(err, b.db.LoadTemplates(ctx))
}

func (b *Builds) launch(id fleet.BuildID) <-chan error {
	name := "build/" + string(id)
	return b.jobs.Start(name, func(ctx context.Context) error {
		return b.db.IfLeaseFree(ctx, name, func(ctx context.Context, lease lifecycle.Lease) error {
			build, err := b.db.Build(ctx, id)
			if err != nil || build.State != fleet.BuildRunning {
				return err
			}
			return b.inTurn(ctx, build.Tenant, func(ctx context.Context) error { return b.run(ctx, lease, build) })
		})
	})
}

// inTurn returns [fleet.ErrLeaseHeld] while the tenant has no turn free.
func (b *Builds) inTurn(ctx context.Context, tenant fleet.Tenant, run func(context.Context) error) (err error) {
	for turn := range buildsAtOnce {
		name := fmt.Sprintf("builds/%s/%d", tenant, turn)
		err = b.db.IfLeaseFree(ctx, name, func(ctx context.Context, _ lifecycle.Lease) error { return run(ctx) })
		if !errors.Is(err, fleet.ErrLeaseHeld) {
			break
		}
	}
	return err
}
