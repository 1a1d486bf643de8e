// Package engine puts the lifecycle core and the packages around it together, and runs their background work.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/builds"
	"github.com/sandboard/sandboard/internal/lifecycle/e2bcompat"
	"github.com/sandboard/sandboard/internal/lifecycle/failures"
	"github.com/sandboard/sandboard/internal/lifecycle/plans"
	"github.com/sandboard/sandboard/internal/lifecycle/pool"
	"github.com/sandboard/sandboard/internal/lifecycle/proxy"
	"github.com/sandboard/sandboard/internal/lifecycle/selftest"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Options configure an [Engine].
type Options struct {
	Deployment fleet.Deployment
	Store      fleet.Store
	Archiver   fleet.Archiver
	Providers  []sandbox.NamedProvider
	// DefaultProvider takes new sessions. Empty means the first.
	DefaultProvider sandbox.ProviderName
	Profiles        []fleet.Profile
	// Sealer is needed for sessions that have an env.
	Sealer fleet.Sealer
	Policy fleet.Policy
	Logger *slog.Logger
	// Now dates records and decides what is due. Nil means time.Now.
	Now func() time.Time
	// Settle is how long a provider's list may lag behind a create. Zero means 3 s.
	Settle time.Duration
}

// Engine is the lifecycle engine, in parts with one job each. It checks no roles or tenants: package app does.
type Engine struct {
	Sessions    *lifecycle.Sessions
	Checkpoints *lifecycle.Checkpoints
	Scans       *lifecycle.Scans
	Config      *lifecycle.Config
	Resealer    *lifecycle.Resealer

	Files      *work.WorkspaceFiles
	GuestFiles *work.GuestFiles
	Commands   *work.Commands
	Monitor    *work.Monitor
	Diffs      *work.Diffs

	Plans   *plans.Plans
	Policy  *plans.Policy
	Reviews *plans.Reviews

	Proxy    *proxy.Proxy
	Failures *failures.Failures
	Pools    *pool.Pools
	Builds   *builds.Builds
	E2B      *e2bcompat.Sandboxes
	Checks   *selftest.Checks

	core *lifecycle.Core
}

// New checks the providers and returns an engine. It calls none of them, so one
// that is down does not stop the start.
func New(opts Options) (*Engine, error) {
	if err := ident.Check("deployment", string(opts.Deployment)); err != nil {
		return nil, err
	}
	given := fleet.Settings{
		Providers:       opts.Providers,
		DefaultProvider: opts.DefaultProvider,
		Profiles:        opts.Profiles,
		Policy:          opts.Policy,
	}
	first, err := settings.NewVersion(given, &settings.Version{})
	if err != nil {
		return nil, err
	}
	current := &settings.Current{Sealer: opts.Sealer}
	current.Store(first)

	log := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	now := opts.Now
	if now == nil {
		now = time.Now
	}
	return assemble(lifecycle.New(lifecycle.Options{
		Deployment: opts.Deployment,
		Store:      opts.Store,
		Archiver:   opts.Archiver,
		Settings:   current,
		Jobs:       background.New(log, now),
		Log:        log,
		Now:        now,
		Settle:     cmp.Or(opts.Settle, 3*time.Second),
	})), nil
}

func assemble(core *lifecycle.Core) *Engine {
	e := &Engine{
		Sessions:    core.Sessions,
		Checkpoints: core.Checkpoints,
		Scans:       core.Scans,
		Config:      core.Config,
		Resealer:    lifecycle.NewResealer(core),
		core:        core,
	}
	e.Files = work.NewWorkspaceFiles(core)
	e.Proxy = proxy.New(core)
	e.Commands = work.NewCommands(core, e.Proxy)
	e.GuestFiles = work.NewGuestFiles(core, e.Files, e.Commands)
	e.Monitor = work.NewMonitor(core, e.Commands)
	e.Diffs = work.NewDiffs(core, e.Files)
	core.Sessions.UseSetups(e.Commands)
	e.Failures = failures.New(core, e.Proxy)
	e.Pools = pool.New(core, e.Commands)
	e.Builds = builds.New(core, e.Commands, e.Pools)

	e.Plans = plans.New(core)
	e.Policy = plans.NewPolicy(core, e.Plans)
	e.Reviews = plans.NewReviews(core, e.Plans, e.Policy)
	e.E2B = e2bcompat.New(core, e.Commands)
	e.Checks = selftest.New(core)
	return e
}

// Close stops all work and waits for it. Sandboxes are left alone, and what was
// under way is finished by the next start.
func (e *Engine) Close() { e.core.Jobs.Close() }

// Deployment returns the name in this installation's labels.
func (e *Engine) Deployment() fleet.Deployment { return e.core.Deployment }

// Now returns the time by the engine's clock.
func (e *Engine) Now() time.Time { return e.core.Now() }

// Heartbeat renews this replica's uses once. [Engine.Run] does it every second.
func (e *Engine) Heartbeat(ctx context.Context) error { return e.core.Uses.Heartbeat(ctx) }

// Providers describes the configured providers, in their order.
func (e *Engine) Providers() (infos []fleet.ProviderInfo) {
	in := e.core.Settings.Load()
	for _, prov := range in.Configured {
		infos = append(infos, fleet.ProviderInfo{
			Name:         prov.Name,
			Capabilities: prov.Caps,
			Default:      prov.Name == in.DefaultProvider,
			Tenants:      prov.Limit,
			CanList:      prov.Lister != nil,
			CanPause:     prov.Pauser != nil,
			CostPerHour:  prov.CostPerHour,
			Watch:        prov.Watch,
		})
	}
	return infos
}

// Profiles lists those that are configured, and then those of the templates.
func (e *Engine) Profiles() []fleet.Profile { return e.core.Settings.Load().AllProfiles() }

// LoadTemplates lets [Engine.Profiles] show what other replicas have just built.
func (e *Engine) LoadTemplates(ctx context.Context) error { return e.core.DB.LoadTemplates(ctx) }

// IsOutdated reports whether a sandbox differs from a new one in its place.
func (e *Engine) IsOutdated(place fleet.Placement, made fleet.Made) bool {
	return e.core.Settings.Load().IsOutdated(place, made)
}

// DefaultProfile has no name if the tenant has none.
func (e *Engine) DefaultProfile(tenant fleet.Tenant) fleet.Profile {
	return e.core.Settings.DefaultProfile(tenant)
}

// ProfileOf is zero if the session's profile is no longer configured.
func (e *Engine) ProfileOf(session fleet.Session) fleet.Profile {
	profile, _ := e.core.Settings.Profiles().Of(session)
	return profile
}
