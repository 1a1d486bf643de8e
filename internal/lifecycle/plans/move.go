package plans

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const doesNotTravel = "Only /workspace travels, without the folders that archives.exclude names. " +
	"Running processes, and whatever was installed or written elsewhere, stay behind. A profile's setup and service run again."

// movePreview decides what a move would do to each session.
type movePreview struct {
	plans *Plans
	*draft
	// silent holds the providers that do not answer, and routes those that the plan takes.
	silent map[sandbox.ProviderName]bool
	routes map[fleet.Route]bool
	// namesOthers means that the destination is not for the tenant of some item.
	namesOthers bool
}

// PreviewMove scans, and saves a draft that moves the selected sessions. It changes no sandbox.
func (p *Plans) PreviewMove(
	ctx context.Context,
	scope fleet.Scope,
	opts fleet.MoveOptions,
	sel fleet.Selection,
	actor fleet.Actor,
) (_ fleet.Plan, err error) {
	if opts.Outdated {
		return p.previewRenewal(ctx, scope, opts, sel, actor)
	}
	if opts.To, err = p.checkDestination(ctx, scope, opts.To); err != nil {
		return fleet.Plan{}, err
	}
	return p.preview(ctx, scope, fleet.ActionMove, sel, actor, func(d *draft, picked *selector) error {
		m, err := p.newMovePreview(ctx, d, opts)
		if err != nil {
			return err
		}
		if err := m.addBound(ctx, picked); err != nil {
			return err
		}
		if err := m.addUnbound(ctx, picked); err != nil {
			return err
		}
		m.addWarnings()
		if m.namesOthers {
			profile, _ := p.settings.Profiles().Named(opts.To.Profile)
			// This keeps the plan from those who may not know of its destination.
			allowed := slices.Concat(profile.Tenants, p.settings.Load().LimitOf(opts.To.Provider))
			for _, tenant := range allowed.Within(scope) {
				d.involve(tenant)
			}
		}
		return nil
	})
}

// CheckDestination refuses a place that [Plans.PreviewMove] would refuse.
func (p *Plans) CheckDestination(ctx context.Context, scope fleet.Scope, to fleet.Placement) error {
	_, err := p.checkDestination(ctx, scope, to)
	return err
}

// checkDestination refuses a place that cannot take sessions, and fills in the provider of a profile.
func (p *Plans) checkDestination(ctx context.Context, scope fleet.Scope, to fleet.Placement) (fleet.Placement, error) {
	profile, found := p.settings.Profiles().Named(to.Profile)
	to.Provider = cmp.Or(to.Provider, profile.Provider)
	switch prov := p.settings.Configured(to.Provider); {
	case to.Profile != "" && (!found || !profile.Tenants.VisibleTo(scope)):
		return to, errs.Invalid("profile %.100q is not configured", to.Profile)
	case to.Provider == "":
		return to, errs.Invalid("a move needs to, the provider that takes the sessions, or a profile")
	case prov == nil || !prov.Limit.VisibleTo(scope):
		return to, errs.Invalid("provider %.100q is not configured", to.Provider)
	case found && profile.Provider != to.Provider:
		return to, errs.Invalid("profile %q is for provider %q, not %q", to.Profile, profile.Provider, to.Provider).
			WithRemedy("Leave to out.")
	}
	in, err := p.db.Installation(ctx)
	if _, closed := in.Cordons[to.Provider]; closed {
		return to, lifecycle.ErrCordoned(errs.CodeConflict, to.Provider)
	}
	return to, err
}

func (p *Plans) newMovePreview(ctx context.Context, d *draft, opts fleet.MoveOptions) (*movePreview, error) {
	d.Move = opts
	m := &movePreview{plans: p, draft: d, silent: map[sandbox.ProviderName]bool{}, routes: map[fleet.Route]bool{}}
	healths, err := p.scans.Healths(ctx)
	for _, health := range healths {
		m.silent[health.Provider] = health.Down
	}
	return m, err
}

func (m *movePreview) routeOf(session fleet.Session) fleet.Route {
	return fleet.Route{
		From: session.Placement(),
		To:   fleet.Placement{Provider: m.Move.To.Provider, Profile: cmp.Or(m.Move.To.Profile, session.Profile)},
	}
}

