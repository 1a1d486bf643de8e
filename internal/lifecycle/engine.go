package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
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

// Engine is the lifecycle engine, in parts with one job each. It checks no
// roles or tenants: package app does.
type Engine struct {
	Sessions    *Sessions
	Files       *Files
	Processes   *Processes
	Filesystems *Filesystems
	E2B         *E2B
	Monitor     *Monitor
	Scans       *Scans
	Plans       *Plans
	Saves       *Saves
	Diffs       *Diffs
	Policy      *Policy
	Reviews     *Reviews
	Config      *Config
	Checks      *Checks

	*core
	removals *removals
	uses     *uses
	metering *metering
}

// New checks the providers and returns an engine. It calls none of them, so one
// that is down does not stop the start.
func New(opts Options) (*Engine, error) {
	if err := ident.Check("deployment", string(opts.Deployment)); err != nil {
		return nil, err
	}
	first, err := newSettings(fleet.Settings{Providers: opts.Providers, DefaultProvider: opts.DefaultProvider, Profiles: opts.Profiles, Policy: opts.Policy}, &settings{})
	if err != nil {
		return nil, err
	}
	shared := &core{
		deployment: opts.Deployment,
		store:      opts.Store,
		archiver:   opts.Archiver,
		sealer:     opts.Sealer,
		log:        cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		now:        opts.Now,
		settle:     cmp.Or(opts.Settle, 3*time.Second),
	}
	if shared.now == nil {
		shared.now = time.Now
	}
	shared.settings.Store(first)
	shared.ctx, shared.cancel = context.WithCancel(context.Background())
	return assemble(shared), nil
}

// assemble gives each part the parts that it calls. None calls one made after it, but
// for the setup of a sandbox, which is a command that a resolve waits for.
func assemble(shared *core) *Engine {
	e := &Engine{core: shared}
	shared.guard = &rollbackGuard{core: shared, checked: make(chan struct{})}
	e.Saves = &Saves{core: shared, transfers: semaphore.NewWeighted(backgroundTransfers)}
	e.removals = &removals{core: shared, saves: e.Saves}
	e.Sessions = &Sessions{core: shared, saves: e.Saves, removals: e.removals}
	e.Scans = &Scans{core: shared, saves: e.Saves, sessions: e.Sessions}
	e.uses = &uses{core: shared, scans: e.Scans, sessions: e.Sessions}
	e.Files = &Files{core: shared, saves: e.Saves, uses: e.uses}
	e.Diffs = &Diffs{core: shared, saves: e.Saves, files: e.Files, scans: semaphore.NewWeighted(liveDiffs)}
	e.Processes = &Processes{core: shared, scans: e.Scans, uses: e.uses}
	e.Sessions.UseSetups(e.Processes)
	e.Filesystems = &Filesystems{core: shared, files: e.Files, processes: e.Processes, uses: e.uses}
	e.E2B = &E2B{core: shared, sessions: e.Sessions, saves: e.Saves, processes: e.Processes}
	e.Monitor = &Monitor{core: shared, processes: e.Processes, meters: map[fleet.SessionKey]*meter{}}
	e.Plans = &Plans{core: shared, saves: e.Saves, uses: e.uses, scans: e.Scans, tasks: &Tasks{core: shared, removals: e.removals, sessions: e.Sessions, scans: e.Scans}}
	e.Plans.moves = &moves{core: shared, saves: e.Saves, sessions: e.Sessions, removals: e.removals}
	e.Plans.erasures = newErasures(shared, e.Saves, e.Sessions)
	e.metering, e.Config = &metering{core: shared}, &Config{core: shared}
	e.Policy = &Policy{core: shared, metering: e.metering, saves: e.Saves, sessions: e.Sessions, scans: e.Scans, plans: e.Plans}
	e.Reviews = &Reviews{core: shared, plans: e.Plans, rules: e.Policy}
	e.Checks = &Checks{core: shared, scans: e.Scans}
	return e
}

// Close stops all work and waits for it. Sandboxes are left alone, and what was
// under way is finished by the next start.
func (e *Engine) Close() {
	e.closing.Lock()
	e.cancel()
	e.closing.Unlock()
	e.running.Wait()
}

// Deployment returns the name in this installation's labels.
func (e *Engine) Deployment() fleet.Deployment { return e.deployment }

// Now returns the time by the engine's clock.
func (e *Engine) Now() time.Time { return e.now() }

// Providers describes the configured providers, in their order.
func (e *Engine) Providers() (infos []fleet.ProviderInfo) {
	in := e.settings.Load()
	for _, prov := range in.providers {
		infos = append(infos, fleet.ProviderInfo{
			Name: prov.Name, Capabilities: prov.caps, Default: prov.Name == in.DefaultProvider, Tenants: prov.tenants,
			CanList: prov.Lister != nil, CanPause: prov.Pauser != nil, CostPerHour: prov.CostPerHour, Watch: prov.Watch,
		})
	}
	return infos
}

// Profiles lists those that are configured.
func (e *Engine) Profiles() []fleet.Profile { return e.profiles().all }

// ShapeOf is what the session's profile asks for. It is zero if that is no longer configured.
func (e *Engine) ShapeOf(session fleet.Session) sandbox.Shape {
	profile, _ := e.profiles().of(session)
	return profile.Shape
}
