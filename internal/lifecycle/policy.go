package lifecycle

import "github.com/sandboard/sandboard/internal/fleet"

// Policy does what is due without being asked: it pauses, reaps and expires.
type Policy struct {
	*core
	saves    *Saves
	scans    *Scans
	plans    *Plans
	sessions *Sessions
	metering *metering
}

// InForce returns the rules in force.
func (p *Policy) InForce() fleet.Policy { return p.policy() }
