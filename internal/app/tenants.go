package app

import (
	"context"
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// TenantUsage is what the caller's tenants have used.
type TenantUsage struct {
	caller Caller
	// now is read once, so that the figures of one page add up.
	now time.Time
}

// Usage returns the caller's usage.
func (c Caller) Usage() TenantUsage { return TenantUsage{c, c.Now()} }

// Known returns the days that have been counted, up to today.
func (t TenantUsage) Known(ctx context.Context) (fleet.Days, error) {
	c := t.caller
	return with(c, auth.See, func() (fleet.Days, error) { return c.app.db.UsageKnown(ctx, t.now) })
}

// List sums some of the known days for each tenant, or for one. The costliest is first.
func (t TenantUsage) List(ctx context.Context, tenant fleet.Tenant, days fleet.Days) ([]fleet.TenantUsage, error) {
	c := t.caller
	return with(c, auth.See, func() ([]fleet.TenantUsage, error) {
		return c.app.db.TenantUsages(ctx, db.Narrow(c.Scope, tenant), days, t.now)
	})
}

// ByDay yields the usage of one tenant, or with "" of all the caller's tenants, by day, tenant and provider.
func (t TenantUsage) ByDay(
	ctx context.Context,
	tenant fleet.Tenant,
	days fleet.Days,
) (iter.Seq2[fleet.DayUsage, error], error) {
	known, err := t.Known(ctx)
	if err != nil {
		return nil, err
	}
	return t.caller.app.db.Usage(ctx, db.Narrow(t.caller.Scope, tenant), days.Clip(known), t.now), nil
}

// Top ranks a tenant's users and sessions.
func (t TenantUsage) Top(
	ctx context.Context,
	tenant fleet.Tenant,
	days fleet.Days,
) (users, sessions fleet.Ranking, err error) {
	if err := t.caller.Require(auth.See); err != nil || !t.caller.Scope.Has(tenant) {
		return users, sessions, err
	}
	return t.caller.app.db.TopConsumers(ctx, tenant, days, t.now)
}

// Default is where a tenant's new sessions go.
func (t TenantUsage) Default(tenant fleet.Tenant) fleet.ProfileSummary {
	if !t.caller.Can(auth.See) || !t.caller.Scope.Has(tenant) {
		return fleet.ProfileSummary{}
	}
	return t.caller.app.summarize(t.caller.app.engine.DefaultProfile(tenant))
}

// NotFound returns the same error for a tenant outside the caller's scope as for one that does not exist.
// Only the first is audited as a refusal.
func (t TenantUsage) NotFound(tenant fleet.Tenant) error {
	err := errs.Errorf(errs.CodeNotFound, "no such tenant").WithRemedy("A tenant appears with its first session.")
	if !t.caller.Scope.Has(tenant) {
		return outOfScope{err}
	}
	return err
}
