package ui

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/api"
	"github.com/sandboard/sandboard/web/templates"
)

func tenantRoutes(rt router) {
	rt.get("/tenants", auth.See, tenantsPage)
	rt.get("/tenants/:tenant", auth.See, tenantPage)
	rt.get("/usage/export", auth.See, func(r request) error { return api.ExportUsage(r.base, r.usageParams()) })
}

func (r request) usageParams() api.UsageParams {
	return api.UsageParams{Since: r.QueryParam("since"), Until: r.QueryParam("until"), Tenant: field[fleet.Tenant](r.form(), "tenant")}
}

// period keeps dates that are refused in the form, and falls back on the usual days.
func (r request) period() (p templates.Period, err error) {
	params, now := r.usageParams(), r.Caller.Now()
	if p.Asked, err = params.Days(now); err != nil {
		p.Since, p.Until, p.Refusal = params.Since, params.Until, err.Error()
		p.Asked, _ = api.UsageParams{}.Days(now)
	} else {
		p.Since, p.Until = p.Asked.First.Format(time.DateOnly), p.Asked.Last.Format(time.DateOnly)
	}
	p.Known, err = r.Caller.Usage().Known(r.Ctx())
	p.Shown = p.Asked.Clip(p.Known)
	return p, err
}

func statusOf(p templates.Period) int {
	if p.Refusal != "" {
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func tenantsPage(r request) (err error) {
	v := templates.TenantsView{Policy: r.Caller.Fleet().Policy()}
	if v.Period, err = r.period(); err != nil {
		return err
	}
	all, err := r.Caller.Usage().List(r.Ctx(), "", v.Shown)
	if err != nil {
		return err
	}
	for _, u := range all {
		v.Total.Amounts, v.Total.StoredBytes = v.Total.Plus(u.Amounts), v.Total.StoredBytes+u.StoredBytes
	}
	page := paging(r.form())
	from, _ := strconv.Atoi(page.Cursor) // Anything but a number is the first page.
	from = min(max(from, 0), len(all))
	if v.Items = all[from:min(from+page.Limit, len(all))]; from+page.Limit < len(all) {
		v.Next = strconv.Itoa(from + page.Limit)
	}
	v.Count, v.Priced = len(all), v.Total.Cost > 0 || r.Caller.Fleet().Priced()
	return r.html(statusOf(v.Period), templates.TenantsPage(v))
}

func tenantPage(r request) error {
	tenant, tenants, policy := fleet.Tenant(r.Param("tenant")), r.Caller.Usage(), r.Caller.Fleet().Policy()
	period, periodErr := r.period()
	found, err := tenants.List(r.Ctx(), tenant, period.Shown)
	if err := cmp.Or(periodErr, err); err != nil {
		return err
	} else if tenant == "" || len(found) == 0 {
		return tenants.NotFound(tenant)
	}
	v := templates.TenantView{
		Period: period, TenantUsage: found[0], Days: make([]fleet.Amounts, period.Shown.Count()),
		Rules: policy.For(tenant), Default: tenants.Default(tenant), Priced: found[0].Cost > 0 || r.Caller.Fleet().Priced(),
	}
	_, v.OwnRules = policy.Tenants[tenant]
	days, err := tenants.ByDay(r.Ctx(), tenant, period.Shown)
	if err != nil {
		return err
	}
	for u, err := range days {
		if err != nil {
			return err
		}
		i := fleet.Days{First: period.Shown.First, Last: u.Day}.Count() - 1
		v.Days[i] = v.Days[i].Plus(u.Amounts)
	}
	if v.Users, v.TopSessions, err = tenants.Top(r.Ctx(), tenant, period.Shown); err != nil {
		return err
	}
	return r.html(statusOf(period), templates.TenantPage(v))
}
