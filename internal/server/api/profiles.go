package api

import (
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

type profileJSON struct {
	Name      fleet.ProfileName    `json:"name" doc:"That of a template is tenant/name:tag."`
	Provider  sandbox.ProviderName `json:"provider"`
	Image     string               `json:"image" doc:"That of its new sandboxes. It is empty where the provider has no images."`
	Warm      int                  `json:"warm" doc:"The size of its pool."`
	WarmReady int                  `json:"warm_ready" doc:"The sandboxes that wait in its pool now."`
	WarmCost  float64              `json:"warm_cost_per_hour"`
	WarmError string               `json:"warm_error,omitempty" doc:"Why its pool cannot be filled."`
	Outdated  int                  `json:"outdated" doc:"Your tenants' sandboxes whose image or sizes are no longer the profile's."`
}

func listProfiles(r *server.Request, in *PageParams) (listJSON[profileJSON], error) {
	all, _, err := r.Caller.Fleet().ProfileStatuses(r.Ctx())
	if err != nil {
		return listJSON[profileJSON]{}, err
	}
	return pageOf(all, *in, func(p fleet.ProfileStatus) string { return string(p.Name) }, profileJSONOf)
}

func profileJSONOf(p fleet.ProfileStatus) profileJSON {
	return profileJSON{
		Name:      p.Name,
		Provider:  p.Provider,
		Image:     p.Image,
		Warm:      p.Warm,
		WarmReady: p.WarmReady,
		WarmCost:  p.WarmCost,
		WarmError: p.Failure.Message,
		Outdated:  p.Outdated,
	}
}
