package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// ProviderInfo is what pages need to know about a configured provider.
type ProviderInfo struct {
	Name sandbox.ProviderName
	sandbox.Capabilities
	Default     bool
	CanList     bool
	CanPause    bool
	CostPerHour float64
	Watch       *sandbox.Watch
	Tenants     TenantLimit
}

// Health is how a provider's latest scan, calls and check went.
type Health struct {
	Provider sandbox.ProviderName
	// Checked is the latest attempt, and Scanned the latest that succeeded.
	Checked time.Time
	Scanned time.Time
	Latency time.Duration
	// Down means that the latest attempt failed: the provider's counts are
	// unknown, not zero.
	Down       bool
	Incomplete bool
	// LastError outlives the outage that it describes.
	LastError   string
	LastErrorAt time.Time
	// Failures has an item for each kind of call whose latest try failed.
	Failures []Failure
}

// Healthy reports whether all that was tried has worked.
func (h Health) Healthy() bool {
	return !h.Checked.IsZero() && !h.Down && !h.Incomplete && len(h.Failures) == 0
}

// Call is a kind of call to a provider.
type Call string

// The kinds of call.
const (
	CallCreate    Call = "create"
	CallResume    Call = "resume"
	CallWorkspace Call = "workspace"
	CallCheck     Call = "check"
)

// Noun names the calls in a sentence.
func (c Call) Noun() string {
	return map[Call]string{
		CallCreate:    "creating a sandbox",
		CallResume:    "resuming a sandbox",
		CallWorkspace: "reaching files and commands",
		CallCheck:     "the latest check",
	}[c]
}

// Failure is the latest failed call of a kind.
type Failure struct {
	Call    Call       `json:"call"`
	At      time.Time  `json:"at"`
	Sandbox sandbox.ID `json:"sandbox,omitzero"`
	// Announced means that it has an event, so its end gets one too.
	Announced bool `json:"announced,omitzero"`
}

// CheckStep is one step of a provider's self-test.
type CheckStep struct {
	Name string
	Took time.Duration
	// Result is done, failed or skipped.
	Result Result
	Cause  string
	Remedy string
}
