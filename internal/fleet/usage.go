package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// Reading is what a sandbox used at one moment.
type Reading struct {
	Time time.Time
	// CPUPercent is 100 for one busy core.
	CPUPercent   float64
	Memory, Disk int64
}

// Usage is what a session's sandbox uses, and has used in the last hour.
type Usage struct {
	Session SessionKey
	// Resources and Latest are zero unless the sandbox runs and has just been measured.
	process.Resources
	Latest Reading
	// History is oldest first.
	History []Reading
	// BusySince is when it began to keep a whole core busy, or zero if it does not.
	BusySince time.Time
	// Problem says why it cannot be measured.
	Problem string
}

// MiningAfter is how long a sandbox keeps a core busy before it is pointed out.
const MiningAfter = 10 * time.Minute

// Miners returns those that have been busy for that long, the busiest first.
func Miners(all map[SessionKey]Usage, now time.Time) (miners []Usage) {
	for _, usage := range all {
		if !usage.BusySince.IsZero() && now.Sub(usage.BusySince) >= MiningAfter {
			miners = append(miners, usage)
		}
	}
	// Whole cores keep the order steady from one reading to the next.
	cores := func(u Usage) float64 { return math.Round(u.Latest.CPUPercent / 100) }
	slices.SortFunc(miners, func(a, b Usage) int {
		return cmp.Or(cmp.Compare(cores(b), cores(a)), a.BusySince.Compare(b.BusySince), cmp.Compare(a.Session.String(), b.Session.String()))
	})
	return miners
}

// nearLimit is the share of a limit from which a sandbox is pointed out.
const nearLimit = 0.9

// Current reports whether there is a reading of the present.
func (u Usage) Current() bool { return !u.Latest.Time.IsZero() }

// NearMemoryLimit reports whether a command may soon be killed.
func (u Usage) NearMemoryLimit() bool {
	return u.MemoryLimit > 0 && float64(u.Memory) >= nearLimit*float64(u.MemoryLimit)
}

// NearDiskLimit reports whether writes may soon fail.
func (u Usage) NearDiskLimit() bool {
	return u.DiskLimit > 0 && float64(u.Disk) >= nearLimit*float64(u.DiskLimit)
}
