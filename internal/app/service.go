package app

import (
	"cmp"
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Service is the running of the server itself. Only an admin of all tenants has it.
type Service struct{ caller Caller }

// Service returns the configuration and the webhooks.
func (c Caller) Service() Service { return Service{c} }

// ConfigPath returns the path of the configuration file. It is empty for a server that runs on the defaults.
func (s Service) ConfigPath() string {
	if !s.caller.Can(auth.Manage) {
		return ""
	}
	return s.caller.app.reloader.Path()
}

// Reload applies the configuration file again, or changes nothing.
func (s Service) Reload(ctx context.Context, reason string) (fleet.Replica, error) {
	c := s.caller
	return with(c, auth.Manage, func() (fleet.Replica, error) { return c.app.reloader.Reload(ctx, c.cause(reason)) })
}

// Replicas says which file each server runs on.
func (s Service) Replicas(ctx context.Context) (fleet.Replicas, error) {
	return with(s.caller, auth.Manage, func() (fleet.Replicas, error) { return s.caller.app.reloader.Replicas(ctx) })
}

// Webhooks says how deliveries to each webhook are going.
func (s Service) Webhooks(ctx context.Context) ([]fleet.WebhookStatus, error) {
	return with(s.caller, auth.Manage, func() ([]fleet.WebhookStatus, error) {
		return s.caller.app.reloader.Webhooks.Statuses(ctx)
	})
}

// TestWebhook sends one request now, and returns how the webhook stands after it.
func (s Service) TestWebhook(ctx context.Context, name fleet.WebhookName) (fleet.WebhookStatus, error) {
	c := s.caller
	return with(c, auth.Manage, func() (fleet.WebhookStatus, error) {
		return c.app.reloader.Webhooks.Test(ctx, name, c.Actor())
	})
}

// Alarms are the counts that alert rules need. They hold no name, so whoever sees every tenant may have them.
type Alarms struct {
	FailingWebhooks int
	ConfigVersions  int
}

// Alarms returns the counts. They are zero for a caller who has only some tenants.
func (s Service) Alarms(ctx context.Context) (alarms Alarms, _ error) {
	if !s.caller.Can(auth.See) || !s.caller.Scope.All {
		return alarms, nil
	}
	replicas, replicasErr := s.caller.app.reloader.Replicas(ctx)
	hooks, err := s.caller.app.reloader.Webhooks.Statuses(ctx)
	for _, hook := range hooks {
		if hook.Failing() {
			alarms.FailingWebhooks++
		}
	}
	alarms.ConfigVersions = replicas.Versions()
	return alarms, cmp.Or(replicasErr, err)
}
