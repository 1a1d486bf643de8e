package settings

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Pool is a profile that keeps warm sandboxes.
type Pool struct {
	fleet.Profile
	On     *Provider
	Recipe fleet.Recipe
}

// Pools returns every pool that is configured.
func (v *Version) Pools() (pools []Pool) {
	for _, profile := range v.AllProfiles() {
		if pool, found := v.PoolOf(profile); found {
			pools = append(pools, pool)
		}
	}
	return pools
}

// PoolOf reports false for a profile that has none.
func (v *Version) PoolOf(profile fleet.Profile) (Pool, bool) {
	prov := v.Provider(profile.Provider)
	if profile.Warm == 0 || prov == nil || prov.Assigner == nil {
		return Pool{}, false
	}
	// Credentials are left out. A sandbox never holds one, so rotating it outdates nothing.
	text, _ := json.Marshal(struct { //nolint:errchkjson // The configuration admits only finite numbers.
		Provider    sandbox.ProviderName
		Fingerprint string
		Made        fleet.Made
		Env         map[string]string
		Setup       string
		Allow       []string
	}{prov.Name, prov.Fingerprint, prov.Make(profile.Shape), profile.Env, profile.Setup, profile.Outbound.Allow.Texts()})
	recipe := fleet.Recipe(fmt.Sprintf("%.16x", sha256.Sum256(text)))
	return Pool{Profile: profile, On: prov, Recipe: recipe}, true
}
