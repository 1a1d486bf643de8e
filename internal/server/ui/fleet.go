package ui

import (
	"cmp"
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

// How much of each list the overview shows.
const (
	overviewEvents = 8
	overviewPlans  = 3
	overviewMiners = 5
)

func fleetRoutes(rt router) {
	rt.get("/", auth.See, func(r request) error {
		if _, err := r.openErrors(db.FailureQuery{}); err != nil {
			return err
		}
		return r.serveLive(overviewPage)
	})
	rt.livePage("/providers", auth.See, func(ctx context.Context, in live.Input) (templ.Component, error) {
		return providersPage(ctx, in, "", nil)
	})
	rt.post("/providers", auth.Manage, once("/providers", checkFromPage))
	rt.post("/providers/:name/drain", auth.Manage, func(r request) error {
		return r.showPlan(r.Caller.Fleet().Drain(r.Ctx(), r.providerName(), r.moveOptions(), r.FormValue("reason")))
	})
	rt.post("/providers/:name/uncordon", auth.Manage, func(r request) error {
		if err := r.Caller.Fleet().LiftCordon(r.Ctx(), r.providerName(), ""); err != nil {
			return err
		}
		return r.done("uncordon", cmp.Or(r.FormValue("next"), "/providers"))
	})
	rt.post("/review/release", auth.Manage, func(r request) error {
		if err := r.Caller.Fleet().Release(r.Ctx(), r.FormValue("cancel_plans") == "true", r.FormValue("reason")); err != nil {
			return err
		}
		return r.done("release", "/")
	})
	rt.post("/scans", auth.Repair, scanFromPage)
}

func (r request) providerName() sandbox.ProviderName { return sandbox.ProviderName(r.Param("name")) }

func overviewPage(ctx context.Context, in live.Input) (templ.Component, error) {
	now := in.Caller.Now()
	counts, err := in.Caller.Fleet().Counts(ctx, "")
	if err != nil {
		return nil, err
	}
	costs, err := in.Caller.Fleet().Costs(ctx)
	if err != nil {
		return nil, err
	}
	v := sumUp(in, counts, costs)
	if v.Providers, err = providerRows(ctx, in.Caller, counts); err != nil {
		return nil, err
	}

	span := templates.RangeNamed(in.Query.Get("range"))
	history, err := in.Caller.Fleet().History(ctx, span.Since(now))
	if err != nil {
		return nil, err
	}
	v.Fleet.Time = now
	v.Chart = templates.NewChart(span, append(history, v.Fleet), now)

	few := db.Paging{Limit: overviewPlans}
	braked, err := in.Caller.Plans().List(ctx, db.PlanQuery{State: fleet.PlanDraft, Braked: true, Paging: few})
	if err != nil {
		return nil, err
	}
	running, err := in.Caller.Plans().List(ctx, db.PlanQuery{State: fleet.PlanRunning, Paging: few})
	if err != nil {
		return nil, err
	}
	events, err := in.Caller.Events().List(ctx, db.EventQuery{NewestFirst: true, SkipRoutine: true, Paging: db.Paging{Limit: overviewEvents}})
	if err != nil {
		return nil, err
	}
	v.Braked, v.Running, v.Events = braked.Items, running.Items, events.Items
	v.Usages = in.Caller.Fleet().Usages()
	if err := addUsers(ctx, in.Caller, &v); err != nil {
		return nil, err
	}
	if err := addSuspects(ctx, in.Caller, &v); err != nil {
		return nil, err
	}
	if err := addUpkeep(ctx, in.Caller, &v); err != nil {
		return nil, err
	}
	return templates.OverviewPage(v), nil
}

// addSuspects adds who is suspended, and the busiest of the sessions that look like miners.
func addSuspects(ctx context.Context, caller app.Caller, v *templates.OverviewView) error {
	for _, usage := range fleet.Miners(v.Usages, caller.Now()) {
		session, err := caller.Session(usage.Session)
		if err != nil {
			return err
		}
		found, err := session.Get(ctx)
		switch {
		case err != nil || !found.Ready() || found.IsSuspended():
			// It has stopped since it was measured.
		case len(v.Miners) < overviewMiners:
			v.Miners = append(v.Miners, found)
		default:
			v.MoreMiners++
		}
	}
	suspensions, err := caller.Suspensions().List(ctx)
	v.Suspensions = len(suspensions)
	return err
}

// addUpkeep adds the state of the installation itself: its database and its disk.
func addUpkeep(ctx context.Context, caller app.Caller, v *templates.OverviewView) error {
	all := caller.Fleet()
	in, err := all.Installation(ctx)
	if err != nil {
		return err
	}
	if v.Held.Review = in.Review; in.Review.Open() && caller.Can(auth.Manage) {
		if v.Held, err = all.PendingDeletions(ctx); err != nil {
			return err
		}
	}
	v.StoreUnread, v.Missing = in.StoreUnread, in.MissingIn(caller.Scope)
	v.Limited = in.LimitedIn(caller.Scope, caller.Now())
	if len(in.Pools) > 0 {
		if v.Pools, err = all.Pools(ctx); err != nil {
			return err
		}
	}
	if in.BrakeQuietUntil.After(caller.Now()) {
		v.BrakeQuietUntil = in.BrakeQuietUntil
	}
	if v.Disk = all.Space(); v.Disk.Low() {
		if v.Largest, err = all.Largest(ctx); err != nil {
			return err
		}
	}
	if v.InTransit, err = all.InTransit(ctx); err != nil {
		return err
	}
	if v.Service, err = serviceView(ctx, caller); err != nil {
		return err
	}
	returned, returnedErr := caller.Plans().List(ctx, db.PlanQuery{State: fleet.PlanDraft, Returned: true, Paging: db.Paging{Limit: overviewPlans}})
	v.Returned = returned.Items
	v.Predecessors, err = all.Predecessors(ctx)
	return cmp.Or(returnedErr, err)
}

func sumUp(in live.Input, counts db.Counts, costs map[sandbox.ProviderName]fleet.Amounts) templates.OverviewView {
	v := templates.OverviewView{
		Sessions: map[fleet.SessionState]int{}, Classes: countClasses(counts, ""), Origin: in.Site.Origin,
		Priced: in.Caller.Fleet().Priced(),
	}
	for _, count := range counts.Sessions {
		v.Sessions[count.State] += count.N
	}
	for _, count := range counts.Sandboxes {
		v.Fleet.Add(count.Class, count.State, count.N)
	}
	for _, hourly := range costs {
		v.Cost, v.LeakCost = v.Cost+hourly.Cost-hourly.LeakCost, v.LeakCost+hourly.LeakCost
	}
	return v
}

func providerRows(ctx context.Context, caller app.Caller, counts db.Counts) ([]templates.ProviderRow, error) {
	healths, healthsErr := caller.Fleet().Healths(ctx)
	cordons, err := caller.Fleet().Cordons(ctx)
	rows := make([]templates.ProviderRow, len(healths))
	for i, health := range healths {
		rows[i] = templates.ProviderRow{ProviderInfo: caller.Fleet().Provider(health.Provider), Health: health, Cordon: cordons[health.Provider]}
		for _, count := range counts.Sandboxes {
			if count.Provider != health.Provider {
				continue
			}
			rows[i].Fleet.Add(count.Class, count.State, count.N)
			if count.Class == fleet.ClassForeign {
				rows[i].Foreign += count.N
			}
		}
	}
	return rows, cmp.Or(healthsErr, err)
}

func providersPage(ctx context.Context, in live.Input, checked sandbox.ProviderName, steps []fleet.CheckStep) (templ.Component, error) {
	counts, err := in.Caller.Fleet().Counts(ctx, "")
	if err != nil {
		return nil, err
	}
	policy := in.Caller.Fleet().Policy()
	v := templates.ProvidersView{ScanEvery: policy.ScanEvery}
	if v.Profiles, v.Outdated, err = in.Caller.Fleet().ProfileStatuses(ctx); err != nil {
		return nil, err
	}
	if v.Providers, err = providerRows(ctx, in.Caller, counts); err != nil {
		return nil, err
	}
	for i := range v.Providers {
		if v.Providers[i].Name == checked {
			v.Providers[i].Steps = steps
		}
	}
	if v.Service, err = serviceView(ctx, in.Caller); err != nil {
		return nil, err
	}
	v.Destinations, err = destinations(ctx, in.Caller)
	return templates.ProvidersPage(v), err
}

func checkFromPage(r request) error {
	name := field[sandbox.ProviderName](r.form(), "check")
	steps, err := r.Caller.Fleet().Check(r.Ctx(), name)
	if err != nil {
		return err
	}
	checked, err := providersPage(r.Ctx(), r.input(), name, steps)
	if err != nil {
		return err
	}
	return r.html(http.StatusOK, checked)
}

func scanFromPage(r request) error {
	if _, err := r.Caller.Fleet().Scan(r.Ctx()); err != nil {
		return err
	}
	return r.done("scan", r.FormValue("next"))
}
