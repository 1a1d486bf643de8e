package ui

import (
	"cmp"
	"context"
	"net/url"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

// listedTenants is how many a filter offers before it becomes a text field.
const listedTenants = 200

func listRoutes(rt router) {
	rt.get("/sessions", auth.See, func(r request) error {
		if query := hitsQuery(r.form(), r.Caller.Now()); query.Text != "" {
			if _, err := r.openErrors(query); err != nil {
				return err
			}
		}
		return r.serveLive(sessionsPage)
	})
	rt.livePage("/sandboxes", auth.See, sandboxesPage)
	rt.get("/events", auth.See, func(r request) error {
		if !live.WantsSocket(r.base) || r.QueryParam("cursor") != "" {
			return r.serveLive(eventsPage)
		}
		query, _, err := feedQuery(r.form())
		if err != nil {
			return err
		}
		return r.live.ServeFeed(r.base, query)
	})
}

func listing[T any](page db.Page[T]) templates.Listing[T] {
	return templates.Listing[T]{Items: page.Items, Next: page.Next}
}

func tenantChoices(ctx context.Context, caller app.Caller) (templates.Tenants, error) {
	page, err := caller.Fleet().Tenants(ctx, db.Paging{Limit: listedTenants})
	return templates.Tenants{Names: page.Items, More: page.Next != ""}, err
}

func providerNames(caller app.Caller) (names []sandbox.ProviderName) {
	for _, provider := range caller.Fleet().Providers() {
		names = append(names, provider.Name)
	}
	return names
}

func sessionFilter(form url.Values) (fleet.SessionFilter, error) {
	state, err := oneOf(form, "state", fleet.SessionStates()...)
	return fleet.SessionFilter{
		Text: field[string](form, "q"), Tenant: field[fleet.Tenant](form, "tenant"),
		Provider: field[sandbox.ProviderName](form, "provider"), State: state, Failed: form.Get("failed") == "true",
	}, err
}

func sessionsPage(ctx context.Context, in live.Input) (_ templ.Component, err error) {
	v := templates.SessionsView{Providers: providerNames(in.Caller), Origin: in.Site.Origin}
	if v.Filter, err = sessionFilter(in.Query); err != nil {
		return nil, err
	}
	sort, err := oneOf(in.Query, "sort", db.SortNewest, db.SortOldest, db.SortActive, db.SortIdle, db.Sort(templates.SortCPU), db.Sort(templates.SortMemory))
	if err != nil {
		return nil, err
	}
	if sort != db.SortNewest {
		v.Sort = templates.SessionSort(sort)
	}
	page, err := findSessions(ctx, in, &v)
	if err != nil {
		return nil, err
	}
	v.Listing, v.Partial, v.Matches = listing(page), page.Partial, len(page.Items)
	if page.Next != "" || paging(in.Query).Cursor != "" {
		if v.Matches, v.More, err = in.Caller.Fleet().CountSessions(ctx, v.Filter); err != nil {
			return nil, err
		}
	}
	if v.Tenants, err = tenantChoices(ctx, in.Caller); err != nil {
		return nil, err
	}
	if err := addHits(ctx, in, &v); err != nil {
		return nil, err
	}
	v.Usages = in.Caller.Fleet().UsagesOf(v.Items)
	if usageOrders[v.Sort] != nil {
		return live.Measured{Component: templates.SessionsPage(v)}, nil
	}
	return templates.SessionsPage(v), nil
}

var usageOrders = map[templates.SessionSort]func(fleet.Reading) float64{
	templates.SortCPU:    func(r fleet.Reading) float64 { return r.CPUPercent },
	templates.SortMemory: func(r fleet.Reading) float64 { return float64(r.Memory) },
}

// findSessions leaves the view saying what is listed: only running sessions use anything.
func findSessions(ctx context.Context, in live.Input, v *templates.SessionsView) (db.Page[fleet.Session], error) {
	if named := in.Query["session"]; named != nil {
		return namedSessions(ctx, in.Caller, named)
	}
	if use := usageOrders[v.Sort]; use != nil {
		if v.Filter.State = cmp.Or(v.Filter.State, fleet.SessionRunning); v.Filter.State == fleet.SessionRunning {
			return in.Caller.Fleet().Busiest(ctx, v.Filter, use, paging(in.Query))
		}
		v.Sort = templates.SortNewest
	}
	return in.Caller.Fleet().Sessions(ctx, db.SessionQuery{SessionFilter: v.Filter, Sort: db.Sort(v.Sort), Paging: paging(in.Query)})
}

// namedSessions is how a page learns the state of rows that have left its list.
func namedSessions(ctx context.Context, caller app.Caller, names []string) (page db.Page[fleet.Session], _ error) {
	if len(names) > mostRows {
		return page, errs.Invalid("%d sessions are named; the limit is %d", len(names), mostRows)
	}
	for _, name := range names {
		key, err := sessionKey(name)
		if err != nil {
			return page, err
		}
		var found fleet.Session
		session, err := caller.Session(key)
		if err == nil {
			found, err = session.Get(ctx)
		}
		if err == nil {
			page.Items = append(page.Items, found)
		} else if errs.CodeOf(err) != errs.CodeSessionNotFound {
			return page, err
		}
	}
	return page, nil
}

func sandboxesPage(ctx context.Context, in live.Input) (templ.Component, error) {
	class, err := oneOf(in.Query, "class", append(fleet.Classes(), templates.ClassLeaked, templates.ClassStuck)...)
	if err != nil {
		return nil, err
	}
	v := templates.SandboxesView{Filter: fleet.SandboxFilter{
		Tenant: field[fleet.Tenant](in.Query, "tenant"), Provider: field[sandbox.ProviderName](in.Query, "provider"),
		ID: field[sandbox.ID](in.Query, "q"), Class: class,
	}}
	query := db.SandboxQuery{SandboxFilter: v.Filter, Leaked: class == templates.ClassLeaked, Troubled: class == templates.ClassStuck, Paging: paging(in.Query)}
	if query.Leaked || query.Troubled {
		query.Class = ""
	}
	page, err := in.Caller.Fleet().Sandboxes(ctx, query)
	if err != nil {
		return nil, err
	}
	v.Next = page.Next
	policy := in.Caller.Fleet().Policy()
	for _, row := range page.Items {
		held, err := in.Caller.Fleet().HeldUntil(ctx, row)
		if err != nil {
			return nil, err
		}
		v.Items = append(v.Items, templates.SandboxRow{
			Sandbox: row, HeldUntil: held, GraceEnds: policy.ReapableAt(row), AutoReap: policy.For(row.Session.Tenant).AutoReap,
		})
	}
	counts, err := in.Caller.Fleet().Counts(ctx, v.Filter.Tenant)
	if err != nil {
		return nil, err
	}
	v.Counts = countClasses(counts, v.Filter.Provider)
	if v.Providers, err = providerRows(ctx, in.Caller, counts); err != nil {
		return nil, err
	}
	if v.Tenants, err = tenantChoices(ctx, in.Caller); err != nil {
		return nil, err
	}
	return templates.SandboxesPage(v), nil
}

// countClasses counts one provider's sandboxes, or all, for each tab of the sandboxes page.
func countClasses(counts db.Counts, provider sandbox.ProviderName) map[fleet.Class]int {
	classes := map[fleet.Class]int{}
	for _, count := range counts.Sandboxes {
		if provider != "" && count.Provider != provider {
			continue
		}
		classes[""] += count.N
		classes[count.Class] += count.N
		if count.Class.Leaked() {
			classes[templates.ClassLeaked] += count.N
		}
		if count.Troubled {
			classes[templates.ClassStuck] += count.N
		}
	}
	return classes
}

// feedQuery reads the filter of the events page, which its socket shares.
func feedQuery(form url.Values) (db.EventQuery, templates.EventsView, error) {
	kind, badKind := oneOf(form, "kind", templates.KeyEvents, templates.TroubleEvents)
	query := db.EventQuery{
		NewestFirst: true,
		SkipRoutine: kind == templates.KeyEvents,
		Trouble:     kind == templates.TroubleEvents,
		Paging:      paging(form),
	}
	only, badType := oneOf(form, "type", fleet.EventTypes()...)
	if query.Tenant = field[fleet.Tenant](form, "tenant"); only != "" {
		query.Types = []fleet.EventType{only}
	}
	return query, templates.EventsView{Kind: kind, Tenant: query.Tenant, Type: only, PageSize: query.Limit}, cmp.Or(badKind, badType)
}

func eventsPage(ctx context.Context, in live.Input) (templ.Component, error) {
	query, v, err := feedQuery(in.Query)
	if err != nil {
		return nil, err
	}
	page, err := in.Caller.Events().List(ctx, query)
	if err != nil {
		return nil, err
	}
	v.Listing = listing(page)
	if v.Tenants, err = tenantChoices(ctx, in.Caller); err != nil {
		return nil, err
	}
	return templates.EventsPage(v), nil
}
