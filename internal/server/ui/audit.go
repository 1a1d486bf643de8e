package ui

import (
	"cmp"
	"net/http"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/api"
	"github.com/sandboard/sandboard/web/templates"
)

func auditRoutes(rt router) {
	rt.get("/audit", auth.ReadAudit, auditPage)
	rt.get("/audit/export", auth.ReadAudit, func(r request) error {
		return api.ExportAudit(r.base, r.auditParams(), cmp.Or(r.QueryParam("format"), "csv"))
	})
}

func (r request) auditParams() api.AuditParams {
	return api.AuditParams{
		Actor: r.QueryParam("actor"), Tenant: r.QueryParam("tenant"), Session: r.QueryParam("session"),
		Action: r.QueryParam("action"), Since: r.QueryParam("since"), Until: r.QueryParam("until"),
	}
}

// auditPage keeps a filter that is refused in its fields.
func auditPage(r request) error {
	params, status := r.auditParams(), http.StatusOK
	v := templates.AuditView{
		Tenant: field[fleet.Tenant](r.form(), "tenant"), Session: params.Session, Since: params.Since, Until: params.Until,
		Kept: r.Caller.Fleet().Policy().KeepAudit,
	}
	var err error
	if v.Filter, v.Refusal = params.Filter(); v.Refusal != nil {
		status = r.Explain(v.Refusal).Status
	} else {
		page, err := r.Caller.Audit().List(r.Ctx(), v.Filter, paging(r.form()))
		if err != nil {
			return err
		}
		v.Listing = listing(page)
	}
	if v.Tenants, err = tenantChoices(r.Ctx(), r.Caller); err != nil {
		return err
	}
	if access, refused := r.Caller.Access(); refused == nil {
		if v.People, err = access.People(r.Ctx()); err != nil {
			return err
		}
	}
	return r.html(status, templates.AuditPage(v))
}
