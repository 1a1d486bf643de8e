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
	in, err := f.Installation(ctx)
	for name, cordon := range in.Cordons {
		// Its reason may name that provider too.
		if !f.caller.Scope.All && cordon.To != "" && f.Provider(cordon.To).Type == "" {
			cordon.To, cordon.Reason = "", ""
			in.Cordons[name] = cordon
		}
	}
	return in.Cordons, err
}

// Cordon keeps new sandboxes off a provider. They are made on to instead, if that is set.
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
func (f Fleet) Drain(ctx context.Context, name sandbox.ProviderName, opts fleet.MoveOptions, reason string) (fleet.Plan, error) {
	if opts.To.Provider == "" {
		return fleet.Plan{}, errs.Invalid("a drain needs another provider to take the sessions")
	}
	if err := f.Cordon(ctx, name, opts.To.Provider, reason); err != nil {
		return fleet.Plan{}, err
	}
	return f.caller.Plans().PreviewMove(ctx, opts, fleet.Selection{Provider: name})
}
