package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Cordons returns the providers that take no new sandboxes.
func (f Fleet) Cordons(ctx context.Context) (fleet.Cordons, error) {
	if err := f.caller.Require(auth.See); err != nil {
		return nil, err
	}
	cordons, err := f.caller.app.engine.Scans.Cordons(ctx)
	for name, cordon := range cordons {
		leadsOutOfScope := !f.caller.Scope.All && cordon.To != "" && f.Provider(cordon.To).Type == ""
		if leadsOutOfScope {
			// The reason goes too, because it may name the provider that the caller cannot see.
			cordon.To = ""
			cordon.Reason = ""
			cordons[name] = cordon
		}
	}
	return cordons, err
}

// Cordon keeps new sandboxes off a provider. If to names another provider, they are made there.
func (f Fleet) Cordon(ctx context.Context, name, to sandbox.ProviderName, reason string) error {
	if err := f.caller.Require(auth.Manage); err != nil {
		return err
	}
	return f.caller.app.engine.Scans.Cordon(ctx, name, to, f.caller.cause(reason))
}

// LiftCordon lets a provider take new sandboxes again.
func (f Fleet) LiftCordon(ctx context.Context, name sandbox.ProviderName, reason string) error {
	if err := f.caller.Require(auth.Manage); err != nil {
		return err
	}
	return f.caller.app.engine.Scans.LiftCordon(ctx, name, f.caller.cause(reason))
}

// Drain cordons a provider, and previews the move of all its sessions.
func (f Fleet) Drain(
	ctx context.Context,
	name sandbox.ProviderName,
	opts fleet.MoveOptions,
	reason string,
) (fleet.Plan, error) {
	if opts.To.Provider == "" {
		return fleet.Plan{}, errs.Invalid("a drain needs another provider to take the sessions")
	}
	if err := f.caller.Require(auth.Manage); err != nil {
		return fleet.Plan{}, err
	}
	// A drain that is refused must leave no cordon behind.
	if err := f.caller.app.engine.Plans.CheckDestination(ctx, f.caller.Scope, opts.To); err != nil {
		return fleet.Plan{}, err
	}
	if err := f.Cordon(ctx, name, opts.To.Provider, reason); err != nil {
		return fleet.Plan{}, err
	}
	return f.caller.Plans().PreviewMove(ctx, opts, fleet.Selection{Provider: name})
}
