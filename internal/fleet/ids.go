package fleet

import "github.com/sandboard/sandboard/internal/ident"

type (
	// Deployment names one installation, and so the sandboxes that it owns.
	Deployment string
	// Tenant names a customer of the product that uses Sandboard.
	Tenant string
	// SessionID names a session within its tenant.
	SessionID string
	// CheckpointID names a saved state of a workspace.
	CheckpointID string
	// PlanID names a plan.
	PlanID string
	// CommandID names one run of a command.
	CommandID string
	// Attempt names one call to create a sandbox.
	Attempt string
)

// SessionKey identifies a session.
type SessionKey struct {
	Tenant Tenant
	ID     SessionID
}

// ParseSessionKey checks a tenant and a session id.
func ParseSessionKey(tenant, id string) (SessionKey, error) {
	if err := ident.Check("tenant", tenant); err != nil {
		return SessionKey{}, err
	}
	if err := ident.Check("session id", id); err != nil {
		return SessionKey{}, err
	}
	return SessionKey{Tenant: Tenant(tenant), ID: SessionID(id)}, nil
}

// IsZero reports whether k names no session.
func (k SessionKey) IsZero() bool { return k.ID == "" }

// String is unambiguous, because neither half may hold a slash.
func (k SessionKey) String() string { return string(k.Tenant) + "/" + string(k.ID) }
