package fleet

import (
	"slices"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Settings are the part of the engine's configuration that a reload may replace.
type Settings struct {
	Providers []sandbox.NamedProvider
	// DefaultProvider takes new sessions. Empty means the first.
	DefaultProvider sandbox.ProviderName
	Profiles        []Profile
	Policy          Policy
}

// TenantLimit keeps a provider or a profile for some tenants. An empty one admits all.
type TenantLimit []Tenant

// LimitTo makes a limit from names that have been checked.
func LimitTo(names []string) (limit TenantLimit) {
	for _, name := range names {
		limit = append(limit, Tenant(name))
	}
	return limit
}

// Admits reports whether a tenant may use what is limited.
func (l TenantLimit) Admits(tenant Tenant) bool { return len(l) == 0 || slices.Contains(l, tenant) }

// Covers reports whether the limit admits every tenant that other does.
func (l TenantLimit) Covers(other TenantLimit) bool {
	if len(other) == 0 {
		return len(l) == 0
	}
	return !slices.ContainsFunc(other, func(tenant Tenant) bool { return !l.Admits(tenant) })
}

// VisibleTo reports whether any tenant of a scope may use what is limited.
func (l TenantLimit) VisibleTo(scope Scope) bool {
	return len(l) == 0 || slices.ContainsFunc(l, scope.Has)
}

// Within leaves out the names that a scope does not cover.
func (l TenantLimit) Within(scope Scope) TenantLimit {
	return slices.DeleteFunc(slices.Clone(l), func(tenant Tenant) bool { return !scope.Has(tenant) })
}

// Occupant is a tenant that has sandboxes on a provider, or on their way there.
type Occupant struct {
	Provider  sandbox.ProviderName
	Tenant    Tenant
	Sandboxes int
}
