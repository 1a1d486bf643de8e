package plans

import (
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// Policy does what is due without being asked: it pauses, reaps and expires.
type Policy struct {
	db       *lifecycle.DB
	settings *settings.Current
	jobs     *background.Runner
	guard    *lifecycle.RollbackGuard
	now      func() time.Time

	checkpoints *lifecycle.Checkpoints
	scans       *lifecycle.Scans
	plans       *Plans
	sessions    *lifecycle.Sessions
	metering    *lifecycle.Metering
}

// NewPolicy returns the policy, which acts through plans.
func NewPolicy(core *lifecycle.Core, plans *Plans) *Policy {
	return &Policy{
		db:          core.DB,
		settings:    core.Settings,
		jobs:        core.Jobs,
		guard:       core.Guard,
		now:         core.Now,
		checkpoints: core.Checkpoints,
		scans:       core.Scans,
		sessions:    core.Sessions,
		metering:    core.Metering,
		plans:       plans,
	}
}

// InForce returns the rules in force.
func (p *Policy) InForce() fleet.Policy { return p.settings.Policy() }
