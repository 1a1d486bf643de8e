package ui

import (
	"context"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/web/templates"
)

func serviceRoutes(rt router) {
	rt.post("/config/reload", auth.Manage, func(r request) error {
		// A refusal is kept with the replica's report, which the page shows.
		replica, err := r.Caller.Service().Reload(r.Ctx(), "")
		if err != nil && replica.Refused == "" {
			return err
		} else if err != nil {
			return r.done("reload-refused", "/providers#configuration")
		}
		return r.done("reload", "/providers#configuration")
	})
	rt.post("/webhooks/:name/test", auth.Manage, func(r request) error {
		status, err := r.Caller.Service().TestWebhook(r.Ctx(), fleet.WebhookName(r.Param("name")))
		if err != nil {
			return err
		} else if status.Failing() {
			return r.done("webhook-failed", r.FormValue("next"))
		}
		return r.done("webhook", r.FormValue("next"))
	})
}

func serviceView(ctx context.Context, caller app.Caller) (v templates.ServiceView, err error) {
	if !caller.Can(auth.Manage) {
		return v, nil
	}
	v.ConfigPath = caller.Service().ConfigPath()
	if v.Replicas, err = caller.Service().Replicas(ctx); err != nil {
		return v, err
	}
	v.Webhooks, err = caller.Service().Webhooks(ctx)
	return v, err
}