// addBound adds the sessions that have a sandbox. It lists the sandboxes that stay too, so a drain shows what is left.
func (m *movePreview) addBound(ctx context.Context, picked *selector) error {
	for row, err := range picked.rows(ctx, m.plans.db) {
		if err != nil {
			return err
		}
		session, err := m.plans.db.SessionIfAny(ctx, row.Session)
		switch {
		case err != nil:
			return err
		case row.Class == fleet.ClassBound:
			if route := m.routeOf(session); route.From != route.To || picked.names(row) {
				err = m.addSession(ctx, m.plans.itemFor(row, session), session, route)
			}
		case row.Class != fleet.ClassForeign && row.Ref.Provider != m.Move.To.Provider && !row.Unfinished():
			decided := leaveOut("%s Only a session's own sandbox is moved: recover or reclaim this one.", row.Why())
			m.add(m.plans.itemFor(row, session), decided)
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

// addUnbound takes the sessions that have no sandbox now, but would get their next one in the old place.
func (m *movePreview) addUnbound(ctx context.Context, picked *selector) error {
	if picked.SandboxIDs != nil || picked.Class != "" {
		return nil
	}
	unbound := []fleet.SessionState{fleet.SessionStarting, fleet.SessionLost, fleet.SessionReleased, fleet.SessionNew}
	for session, err := range picked.sessionsIn(ctx, m.plans.db, unbound...) {
		if err != nil {
			return err
		}
		if len(m.items) == fleet.MaxPlanItems {
			m.warn("More sessions without a sandbox match than a plan holds. Preview it again once this one is done.")
			return nil
		}
		if route := m.routeOf(session); !session.Watched && (route.From != route.To || picked.Sessions != nil) {
			row := fleet.Sandbox{
				Ref:     sandbox.Ref{Provider: session.Provider},
				Session: session.Key,
				Class:   fleet.ClassBound,
			}
			if err := m.addSession(ctx, m.plans.itemFor(row, session), session, route); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *movePreview) addSession(
	ctx context.Context,
	item fleet.PlanItem,
	session fleet.Session,
	route fleet.Route,
) error {
	decided, err := m.decideMove(ctx, session, route)
	item.Route = route
	if decided.take {
		m.routes[fleet.Route{From: route.From, To: route.To}] = true
	}
	m.add(item, decided)
	return err
}

func (m *movePreview) decideMove(ctx context.Context, session fleet.Session, route fleet.Route) (decision, error) {
	unconfigured := m.plans.settings.Configured(session.Provider) == nil
	_, offered := m.plans.settings.Profiles().Offered(session.Key.Tenant, route.To.Profile)
	changesProfile := route.To.Profile != route.From.Profile && route.To.Profile != ""
	profileRefused := changesProfile && !offered
	switch {
	case !m.plans.settings.Load().Admits(route.To.Provider, session.Key.Tenant) || profileRefused:
		m.namesOthers = true
		return leaveOut("%s is not for tenant %s.", route.To, session.Key.Tenant), nil
	case route.From == route.To && !route.IsRenewal():
		return leaveOut("It is on %s already.", route.To), nil
	case !session.IsBound() && m.silent[route.To.Provider]:
		// Nothing is made for such a session, so its move would succeed and leave it with no way to work.
		return leaveOut("%s does not answer, so its next use there would fail.", route.To.Provider), nil
	case !session.IsBound():
		return decision{
			take: true,
			why:  "It has no sandbox, so nothing is copied: " + lifecycle.UnboundNote(session) + ".",
		}, nil
	case session.IsBound() && session.IsSuspended():
		return leaveOut("Its session is suspended."), nil
	case session.Hold.Active(m.Created):
		return leaveOut("Its session is on hold until %s.", phrase.Time(session.Hold.Until)), nil
	case m.Move.FromCheckpoints && (unconfigured || m.silent[session.Provider]):
		return m.decideFromCheckpoint(ctx, session)
	case unconfigured:
		return leaveOut(
			"Its provider is no longer in the configuration. Put it back, or move the session from its checkpoints.",
		), nil
	}
	runs, err := m.plans.db.RunningIn(ctx, session.Key)
	runs = slices.DeleteFunc(runs, func(run fleet.CommandRun) bool { return run.ID.IsService() })
	stopped := slices.DeleteFunc(slices.Clone(runs), func(run fleet.CommandRun) bool {
		return !run.Background && !m.Move.StopCommands
	})
	why := "Its files are copied to " + route.To.String() + " while it works."
	if session.SandboxState.Asleep() {
		why = "Its files are copied to " + route.To.String() + ", where it stays paused."
	}
	if route.IsRenewal() {
		why = m.whyRenewed(session, route)
	}
	if n := len(runs) - len(stopped); n > 0 {
		why += " The move waits for " + english.Plural(n, "running command", "") + "."
	}
	if len(stopped) > 0 {
		why += " It stops " + english.Plural(len(stopped), "running command", "") + "."
	}
	return decision{take: true, why: why}, err
}

func (m *movePreview) decideFromCheckpoint(ctx context.Context, session fleet.Session) (decision, error) {
	newest, err := m.plans.checkpoints.Ready(ctx, session.Key, session.RestoreFrom)
	if errs.CodeOf(err) == errs.CodeArchiveNotFound {
		return decision{take: true, why: "Its sandbox is given up. It has no checkpoint, so it starts empty."}, nil
	}
	if err != nil {
		return decision{}, err
	}
	why := "Its sandbox is given up, and its next use restores the checkpoint of " + phrase.Time(newest.Created) + "."
	if !session.Saving.UnsavedSince.IsZero() {
		why += " Its work since " + phrase.Time(session.Saving.UnsavedSince) + " was not saved, and is lost."
	}
	return decision{take: true, why: why}, nil
}

// addWarnings names what will be different in the new place.
func (m *movePreview) addWarnings() {
	var found []string
	for route := range m.routes {
		found = append(found, m.routeWarnings(route)...)
	}
	slices.Sort(found)
	if len(m.routes) > 0 {
		m.Warnings = slices.Concat(m.Warnings, []string{doesNotTravel}, slices.Compact(found))
	}
}

func (m *movePreview) routeWarnings(route fleet.Route) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	profile, _ := m.plans.settings.Profiles().Named(route.To.Profile)
	if profile.Provider != route.To.Provider && profile.Shape != (sandbox.Shape{}) {
		warn("Profile %s is for %s. On %s its sessions keep its environment and setup, "+
			"but get that provider's own image and sizes.", profile.Name, profile.Provider, route.To.Provider)
	}
	if m.silent[route.From.Provider] && !m.Move.FromCheckpoints {
		warn("Moves from %s fail while it does not answer. "+
			"If it is gone for good, move its sessions from their checkpoints.", route.From.Provider)
	}
	if m.silent[route.To.Provider] {
		warn("Moves to %s fail while it does not answer.", route.To.Provider)
	}
	from := m.plans.settings.Configured(route.From.Provider)
	to := m.plans.settings.Configured(route.To.Provider)
	if from == nil || to == nil {
		return warnings
	}
	if from.Caps.NoInternet && !to.Caps.NoInternet {
		warn("Sandboxes on %s may reach the network, unlike those on %s.", to.Name, from.Name)
	}
	if !from.Caps.NoInternet && to.Caps.NoInternet {
		warn("Sandboxes on %s have no network.", to.Name)
	}
	if from.Caps.ExecProblem == "" && to.Caps.ExecProblem != "" {
		warn("Sandboxes on %s cannot run commands.", to.Name)
	}
	return warnings
}

// addMovesBack fills the undo of a move. The sessions take their present files along.
func (p *Plans) addMovesBack(ctx context.Context, d *draft, plan fleet.Plan) error {
	m, err := p.newMovePreview(ctx, d, fleet.MoveOptions{StopCommands: plan.Move.StopCommands, Outdated: plan.Move.Outdated})
	if err != nil {
		return err
	}
	for moved, err := range p.db.ItemsOf(ctx, plan.ID, fleet.ResultDone) {
		if err != nil {
			return err
		}
		if moved.Erased() {
			continue
		}
		session, err := p.db.Get(ctx, moved.Session)
		if err != nil {
			return err
		}
		row := fleet.Sandbox{
			Ref:     sandbox.Ref{Provider: session.Provider, ID: session.Sandbox},
			Session: session.Key,
			Class:   fleet.ClassBound,
			State:   session.SandboxState,
		}
		item := p.itemFor(row, session)
		back := fleet.Route{From: moved.Route.To, To: moved.Route.From}
		item.Undoes = moved.N
		switch {
		case moved.Restored:
			d.add(item, leaveOut("It was moved back already."))
		case session.IsEnded():
			d.add(item, leaveOut("Its session has ended."))
		case session.Placement() != back.From:
			d.add(item, leaveOut("It has since gone on to %s.", session.Placement()))
		case p.settings.Configured(back.To.Provider) == nil:
			d.add(item, leaveOut("Provider %s is no longer in the configuration.", back.To.Provider))
		case moved.Route.IsRenewal():
			if err := m.addRenewalBack(ctx, item, session, moved.Route); err != nil {
				return err
			}
		default:
			if err := m.addSession(ctx, item, session, back); err != nil {
				return err
			}
		}
	}
	m.addWarnings()
	return nil
}

// checkDestinationsOpen refuses to apply a move that would fail on a cordon.
func (p *Plans) checkDestinationsOpen(ctx context.Context, plan fleet.Plan) error {
	in, err := p.db.Installation(ctx)
	if err != nil || plan.Action != fleet.ActionMove || len(in.Cordons) == 0 {
		return err
	}
	for item, err := range p.db.ItemsOf(ctx, plan.ID, "") {
		_, closed := in.Cordons[item.Route.To.Provider]
		willRun := item.Result == fleet.ResultPending || item.Result == fleet.ResultFailed
		if closed && willRun {
			return lifecycle.ErrCordoned(errs.CodeConflict, item.Route.To.Provider)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
