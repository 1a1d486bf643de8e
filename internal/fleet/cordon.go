package fleet

import (
	"cmp"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Cordon keeps new sandboxes off a provider.
type Cordon struct {
	Since  time.Time `json:"since"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitzero"`
	// To takes the sessions that need a new sandbox. Without it they are refused.
	To sandbox.ProviderName `json:"to,omitzero"`
	// DeadEnd means that To has left the configuration, or is not for all of this provider's tenants.
	// It is worked out when cordons are listed.
	DeadEnd bool `json:"-"`
}

// Cordons are by provider.
type Cordons map[sandbox.ProviderName]Cordon

// Follow returns the provider at which the cordons lead from name. They form no circle, since none
// may be pointed at a provider that has one.
func (all Cordons) Follow(name sandbox.ProviderName) sandbox.ProviderName {
	for range all {
		name = cmp.Or(all[name].To, name)
	}
	return name
}
