package api

import (
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

func suspensionRoutes(a *router) {
	a.tag = "Suspensions"
	answer(a, endpoint{route: "GET /suspensions", right: auth.See, id: "list-suspensions", summary: "List the suspensions in force, newest first"}, listSuspensions)
	answer(a, endpoint{route: "POST /suspensions", right: auth.Repair, id: "suspend", summary: "Freeze a session, a user or a tenant, and refuse its work; repeatable", status: http.StatusCreated}, suspend)
	perform(a, endpoint{route: "DELETE /suspensions/{suspension}", right: auth.Repair, id: "lift-suspension", summary: "Lift a suspension"}, liftSuspension)
}

type newSuspensionJSON struct {
	Tenant  fleet.Tenant    `json:"tenant"`
	User    string          `json:"user,omitempty" doc:"All of this user's sessions, in any letter case, and those still to come."`
	Session fleet.SessionID `json:"session,omitempty" doc:"With neither a user nor a session, it is the whole tenant."`
	Reason  string          `json:"reason"`
}

type suspensionJSON struct {
	ID      fleet.SuspensionID `json:"id"`
	Tenant  fleet.Tenant       `json:"tenant"`
	User    string             `json:"user,omitempty"`
	Session fleet.SessionID    `json:"session,omitempty"`
	Reason  string             `json:"reason"`
	By      string             `json:"by"`
	Since   time.Time          `json:"since"`
}

func suspensionJSONOf(s fleet.Suspension) suspensionJSON {
	return suspensionJSON{ID: s.ID, Tenant: s.Tenant, User: s.User, Session: s.Session, Reason: s.Reason, By: s.By, Since: s.Since.UTC()}
}

func listSuspensions(r *server.Request, in *PageParams) (listJSON[suspensionJSON], error) {
	all, err := r.Caller.Suspensions().List(r.Ctx())
	if err != nil {
		return listJSON[suspensionJSON]{}, err
	}
	return pageOf(all, *in, func(s fleet.Suspension) string { return newestFirst(s.Since, s.ID) }, suspensionJSONOf)
}

func suspend(r *server.Request, in *struct{ Body newSuspensionJSON }) (suspensionJSON, error) {
	whom := fleet.Suspect{Tenant: in.Body.Tenant, User: in.Body.User, Session: in.Body.Session}
	suspension, err := r.Caller.Suspensions().Add(r.Ctx(), whom, in.Body.Reason)
	return suspensionJSONOf(suspension), err
}

func liftSuspension(r *server.Request, in *struct {
	ID     fleet.SuspensionID `path:"suspension"`
	Reason string             `query:"reason" doc:"Why, for the history and the audit."`
}) error {
	return r.Caller.Suspensions().Lift(r.Ctx(), in.ID, in.Reason)
}
