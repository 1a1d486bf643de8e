package e2bapi

import (
	"net/http"
	"regexp"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
)

// refusals name the parts of the protocol that are not served, by their paths.
var refusals = []struct {
	path         *regexp.Regexp
	what, remedy string
}{
	{regexp.MustCompile(`^(/v\d)?/templates`), "this call about templates", "Use Template.build, its tags and its status."},
	{regexp.MustCompile(`^/volume`), "volumes", "Keep the files in /home/user, and name the session with sandboard.session."},
	{regexp.MustCompile(`^/secrets`), "secrets", "Pass them in envs, which are stored encrypted."},
	{regexp.MustCompile(`^(/v\d)?/sandboxes/[^/]+/logs`), "sandbox logs", "The session's page has its commands and their output."},
}

var methods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

// refusedRoutes answers every other address. A 404 would be taken for a sandbox that is gone.
func (a *api) refusedRoutes() {
	for _, method := range methods {
		a.control(method+" /*", refuseRoute)
	}
}

func refuseRoute(r *server.Request, _ app.E2B) error {
	path := r.Request().URL.Path
	for _, refusal := range refusals {
		if refusal.path.MatchString(path) {
			return errs.Errorf(errs.CodeUnsupported, "Sandboard does not support %s", refusal.what).WithRemedy(refusal.remedy)
		}
	}
	return errs.Errorf(errs.CodeUnsupported, "Sandboard does not support %s %.200s", r.Request().Method, path)
}

// refuseField is for a setting that would otherwise be ignored.
func refuseField(name, why string) error {
	return errs.Invalid("Sandboard does not support %s: %s", name, why)
}
