package lifecycle

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

type (
	// Deployment names one installation, and so the sandboxes that it owns.
	Deployment string
	// Tenant names a customer of the product that uses Sandboard.
	Tenant string
	// SessionID names a session within its tenant.
	SessionID string
	// ProviderName names a configured provider.
	ProviderName string
	// SandboxID is a provider's own name for a sandbox.
	SandboxID string
	// ArchiveID names a saved copy of a workspace.
	ArchiveID string
	// PlanID names a plan.
	PlanID string
	// CommandID names one run of a command.
	CommandID string
	// Attempt names one call to create a sandbox.
	Attempt string
)

// MaxIDLength bounds tenant, session, deployment and provider names.
const MaxIDLength = 128

// SessionKey identifies a session.
type SessionKey struct {
	Tenant Tenant
	ID     SessionID
}

// ParseSessionKey checks a tenant and a session id.
func ParseSessionKey(tenant, id string) (SessionKey, error) {
	if err := CheckID("tenant", tenant); err != nil {
		return SessionKey{}, err
	}
	if err := CheckID("session id", id); err != nil {
		return SessionKey{}, err
	}
	return SessionKey{Tenant(tenant), SessionID(id)}, nil
}

// IsZero reports whether k names no session.
func (k SessionKey) IsZero() bool { return k.ID == "" }

// String is unambiguous, because neither half may hold a slash.
func (k SessionKey) String() string { return string(k.Tenant) + "/" + string(k.ID) }

// SandboxRef identifies a sandbox across providers.
type SandboxRef struct {
	Provider ProviderName
	ID       SandboxID
}

// IsZero reports whether r names no sandbox.
func (r SandboxRef) IsZero() bool { return r.ID == "" }

func (r SandboxRef) String() string { return string(r.Provider) + "/" + string(r.ID) }

// CheckID refuses a name that is not a valid id, naming the field.
func CheckID(field, id string) error {
	switch {
	case id == "" || len(id) > MaxIDLength:
		return Invalid("%s must be 1 to %d characters long, not %d", field, MaxIDLength, len(id))
	case strings.ContainsFunc(id, forbiddenInID):
		return Invalid("%s %q may hold only letters, digits and . _ : @ + = -", field, id)
	case strings.Trim(id, ".") == "":
		return Invalid("%s may not be only dots", field)
	}
	return nil
}

func forbiddenInID(r rune) bool {
	alnum := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
	return !alnum && !strings.ContainsRune("._:@+=-", r)
}

// NewID returns a random id that is safe in a URL and as a file name on any disk.
func NewID[T ~string](prefix string) T {
	var b [8]byte
	_, _ = rand.Read(b[:]) // Documented never to fail.
	return T(prefix + hex.EncodeToString(b[:]))
}
