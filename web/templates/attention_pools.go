package templates

import "fmt"

func (v OverviewView) poolConcerns() (all []concern) {
	for _, profile := range v.Pools {
		if failure := profile.Failure; failure.Message != "" {
			all = append(all, concern{
				id:    fmt.Sprintf("pool-%x", profile.Name),
				tone:  Bad,
				path:  "/providers#profiles-title",
				title: "The warm pool of " + string(profile.Name) + " cannot be filled",
				why:   capital(failure.Message) + ". That began " + Exact(failure.Since) + ". New sessions make their own sandboxes, and may fail in the same way.",
			})
		}
	}
	return all
}
