package ui

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

// How much a search of sessions, and the overview, show of failures and commands.
const (
	shownGroups   = 5
	shownCommands = 10
	shownSlow     = 5
)

func failureRoutes(rt router) {
	rt.get("/failures", auth.See, func(r request) error {
		query, _, err := failureQuery(r.form(), r.Caller.Now())
		if err != nil {
			return err
		}
		needsReason, err := r.openErrors(query)
		if err != nil {
			return err
		}
		return r.serveLive(func(ctx context.Context, in live.Input) (templ.Component, error) {
			return failuresPage(ctx, in, needsReason)
		})
	})
	rt.get("/failures/:group", auth.See, func(r request) error {
		needsReason, err := r.admitted(func(f app.Failures) (app.Caller, error) { return f.OpenGroup(r.Ctx(), r.group(), "") })
		if err != nil {
			return err
		}
		return r.serveLive(func(ctx context.Context, in live.Input) (templ.Component, error) {
			return failurePage(ctx, in, needsReason)
		})
	})
	rt.post("/failures/reason", auth.Mute, func(r request) error {
		if err := r.Caller.Failures().GiveReason(r.Ctx(), r.FormValue("reason")); err != nil {
			return err
		}
		return r.redirect(cmp.Or(r.FormValue("next"), "/failures"))
	})
	rt.post("/failures/:group/mute", auth.Mute, func(r request) error {
		if err := r.Caller.Failures().Mute(r.Ctx(), r.group(), r.FormValue("reason")); err != nil {
			return err
		}
		return r.done("mute", templates.FailurePath(r.group()))
	})
	rt.post("/failures/:group/unmute", auth.Mute, func(r request) error {
		if err := r.Caller.Failures().Unmute(r.Ctx(), r.group(), ""); err != nil {
			return err
		}
		return r.done("unmute", templates.FailurePath(r.group()))
	})
}

func (r request) group() fleet.GroupID { return fleet.GroupID(r.Param("group")) }

// admitted lets the request's page show the texts of failures. Without a reason that is required, it shows only counts.
func (r request) admitted(open func(app.Failures) (app.Caller, error)) (needsReason bool, _ error) {
	// Another site must not get to write to the audit.
	if err := r.CheckOrigin(); err != nil {
		return false, err
	}
	caller, err := open(r.Caller.Failures())
	if errs.CodeOf(err) == auth.CodeReasonRequired {
		return true, nil
	}
	r.Caller = caller
	return false, err
}

func (r request) openErrors(query db.FailureQuery) (needsReason bool, _ error) {
	return r.admitted(func(f app.Failures) (app.Caller, error) { return f.OpenList(r.Ctx(), query, "") })
}

func failureQuery(form url.Values, now time.Time) (db.FailureQuery, templates.FailureRange, error) {
	span, err := oneOf(form, "range", templates.FailuresOfAWeek)
	return db.FailureQuery{
		Since:  now.Add(-span.Length()),
		Tenant: field[fleet.Tenant](form, "tenant"),
		Text:   field[string](form, "q"),
		Muted:  form.Get("muted") == "true",
		Paging: paging(form),
	}, span, err
}

func failuresPage(ctx context.Context, in live.Input, needsReason bool) (templ.Component, error) {
	query, span, err := failureQuery(in.Query, in.Caller.Now())
	if err != nil {
		return nil, err
	}
	page, err := in.Caller.Failures().List(ctx, query)
	if err != nil {
		return nil, err
	}
	v := templates.FailuresView{
		Listing:     listing(page),
		Tenant:      query.Tenant,
		Text:        query.Text,
		Range:       span,
		Muted:       query.Muted,
		NeedsReason: needsReason,
	}
	v.Tenants, err = tenantChoices(ctx, in.Caller)
	return templates.FailuresPage(v), err
}

func failurePage(ctx context.Context, in live.Input, needsReason bool) (templ.Component, error) {
	id := fleet.GroupID(in.Params["group"])
	group, err := in.Caller.Failures().Get(ctx, id)
	if err != nil {
		return nil, err
	}
	steps, err := in.Caller.Failures().Steps(ctx, id, paging(in.Query))
	return templates.FailurePage(templates.FailureView{FailureGroup: group, Steps: listing(steps), NeedsReason: needsReason}), err
}

// addUsers adds who is failing, and who is waiting.
func addUsers(ctx context.Context, caller app.Caller, v *templates.OverviewView) error {
	few := db.Paging{Limit: shownGroups}
	spreading, spreadingErr := caller.Failures().List(ctx, db.FailureQuery{Spreading: true, Paging: few})
	failing, failingErr := caller.Failures().List(ctx, db.FailureQuery{Paging: few})
	slow, err := caller.Failures().Slow(ctx, shownSlow)
	v.Spreading = spreading.Items
	v.Failing = failing.Items
	v.Slow = slow
	return cmp.Or(spreadingErr, failingErr, err)
}

// hitsQuery is what a search of sessions asks of failures.
func hitsQuery(form url.Values, now time.Time) db.FailureQuery {
	return db.FailureQuery{
		Since:  now.Add(-templates.FailuresOfAWeek.Length()),
		Tenant: field[fleet.Tenant](form, "tenant"),
		Text:   field[string](form, "q"),
		Paging: db.Paging{Limit: shownGroups},
	}
}

// addHits adds the failures and commands that a search of sessions also finds.
func addHits(ctx context.Context, in live.Input, v *templates.SessionsView) error {
	query := hitsQuery(in.Query, in.Caller.Now())
	if query.Text == "" || !in.Caller.Can(auth.SeeCommands) || in.Query.Get("cursor") != "" {
		return nil
	}
	groups, groupsErr := in.Caller.Failures().List(ctx, query)
	paging := db.Paging{Cursor: in.Query.Get("commands"), Limit: shownCommands}
	commands, err := in.Caller.Failures().Search(ctx, db.CommandQuery{Text: query.Text, Tenant: query.Tenant, Paging: paging})
	v.Groups = listing(groups)
	v.Commands = listing(commands)
	v.CommandsPartial = commands.Partial
	return cmp.Or(groupsErr, err)
}
