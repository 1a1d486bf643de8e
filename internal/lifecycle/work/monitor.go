package work

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// MeasureEvery is how often a sandbox is measured when nobody is looking.
	MeasureEvery = 10 * time.Second
	// measureQuiet is how often one is measured that did nothing before its last reading, and has had no use since.
	measureQuiet = time.Minute
	// measureAsked is how often a sandbox is measured for someone who is looking.
	measureAsked = 2 * time.Second
	// reconnectEvery is how often a sandbox with no connected guest is tried, since that costs more.
	reconnectEvery = 2 * time.Minute
	// staleAfter is how long a reading counts as current.
	staleAfter = 3 * MeasureEvery
	// quietBelow is the percentage of a core that a guest and the ticks of its clock account for.
	quietBelow = 0.5
	// Readings are kept for usageKept, and thinned to one a minute after usageFine.
	usageKept = time.Hour
	usageFine = 5 * time.Minute
)

// Monitor measures what running sandboxes use. It keeps its readings in memory, so
// each replica has its own. It never wakes a sandbox, and is not activity.
type Monitor struct {
	db       *lifecycle.DB
	settings *settings.Current
	jobs     *background.Runner
	now      func() time.Time

	commands *Commands

	mu     sync.Mutex
	meters map[fleet.SessionKey]*meter
}

// NewMonitor returns a monitor that has no readings yet.
func NewMonitor(core *lifecycle.Core, commands *Commands) *Monitor {
	return &Monitor{
		db:       core.DB,
		settings: core.Settings,
		jobs:     core.Jobs,
		now:      core.Now,
		commands: commands,
		meters:   map[fleet.SessionKey]*meter{},
	}
}

// Measure asks the sandbox now, and starts its guest if need be.
func (m *Monitor) Measure(ctx context.Context, key fleet.SessionKey) (fleet.Usage, error) {
	for {
		err := m.commands.withHost(ctx, key, func(ref sandbox.Ref, host sandbox.Host) error {
			prov, err := m.settings.Provider(ref.Provider)
			if err != nil {
				return err
			}
			if err := prov.CanMeasure(); err != nil {
				return err
			}
			return m.read(ctx, key, ref, host, true)
		})
		usage := m.Usage(key)
		n := len(usage.History)
		hasRecentPair := n > 1 && usage.Latest.Time.Sub(usage.History[n-2].Time) < staleAfter
		if err != nil || hasRecentPair {
			return usage, err
		}
		// The share of CPU takes two readings.
		if err := background.Sleep(ctx, 2*minInterval); err != nil {
			return usage, err
		}
	}
}

// Look returns what is known, and has it brought up to date for the next look.
func (m *Monitor) Look(ctx context.Context, session fleet.Session) fleet.Usage {
	key := session.Key
	prov := m.settings.Configured(session.Provider)
	usage := m.Usage(key)
	switch {
	case prov == nil || session.Watched || session.State() != fleet.SessionRunning:
		return fleet.Usage{Session: key, History: usage.History}
	case prov.CanMeasure() != nil:
		usage.Problem = prov.CanMeasure().Error()
	case m.due(key, measureAsked):
		done := m.jobs.Start("measure/"+key.String(), func(ctx context.Context) error {
			_ = m.read(ctx, key, session.Binding(), prov.Hosts.Host(session.Sandbox), true) // The page shows a failure.
			return nil
		})
		ctx, cancel := context.WithTimeout(ctx, 150*time.Millisecond)
		defer cancel()
		if done != nil && background.Await(ctx, done) == nil {
			usage = m.Usage(key)
		}
	}
	return usage
}

// Usage returns a session's readings from memory. It does no I/O.
func (m *Monitor) Usage(key fleet.SessionKey) fleet.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	meter := m.meters[key]
	if meter == nil {
		return fleet.Usage{Session: key}
	}
	if meter.isStale(m.now()) {
		return fleet.Usage{Session: key, History: meter.usage.History, Problem: meter.usage.Problem}
	}
	return meter.usage
}

// Current returns the readings that are not stale, for the tenants in scope.
func (m *Monitor) Current(scope fleet.Scope) (all []fleet.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, meter := range m.meters {
		if scope.Has(key.Tenant) && !meter.isStale(m.now()) {
			all = append(all, meter.usage)
		}
	}
	return all
}

// MeasureAll asks each running sandbox that has a guest, and starts none.
func (m *Monitor) MeasureAll(ctx context.Context) error {
	m.forgetOld()
	var calls errgroup.Group
	calls.SetLimit(16)
	running := m.db.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{State: fleet.SessionRunning})
	err := fleet.Each(running, func(session fleet.Session) {
		prov := m.settings.Configured(session.Provider)
		if prov == nil || prov.CanMeasure() != nil || !session.Ready() || session.Watched {
			return
		}
		m.commands.proxy.KeepCarrying(session)
		m.commands.checkpoints.KeepFollowing(session)
		if m.isResting(session) {
			return
		}
		if prov.Hosts.Connected(session.Sandbox) || m.due(session.Key, reconnectEvery) {
			calls.Go(func() error {
				return m.read(ctx, session.Key, session.Binding(), prov.Hosts.Host(session.Sandbox), false)
			})
		}
	})
	_ = calls.Wait() // Each session's page shows its own failure.
	return err
}

func (m *Monitor) isResting(session fleet.Session) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	meter := m.meters[session.Key]
	if meter == nil || !meter.quiet || meter.sandbox != session.Binding() {
		return false
	}
	used := fleet.Later(session.LastActive, session.Saving.LastWork).After(meter.tried)
	// Half a round is allowed for, so that the wait does not grow by a whole one.
	return !used && m.now().Sub(meter.tried) < measureQuiet-MeasureEvery/2
}

func (m *Monitor) due(key fleet.SessionKey, every time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	meter := m.meters[key]
	return meter == nil || m.now().Sub(meter.tried) >= every
}

func (m *Monitor) forgetOld() {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.meters, func(_ fleet.SessionKey, meter *meter) bool {
		return m.now().Sub(meter.tried) > usageKept
	})
}

func (m *Monitor) read(
	ctx context.Context,
	key fleet.SessionKey,
	ref sandbox.Ref,
	host sandbox.Host,
	start bool,
) error {
	ctx, cancel := context.WithTimeout(ctx, MeasureEvery)
	defer cancel()
	resources, err := host.Resources(ctx, start)
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.meters[key]
	if current == nil || current.sandbox != ref {
		current = &meter{sandbox: ref, usage: fleet.Usage{Session: key}}
		m.meters[key] = current
	}
	current.tried = m.now()
	if err == nil {
		current.add(resources)
		return nil
	}
	current.quiet = false
	current.usage = fleet.Usage{Session: key, History: current.usage.History}
	if errs.CodeOf(err) != errs.CodeInternal {
		current.usage.Problem = err.Error()
	} else if !errors.Is(err, sandbox.ErrNoGuest) {
		current.usage.Problem = "the sandbox does not answer"
	}
	return err
}
