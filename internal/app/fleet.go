package app

import (
	"context"
	"maps"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Fleet is the sessions, sandboxes and providers that a caller may see.
type Fleet struct{ caller Caller }

// Fleet returns the caller's lists and counts.
func (c Caller) Fleet() Fleet { return Fleet{c} }

// Sessions searches sessions.
func (f Fleet) Sessions(ctx context.Context, query db.SessionQuery) (db.Page[fleet.Session], error) {
	c := f.caller
	return with(c, auth.ListSessions, func() (db.Page[fleet.Session], error) { return c.app.db.Sessions(ctx, c.Scope, query) })
}

// CountSessions counts a search's matches. With more, n is a lower bound.
func (f Fleet) CountSessions(ctx context.Context, filter fleet.SessionFilter) (n int, more bool, err error) {
	if err := f.caller.Require(auth.ListSessions); err != nil {
		return 0, false, err
	}
	return f.caller.app.db.CountSessions(ctx, f.caller.Scope, filter)
}

// Sandboxes lists what the providers held at the latest scan.
func (f Fleet) Sandboxes(ctx context.Context, query db.SandboxQuery) (db.Page[fleet.Sandbox], error) {
	c := f.caller
	return with(c, auth.See, func() (db.Page[fleet.Sandbox], error) { return c.app.db.Sandboxes(ctx, c.Scope, query) })
}

// Counts counts one tenant's sessions and sandboxes, or with "" those of all the caller's.
func (f Fleet) Counts(ctx context.Context, tenant fleet.Tenant) (db.Counts, error) {
	c := f.caller
	return with(c, auth.See, func() (db.Counts, error) { return c.app.db.Counts(ctx, db.Narrow(c.Scope, tenant)) })
}

// InTransit counts the duplicates that a restore or a move is filling, or that are on their way out.
func (f Fleet) InTransit(ctx context.Context) (n int, _ error) {
	for row, err := range f.caller.app.db.UnfinishedSandboxes(ctx) {
		if err != nil {
			return 0, err
		}
		if row.Class == fleet.ClassDuplicate && row.Problem.Message == "" && f.caller.Scope.Has(row.Session.Tenant) {
			n++
		}
	}
	return n, nil
}

// History returns the fleet's totals over time, oldest first.
func (f Fleet) History(ctx context.Context, since time.Time) ([]fleet.Totals, error) {
	c := f.caller
	return with(c, auth.See, func() ([]fleet.Totals, error) { return c.app.db.Samples(ctx, c.Scope, since) })
}

// Tenants lists the tenants that have or had a session.
func (f Fleet) Tenants(ctx context.Context, paging db.Paging) (db.Page[fleet.Tenant], error) {
	c := f.caller
	return with(c, auth.See, func() (db.Page[fleet.Tenant], error) { return c.app.db.Tenants(ctx, c.Scope, paging) })
}

// Policy returns the rules in force, without those of other tenants.
func (f Fleet) Policy() fleet.Policy {
	policy := f.caller.app.engine.Policy.InForce()
	if !f.caller.Scope.All {
		policy.Tenants = maps.Clone(policy.Tenants)
		maps.DeleteFunc(policy.Tenants, func(tenant fleet.Tenant, _ fleet.Rules) bool { return !f.caller.Scope.Has(tenant) })
	}
	return policy
}

// Next says what will happen to a session if nobody uses it.
func (f Fleet) Next(session fleet.Session) fleet.Next {
	return f.caller.app.engine.Policy.Next(session)
}

// CostPerHour estimates what the counted sandboxes cost.
func (f Fleet) CostPerHour(count db.SandboxCount) float64 {
	return float64(count.N) * f.caller.app.engine.CostPerHour(count.Provider, count.State)
}

// Providers describes the configured providers, in their order.
func (f Fleet) Providers() []fleet.ProviderInfo { return f.caller.app.engine.Providers() }

// Provider has only the name of one that is no longer configured.
func (f Fleet) Provider(name sandbox.ProviderName) fleet.ProviderInfo {
	for _, info := range f.Providers() {
		if info.Name == name {
			return info
		}
	}
	return fleet.ProviderInfo{Name: name}
}

// Healths returns each provider's health.
func (f Fleet) Healths(ctx context.Context) ([]fleet.Health, error) {
	return with(f.caller, auth.See, func() ([]fleet.Health, error) { return f.redact(f.caller.app.engine.Scans.Healths(ctx)) })
}

// Scan scans every provider now, and waits.
func (f Fleet) Scan(ctx context.Context) ([]fleet.Health, error) {
	return with(f.caller, auth.Repair, func() ([]fleet.Health, error) { return f.redact(f.caller.app.engine.Scans.Run(ctx)) })
}

// redact drops errors from those with only some tenants, because one may name another's sandbox.
func (f Fleet) redact(healths []fleet.Health, err error) ([]fleet.Health, error) {
	if !f.caller.Scope.All {
		for i := range healths {
			healths[i].LastError = ""
		}
	}
	return healths, err
}

// Check takes one new sandbox of a provider through its whole life.
func (f Fleet) Check(ctx context.Context, name sandbox.ProviderName) ([]fleet.CheckStep, error) {
	c := f.caller
	return with(c, auth.Manage, func() ([]fleet.CheckStep, error) { return c.app.engine.Scans.Check(ctx, name, c.Actor()) })
}
