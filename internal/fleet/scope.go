package fleet

import (
	"slices"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Scope is the tenants that a caller may see. The zero Scope sees nothing.
type Scope struct {
	All     bool
	Tenants []Tenant
	// NoForeign narrows All: it hides the foreign sandboxes that have no tenant.
	NoForeign bool
}

// AllTenants also sees what belongs to no tenant, such as foreign sandboxes.
func AllTenants() Scope { return Scope{All: true} }

// OneTenant sees only that tenant.
func OneTenant(tenant Tenant) Scope { return Scope{Tenants: []Tenant{tenant}} }

// Single returns the scope's tenant, if it has exactly one.
func (s Scope) Single() (Tenant, bool) {
	if s.All || len(s.Tenants) != 1 {
		return "", false
	}
	return s.Tenants[0], true
}

// Has reports whether the scope covers a tenant.
func (s Scope) Has(tenant Tenant) bool { return s.All || slices.Contains(s.Tenants, tenant) }

// HasEvent reports whether the scope covers an event.
func (s Scope) HasEvent(event Event) bool {
	foreign := event.Session.Tenant == "" && !event.Sandbox.IsZero()
	return s.Has(event.Session.Tenant) && (!foreign || !s.NoForeign)
}

// HasPlan reports whether the scope covers all that a plan touches.
func (s Scope) HasPlan(plan Plan) bool {
	if s.All {
		return true
	}
	outside := func(tenant Tenant) bool { return !s.Has(tenant) }
	return len(plan.Tenants) > 0 && !slices.ContainsFunc(plan.Tenants, outside)
}

// SessionFilter narrows a list of sessions. Zero fields match everything.
type SessionFilter struct {
	// Text is part of a user, session id, sandbox id, title or label, in any case.
	Text     string
	Tenant   Tenant
	Provider sandbox.ProviderName
	State    SessionState
	// Failed keeps those whose last turn failed.
	Failed bool
}

// SandboxFilter narrows a list of sandboxes. Zero fields match everything but
// the sandboxes that are gone.
type SandboxFilter struct {
	Tenant   Tenant
	Provider sandbox.ProviderName
	Class    Class
	ID       sandbox.ID
}
