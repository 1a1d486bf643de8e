package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// ProfileName names a configured profile.
type ProfileName string

// BaseProfile stands for a tenant's default. A profile of this name is everyone's, unless policy names another.
const BaseProfile ProfileName = "base"

// InterpreterProfile is what E2B's code interpreter asks for. It is a tenant's default, unless a profile has this name.
const InterpreterProfile ProfileName = "code-interpreter-v1"

// DefaultSetupTimeout bounds a setup command, unless its profile says otherwise.
const DefaultSetupTimeout = 15 * time.Minute

// Profile is what a session's sandboxes are made of.
type Profile struct {
	Name     ProfileName
	Provider sandbox.ProviderName
	sandbox.Shape
	Env map[string]string
	// Dir is where a template's commands start. Empty means the usual place.
	Dir      workspace.Path
	Outbound outbound.Rules
	// Setup is a command line that must succeed once in each new sandbox, before any other work.
	Setup        string
	SetupTimeout time.Duration
	// Start is a command line that is kept running. Ready is one that succeeds once that can be used.
	Start        string
	Ready        string
	ReadyTimeout time.Duration
	// Variables are those of the server's environment whose values were written into these command lines.
	Variables map[string]string
	// Warm is how many sandboxes are kept set up, for sessions that do not exist yet.
	Warm int
	// CostPerHour, if set, replaces its provider's.
	CostPerHour *float64
	Tenants     TenantLimit
}

// Setup is how far the session's present sandbox has been made ready.
type Setup struct {
	// Command is the run of the profile's setup that is under way.
	Command    CommandID `json:"command,omitzero"`
	Done       bool      `json:"done,omitzero"`
	HomeLinked bool      `json:"home_linked,omitzero"`
	Service    Service   `json:"service,omitzero"`
}

// Sealed is encrypted text.
type Sealed string

// Sealer encrypts what the database and the checkpoint store must not reveal.
type Sealer interface {
	Seal(tenant Tenant, plain []byte) (Sealed, error)
	Open(tenant Tenant, sealed Sealed) ([]byte, error)
	// Reseal returns the same under the present key. What is under that already is returned as it is.
	Reseal(tenant Tenant, sealed Sealed) (Sealed, error)
	// Salts returns the secret from which other keys are made, and then any that is still accepted.
	Salts() ([][]byte, error)
}

// Resealed counts sessions and templates.
type Resealed struct {
	// Moved were under the second key, and Unreadable are under one that the server lacks.
	Moved, Unreadable int
}

// ProfileSummary is a profile without its environment and its setup, which may hold secrets.
type ProfileSummary struct {
	Name     ProfileName
	Provider sandbox.ProviderName
	// Shape has the provider's own settings filled in.
	sandbox.Shape
	HasSetup   bool
	HasService bool
	Warm       int
	// Allow is that of its outbound rules.
	Allow       outbound.List
	CostPerHour *float64
	Tenants     TenantLimit
}

// ProfileStatus is a profile with its sandboxes as they are now.
type ProfileStatus struct {
	ProfileSummary
	WarmReady int
	// WarmCost is what those cost an hour.
	WarmCost float64
	Failure  PoolFailure
	Outdated int
}
