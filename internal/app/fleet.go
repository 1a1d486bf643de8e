package app

import (
	"context"
	"maps"
	"slices"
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
	query.Text = c.app.withoutPortKey(query.Text)
	return with(c, auth.ListSessions, func() (db.Page[fleet.Session], error) {
		return c.app.db.Sessions(ctx, c.Scope, query)
	})
}

// CountSessions counts a search's matches. With more, n is a lower bound.
func (f Fleet) CountSessions(ctx context.Context, filter fleet.SessionFilter) (n int, more bool, err error) {
	if err := f.caller.Require(auth.ListSessions); err != nil {
		return 0, false, err
	}
	filter.Text = f.caller.app.withoutPortKey(filter.Text)
	return f.caller.app.db.CountSessions(ctx, f.caller.Scope, filter)
}

// Sandboxes lists what the providers held at the latest scan.
func (f Fleet) Sandboxes(ctx context.Context, query db.SandboxQuery) (db.Page[fleet.Sandbox], error) {
	c := f.caller
	return with(c, auth.See, func() (db.Page[fleet.Sandbox], error) { return c.app.db.Sandboxes(ctx, c.Scope, query) })
}

// Counts counts one tenant's sessions and sandboxes, or with "" those of all the caller's tenants.
func (f Fleet) Counts(ctx context.Context, tenant fleet.Tenant) (db.Counts, error) {
	c := f.caller
	return with(c, auth.See, func() (db.Counts, error) { return c.app.db.Counts(ctx, db.Narrow(c.Scope, tenant)) })
}

// InTransit counts the duplicates that a restore or a move is filling, or that are on their way out.
func (f Fleet) InTransit(ctx context.Context) (n int, _ error) {
	if err := f.caller.Require(auth.See); err != nil {
		return 0, err
	}
	for row, err := range f.caller.app.db.UnfinishedSandboxes(ctx) {
		if err != nil {
			return 0, err
		}
		inTransit := row.Class == fleet.ClassDuplicate && row.Problem.Message == ""
		if inTransit && f.caller.Scope.Has(row.Session.Tenant) {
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
		maps.DeleteFunc(policy.Tenants, func(tenant fleet.Tenant, _ fleet.Rules) bool {
			return !f.caller.Scope.Has(tenant)
		})
	}
	return policy
}

// IsKept reports whether a checkpoint can still be read.
func (f Fleet) IsKept(ctx context.Context, key fleet.SessionKey, id fleet.CheckpointID) (bool, error) {
	return with(f.caller, auth.See, func() (bool, error) {
		kept, err := f.caller.app.db.KeptAmong(ctx, key, []fleet.CheckpointID{id})
		return len(kept) > 0 && f.caller.Scope.Has(key.Tenant), err
	})
}

// Next says what will happen to a session if nobody uses it.
func (f Fleet) Next(session fleet.Session) fleet.Next {
	return f.caller.app.engine.Policy.Next(session)
}

// Costs estimates what the caller's running sandboxes cost an hour, on each provider.
func (f Fleet) Costs(ctx context.Context) (map[sandbox.ProviderName]fleet.Amounts, error) {
	c := f.caller
	return with(c, auth.See, func() (map[sandbox.ProviderName]fleet.Amounts, error) {
		return c.app.db.HourlyCosts(ctx, c.Scope)
	})
}

// Priced reports whether anything that the caller may use has a price.
func (f Fleet) Priced() bool {
	return slices.ContainsFunc(f.Providers(), func(p fleet.ProviderInfo) bool { return p.CostPerHour > 0 }) ||
		slices.ContainsFunc(f.Profiles(), func(p fleet.ProfileSummary) bool { return p.CostPerHour != nil })
}

// Providers describes the providers that any of the caller's tenants may use, in their order.
func (f Fleet) Providers() (visible []fleet.ProviderInfo) {
	for _, info := range f.caller.app.engine.Providers() {
		if info.Tenants.VisibleTo(f.caller.Scope) {
			info.Tenants = info.Tenants.Within(f.caller.Scope)
			visible = append(visible, info)
		}
	}
	return visible
}

// Provider describes a provider. Only the name is set if it is no longer configured, or is not for the caller.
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
	return with(f.caller, auth.See, func() ([]fleet.Health, error) {
		return f.ownHealths(ctx, f.caller.app.engine.Scans.Healths)
	})
}

// Scan scans every provider now, and waits.
func (f Fleet) Scan(ctx context.Context) ([]fleet.Health, error) {
	return with(f.caller, auth.Repair, func() ([]fleet.Health, error) {
		return f.ownHealths(ctx, f.caller.app.engine.Scans.Run)
	})
}

// ownHealths shows a caller with only some tenants the providers that they may use, or still have
// sandboxes on. It blanks the last errors, because one may name another tenant's sandbox.
func (f Fleet) ownHealths(
	ctx context.Context,
	read func(context.Context) ([]fleet.Health, error),
) (own []fleet.Health, _ error) {
	healths, err := read(ctx)
	if err != nil || f.caller.Scope.All {
		return healths, err
	}
	counts, err := f.caller.app.db.Counts(ctx, f.caller.Scope)
	for _, health := range healths {
		mayUse := f.Provider(health.Provider).Type != ""
		onProvider := func(c db.SandboxCount) bool { return c.Provider == health.Provider }
		if mayUse || counts.SandboxesWhere(onProvider) > 0 {
			health.LastError = ""
			own = append(own, health)
		}
	}
	return own, err
}

// Check takes one new sandbox of a provider through its whole life.
func (f Fleet) Check(ctx context.Context, name sandbox.ProviderName) ([]fleet.CheckStep, error) {
	c := f.caller
	return with(c, auth.Manage, func() ([]fleet.CheckStep, error) {
		return c.app.engine.Checks.Run(ctx, name, c.Actor())
	})
}
