// Package pool keeps sandboxes that belong to no session yet: it fills warm pools, and deletes what they no longer need.
// The core takes a spare for a session. Only the provider's mark, which can be set once, says who has won one.
package pool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/lifecycle/work"
)

const (
	// TendEvery is how soon a pool begins to refill.
	TendEvery = time.Second
	// makingAtOnce is the pace of one pool, over all replicas. Users' own creates must not queue behind it.
	makingAtOnce = 2
	// longestWait keeps what a setup has fetched from growing old.
	longestWait = 24 * time.Hour
	// longestTake is well past the time in which a taken spare is marked, or never will be.
	longestTake = 4 * settings.CallTimeout
)

// Pools looks after the spares of an engine.
type Pools struct {
	db         *lifecycle.DB
	settings   *settings.Current
	jobs       *background.Runner
	guard      *lifecycle.RollbackGuard
	deployment fleet.Deployment
	now        func() time.Time

	commands *work.Commands
}

// New returns the pools of an engine.
func New(core *lifecycle.Core, commands *work.Commands) *Pools {
	return &Pools{
		db:         core.DB,
		settings:   core.Settings,
		jobs:       core.Jobs,
		guard:      core.Guard,
		deployment: core.Deployment,
		now:        core.Now,
		commands:   commands,
	}
}

// census counts one pool's spares.
type census struct {
	settings.Pool
	waiting int
	making  int
	// renewing means that one is being replaced for its age.
	renewing bool
}

// Tend starts whatever brings the pools nearer to the configuration.
func (p *Pools) Tend(ctx context.Context, started *background.Started) error {
	spares, err := p.db.Spares(ctx)
	if err := cmp.Or(err, p.db.LoadTemplates(ctx)); err != nil {
		return err
	}
	in, err := p.db.Installation(ctx)
	if err != nil {
		return err
	}
	counts := map[fleet.ProfileName]*census{}
	for _, pool := range p.settings.Load().Pools() {
		if _, cordoned := in.Cordons[pool.On.Name]; !cordoned {
			counts[pool.Name] = &census{Pool: pool}
		}
	}
	for _, spare := range spares {
		if !p.keeps(spare, counts[spare.Profile]) {
			started.Add(p.jobs.Start("discard spare/"+string(spare.ID), func(ctx context.Context) error {
				return p.discardIfStill(ctx, spare)
			}))
		}
	}
	for _, count := range counts {
		p.refill(*count, in, started)
	}
	return p.endStaleAlarms(ctx, in, counts)
}

// keeps counts a spare, and reports whether it is to be left alone. The count is nil if its profile has no pool.
func (p *Pools) keeps(spare fleet.Spare, count *census) bool {
	current := count != nil && count.Recipe == spare.Recipe
	age := p.now().Sub(spare.Since)
	switch spare.State {
	case fleet.SpareMaking:
		if current {
			count.making++
		}
		return false // Only its lease shows whether anyone is still at it.
	case fleet.SpareWaiting:
		if !current || count.waiting >= count.Warm {
			return false
		}
		// Spares that were made together are replaced one by one.
		if age > longestWait && !count.renewing {
			count.renewing = true
			return false
		}
		count.waiting++
		return true
	case fleet.SpareTaken:
		return age < longestTake
	default:
		return false
	}
}

// endStaleAlarms forgets the failures of pools that are no longer kept.
func (p *Pools) endStaleAlarms(ctx context.Context, in fleet.Installation, kept map[fleet.ProfileName]*census) error {
	var failures []error
	for name := range in.Pools {
		if kept[name] == nil {
			failures = append(failures, p.db.RecordSpares(ctx, lifecycle.Lease{}, func(rec lifecycle.SpareRecord) error {
				endAlarm(rec, name)
				return nil
			}))
		}
	}
	return errors.Join(failures...)
}

// Waiting counts, by profile, the spares that a session could take now.
func (p *Pools) Waiting(ctx context.Context) (map[fleet.ProfileName]int, error) {
	recipes := map[fleet.ProfileName]fleet.Recipe{}
	for _, pool := range p.settings.Load().Pools() {
		recipes[pool.Name] = pool.Recipe
	}
	spares, err := p.db.Spares(ctx)
	waiting := map[fleet.ProfileName]int{}
	for _, spare := range spares {
		if spare.State == fleet.SpareWaiting && spare.Recipe == recipes[spare.Profile] {
			waiting[spare.Profile]++
		}
	}
	return waiting, err
}
