package ui

import (
	"cmp"
	"context"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

func suspensionRoutes(rt router) {
	rt.livePage(templates.SuspensionsPath, auth.See, func(ctx context.Context, in live.Input) (templ.Component, error) {
		all, err := in.Caller.Suspensions().List(ctx)
		return templates.SuspensionsPage(all), err
	})
	rt.post(templates.SuspensionsPath+"/:suspension/lift", auth.Repair, func(r request) error {
		if err := r.Caller.Suspensions().Lift(r.Ctx(), fleet.SuspensionID(r.Param("suspension")), r.FormValue("reason")); err != nil {
			return err
		}
		return r.done("lift-suspension", cmp.Or(r.FormValue("next"), templates.SuspensionsPath))
	})
	rt.ofSession().post("/suspend", auth.Repair, suspendFromPage)
}

func suspendFromPage(r request) error {
	session, err := r.Session.Get(r.Ctx())
	if err != nil {
		return err
	}
	whom := fleet.Suspect{Tenant: session.Key.Tenant}
	switch reach := templates.Reach(r.FormValue("reach")); {
	case reach == templates.ReachSession:
		whom.Session = session.Key.ID
	case reach == templates.ReachUser && session.User != "":
		whom.User = session.User
	case reach != templates.ReachTenant:
		return errs.Invalid("choose whom to suspend").At("reach")
	}
	if _, err := r.Caller.Suspensions().Add(r.Ctx(), whom, r.FormValue("reason")); err != nil {
		return err
	}
	return r.done("suspend", templates.SessionPath(session.Key))
}
