// Package lifecycle is the core of the engine. It keeps each session bound to one sandbox, compares
// providers with the database, saves files, and moves and removes sandboxes without losing work.
// These share one transaction, [change], which never leaves this package: the packages below it
// get verbs, and the narrow records of record.go. binding.go is where a binding or an epoch changes.
//
// Every change follows one shape: commit the intent, call the provider outside any transaction, then
// commit the result if nobody has interrupted. [Core.StartUnfinished] finishes what a crash leaves.
package lifecycle

import (
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// Options are what the core is built on.
type Options struct {
	Deployment fleet.Deployment
	Store      fleet.Store
	Archiver   fleet.Archiver
	Settings   *settings.Current
	Jobs       *background.Runner
	Log        *slog.Logger
	// Now dates records and decides what is due.
	Now func() time.Time
	// Settle is how long a provider's list may lag behind a create.
	Settle time.Duration
}

// Core lists the core's parts, and what they are built on, for the other packages to pick from.
type Core struct {
	Deployment      fleet.Deployment
	DB              *DB
	CheckpointStore CheckpointStore
	Settings        *settings.Current
	Jobs            *background.Runner
	Log             *slog.Logger
	Now             func() time.Time

	Guard       *RollbackGuard
	Imports     *Imports
	Checkpoints *Checkpoints
	Sessions    *Sessions
	Scans       *Scans
	Uses        *Uses
	Moves       *Moves
	Erasures    *Erasures
	Tasks       *Tasks
	Metering    *Metering
	Config      *Config

	removals *removals
}

// New gives each part the parts that it calls. None calls one that is made after it.
func New(opts Options) *Core {
	flights := &inFlight{}
	checks := &recentChecks{}
	core := &Core{
		Deployment: opts.Deployment,
		DB: &DB{
			Reader:   opts.Store,
			store:    opts.Store,
			settings: opts.Settings,
			inFlight: flights,
			now:      opts.Now,
		},
		CheckpointStore: CheckpointStore{Archiver: opts.Archiver, deployment: opts.Deployment},
		Settings:        opts.Settings,
		Jobs:            opts.Jobs,
		Log:             opts.Log,
		Now:             opts.Now,
	}
	healths := &health{db: core.DB, settings: core.Settings}
	renewing := &renewals{db: core.DB, settings: core.Settings, jobs: core.Jobs, log: core.Log}
	core.Guard = &RollbackGuard{
		db:              core.DB,
		settings:        core.Settings,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		deployment:      core.Deployment,
		log:             core.Log,
		now:             core.Now,
		checked:         make(chan struct{}),
	}
	core.Imports = &Imports{
		db:              core.DB,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		deployment:      core.Deployment,
		log:             core.Log,
		now:             core.Now,
	}
	core.Checkpoints = &Checkpoints{
		db:              core.DB,
		settings:        core.Settings,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		renewals:        renewing,
		inFlight:        flights,
		deployment:      core.Deployment,
		log:             core.Log,
		now:             core.Now,
		transfers:       semaphore.NewWeighted(backgroundTransfers),
	}
	core.removals = &removals{
		db:          core.DB,
		settings:    core.Settings,
		jobs:        core.Jobs,
		guard:       core.Guard,
		log:         core.Log,
		now:         core.Now,
		checkpoints: core.Checkpoints,
	}
	core.Sessions = &Sessions{
		db:              core.DB,
		settings:        core.Settings,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		health:          healths,
		renewals:        renewing,
		inFlight:        flights,
		recentChecks:    checks,
		deployment:      core.Deployment,
		settle:          opts.Settle,
		log:             core.Log,
		now:             core.Now,
		checkpoints:     core.Checkpoints,
		removals:        core.removals,
		limits:          &limits{db: core.DB},
	}
	core.Scans = &Scans{
		db:         core.DB,
		settings:   core.Settings,
		jobs:       core.Jobs,
		guard:      core.Guard,
		imports:    core.Imports,
		health:     healths,
		deployment: core.Deployment,
		now:        core.Now,
		sessions:   core.Sessions,
	}
	core.Uses = &Uses{
		db:           core.DB,
		settings:     core.Settings,
		jobs:         core.Jobs,
		imports:      core.Imports,
		health:       healths,
		renewals:     renewing,
		inFlight:     flights,
		recentChecks: checks,
		now:          core.Now,
		scans:        core.Scans,
		sessions:     core.Sessions,
		checkpoints:  core.Checkpoints,
	}
	core.Moves = &Moves{
		db:              core.DB,
		settings:        core.Settings,
		jobs:            core.Jobs,
		checkpointStore: core.CheckpointStore,
		health:          healths,
		renewals:        renewing,
		now:             core.Now,
		checkpoints:     core.Checkpoints,
		sessions:        core.Sessions,
		removals:        core.removals,
	}
	core.Erasures = &Erasures{
		db:              core.DB,
		settings:        core.Settings,
		checkpointStore: core.CheckpointStore,
		guard:           core.Guard,
		imports:         core.Imports,
		deployment:      core.Deployment,
		settle:          opts.Settle,
		now:             core.Now,
		checkpoints:     core.Checkpoints,
		sessions:        core.Sessions,
		turns:           semaphore.NewWeighted(erasuresAtOnce),
	}
	core.Tasks = &Tasks{
		db:         core.DB,
		settings:   core.Settings,
		guard:      core.Guard,
		imports:    core.Imports,
		deployment: core.Deployment,
		sessions:   core.Sessions,
		scans:      core.Scans,
		removals:   core.removals,
	}
	core.Metering = &Metering{db: core.DB}
	core.Config = &Config{db: core.DB, settings: core.Settings}
	return core
}
