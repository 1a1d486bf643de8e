package plans

import (
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// previewRenewal saves a draft that gives each outdated sandbox's session a new one, in the same place.
func (p *Plans) previewRenewal(
	ctx context.Context,
	scope fleet.Scope,
	opts fleet.MoveOptions,
	sel fleet.Selection,
	actor fleet.Actor,
) (fleet.Plan, error) {
	profile, found := p.settings.Profiles().Named(opts.To.Profile)
	switch {
	case opts.To.Provider != "" || opts.FromCheckpoints:
		return fleet.Plan{}, errs.Invalid("outdated renews sandboxes where they are").WithRemedy("Leave out to and from_checkpoints.")
	case opts.To.Profile != "" && (!found || !profile.Tenants.VisibleTo(scope)):
		return fleet.Plan{}, errs.Invalid("profile %.100q is not configured", opts.To.Profile)
	}
	return p.preview(ctx, scope, fleet.ActionMove, sel, actor, func(d *draft, picked *selector) error {
		m, err := p.newMovePreview(ctx, d, opts)
		if err != nil {
			return err
		}
		if err := m.addOutdated(ctx, picked); err != nil {
			return err
		}
		if found {
			d.Summary += ", profile " + string(profile.Name)
			for _, tenant := range profile.Tenants.Within(scope) {
				d.involve(tenant)
			}
		}
		m.addWarnings()
		return nil
	})
}

func (m *movePreview) addOutdated(ctx context.Context, picked *selector) error {
	in := m.plans.settings.Load()
	for row, err := range picked.rows(ctx, m.plans.db) {
		if err != nil {
			return err
		}
		if row.Class != fleet.ClassBound {
			continue
		}
		session, err := m.plans.db.Get(ctx, row.Session)
		switch wanted := m.Move.To.Profile; {
		case err != nil:
			return err
		case wanted != "" && session.Profile != wanted:
		case in.IsOutdated(session.Placement(), session.Shape):
			err = m.addSession(ctx, m.plans.itemFor(row, session), session, renewalOf(session))
		case picked.names(row):
			m.add(m.plans.itemFor(row, session), leaveOut("Its sandbox is up to date."))
		}
		if err != nil {
			return err
		}
		if len(m.items) > fleet.MaxPlanItems {
			return planTooLarge()
		}
	}
	return nil
}

func renewalOf(session fleet.Session) fleet.Route {
	here := session.Placement()
	return fleet.Route{From: here, To: here, Renews: session.Sandbox, Was: session.Shape.Shape}
}

// whyRenewed begins the reason of a renewal's item.
func (m *movePreview) whyRenewed(session fleet.Session, route fleet.Route) string {
	next, _ := m.plans.settings.Load().ShapeAt(route.To)
	when := "Once it is idle, its"
	if session.SandboxState.Asleep() || m.Move.StopCommands {
		when = "Its"
	}
	return when + " files are copied to a new sandbox: " + phrase.ShapeChange(route.Was, route.Shape.Over(next)) + "."
}

// addRenewalBack gives a session a sandbox like the one that it had. The one after that is as its profile says.
func (m *movePreview) addRenewalBack(ctx context.Context, item fleet.PlanItem, session fleet.Session, renewed fleet.Route) error {
	back := renewalOf(session)
	back.Shape = renewed.Was
	switch {
	case !session.IsBound():
		m.add(item, leaveOut("It has no sandbox now. Its next one is as its profile says."))
	case !(fleet.Made{Shape: renewed.Was}).IsKnown():
		m.add(item, leaveOut("The image that it had was not recorded."))
	default:
		return m.addSession(ctx, item, session, back)
	}
	return nil
}
