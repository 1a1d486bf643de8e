package ui

import (
	"context"
	"strings"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/api"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

func planRoutes(rt router) {
	rt.livePage("/plans", auth.See, plansPage)
	rt.post("/plans", auth.Repair, previewFromPage)
	rt.livePage("/plans/:plan", auth.See, planPage)
	rt.post("/plans/:plan", auth.Repair, applyFromPage)
	rt.post("/plans/:plan/cancel", auth.Repair, func(r request) error {
		return r.showPlan(r.Caller.Plans().Cancel(r.Ctx(), r.planID(), ""))
	})
	rt.get("/plans/:plan/receipt", auth.See, func(r request) error { return api.SendReceipt(r.base, r.planID()) })
	rt.post("/plans/:plan/undo", auth.Repair, func(r request) error {
		return r.showPlan(r.Caller.Plans().Undo(r.Ctx(), r.planID()))
	})
}

func (r request) planID() fleet.PlanID { return fleet.PlanID(r.Param("plan")) }

func (r request) showPlan(plan fleet.Plan, err error) error {
	if err != nil {
		return err
	}
	return r.redirect(templates.PlanPath(plan.ID))
}

func plansPage(ctx context.Context, in live.Input) (templ.Component, error) {
	state, err := oneOf(in.Query, "state", fleet.PlanDraft, fleet.PlanRunning, fleet.PlanDone, fleet.PlanCancelled)
	if err != nil {
		return nil, err
	}
	page, err := in.Caller.Plans().List(ctx, db.PlanQuery{State: state, Paging: paging(in.Query)})
	if err != nil {
		return nil, err
	}
	v := templates.PlansView{Listing: listing(page), State: state, Providers: providerNames(in.Caller)}
	if v.Tenants, err = tenantChoices(ctx, in.Caller); err != nil {
		return nil, err
	}
	v.Destinations, err = destinations(ctx, in.Caller)
	return templates.PlansPage(v), err
}

func previewFromPage(r request) error {
	selection, err := r.selection()
	if err != nil {
		return err
	}
	if action := field[fleet.Action](r.form(), "action"); action != fleet.ActionMove {
		return r.showPlan(r.Caller.Plans().Preview(r.Ctx(), action, selection))
	}
	return r.showPlan(r.Caller.Plans().PreviewMove(r.Ctx(), r.moveOptions(), selection))
}

// moveOptions reads a destination that is a provider, or a provider and a profile with a slash between.
func (r request) moveOptions() fleet.MoveOptions {
	provider, profile, _ := strings.Cut(field[string](r.form(), "to"), "/")
	return fleet.MoveOptions{
		To:           fleet.Placement{Provider: sandbox.ProviderName(provider), Profile: fleet.ProfileName(profile)},
		StopCommands: r.FormValue("stop_commands") == "true", FromCheckpoints: r.FormValue("from_checkpoints") == "true",
		Outdated: r.FormValue("outdated") == "true",
	}
}

// destinations lists where sessions can be moved to.
func destinations(ctx context.Context, caller app.Caller) (all templates.Destinations, _ error) {
	cordons, err := caller.Fleet().Cordons(ctx)
	for _, name := range providerNames(caller) {
		if _, closed := cordons[name]; closed {
			continue
		}
		all = append(all, fleet.Placement{Provider: name})
		for _, profile := range caller.Fleet().Profiles() {
			if profile.Provider == name && !profile.Name.IsBuilt() {
				all = append(all, fleet.Placement{Provider: name, Profile: profile.Name})
			}
		}
	}
	return all, err
}

// selection reads which sandboxes a form asks for. A form with ticks says so in
// its pick field, so that having none ticked is refused and never means "all".
func (r request) selection() (fleet.Selection, error) {
	pick, err := oneOf(r.form(), "pick", "matches", "session", "sandbox", "user", "tenant")
	if err != nil {
		return fleet.Selection{}, err
	}
	switch tenant, user := field[fleet.Tenant](r.form(), "tenant"), field[string](r.form(), "user"); {
	case pick == "matches":
		filter, err := sessionFilter(r.form())
		return fleet.Selection{Matching: &filter}, err
	case pick == "user" && user == "":
		return fleet.Selection{}, errs.Invalid("give the user's name or email").At("user")
	case pick == "user":
		return fleet.Selection{Tenant: tenant, User: user}, nil
	}
	form := r.Request().PostForm
	if pick != "" && len(form[pick]) == 0 {
		return fleet.Selection{}, errs.Invalid("no %s is ticked", pick).WithRemedy("Go back, and tick at least one.")
	}
	selection := fleet.Selection{
		Tenant: field[fleet.Tenant](r.form(), "tenant"), Provider: field[sandbox.ProviderName](r.form(), "provider"),
		Class: field[fleet.Class](r.form(), "class"),
	}
	for _, id := range form["sandbox"] {
		selection.SandboxIDs = append(selection.SandboxIDs, sandbox.ID(id))
	}
	for _, text := range form["session"] {
		key, err := sessionKey(text)
		if err != nil {
			return fleet.Selection{}, err
		}
		selection.Sessions = append(selection.Sessions, key)
	}
	return selection, nil
}

func planPage(ctx context.Context, in live.Input) (templ.Component, error) {
	plan, err := in.Caller.Plans().Get(ctx, fleet.PlanID(in.Params["plan"]))
	if err != nil {
		return nil, err
	}
	v := templates.PlanView{Plan: plan}
	v.Show, err = oneOf(in.Query, "show", fleet.ResultPending, fleet.ResultDone, fleet.ResultFailed, fleet.ResultSkipped, templates.ResultLeftOut)
	if err != nil {
		return nil, err
	}
	query := db.ItemQuery{Result: v.Show, Paging: paging(in.Query)}
	if v.Show == templates.ResultLeftOut {
		query.Result, query.LeftOut = "", true
	}
	items, err := in.Caller.Plans().Items(ctx, plan.ID, query)
	if err != nil {
		return nil, err
	}
	v.Items = listing(items)
	if err := dropGoneArchives(ctx, in.Caller, v.Items.Items); err != nil {
		return nil, err
	}
	if plan.Tally.Restored > 0 {
		if v.Spent, err = in.Caller.Plans().IsSpent(ctx, plan); err != nil {
			return nil, err
		}
	}
	if v.Can, err = in.Caller.Plans().Actions(ctx, plan); err != nil {
		return nil, err
	}
	installation, err := in.Caller.Fleet().Installation(ctx)
	v.Held = plan.State == fleet.PlanRunning && installation.Review.Holds(plan)
	if v.Can.Apply && plan.Action == fleet.ActionMove {
		for _, item := range items.Items {
			if _, closed := installation.Cordons[item.Route.To.Provider]; closed && !item.LeftOut {
				v.Cordoned = item.Route.To.Provider
			}
		}
	}
	return templates.PlanPage(v), err
}

// dropGoneArchives keeps a page from linking to one that has expired.
func dropGoneArchives(ctx context.Context, caller app.Caller, items []fleet.PlanItem) error {
	for i, item := range items {
		if item.Archive == "" {
			continue
		}
		kept, err := caller.Fleet().IsKept(ctx, item.Session, item.Archive)
		if err != nil {
			return err
		}
		if !kept {
			items[i].Archive = ""
		}
	}
	return nil
}

func applyFromPage(r request) error {
	plan, err := r.Caller.Plans().Get(r.Ctx(), r.planID())
	if err != nil {
		return err
	}
	typed := strings.Join(strings.Fields(r.FormValue("confirm")), " ")
	if words := templates.Confirmation(plan); words != "" && !strings.EqualFold(typed, words) {
		return errs.Invalid("nothing was applied: type %q to confirm", words).At("confirm")
	}
	archive := r.FormValue("archive") == "true" || !plan.Action.Deletes()
	return r.showPlan(r.Caller.Plans().Apply(r.Ctx(), plan.ID, archive, r.FormValue("reason")))
}
