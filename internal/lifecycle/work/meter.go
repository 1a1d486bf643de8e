package work

import (
	"iter"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// meter holds the readings of one sandbox.
type meter struct {
	sandbox sandbox.Ref
	tried   time.Time
	usage   fleet.Usage
	// quiet means that next to nothing ran between the last two readings.
	quiet bool
	busy  busySpell
}

// busySpell is a time in which a sandbox has used about a whole core, or more.
type busySpell struct {
	since time.Time
	// shortfall is the CPU time that it has left unused lately. Work makes up for it.
	shortfall time.Duration
}

// add forgives a short rest, or a miner could hide behind one.
func (s *busySpell) add(from, to time.Time, percent float64) {
	const (
		wholeCore   = 85.0
		longestRest = 30 * time.Second
	)
	s.shortfall = max(s.shortfall+time.Duration(float64(to.Sub(from))*(wholeCore-percent)/100), 0)
	switch {
	case s.shortfall > longestRest:
		*s = busySpell{}
	case s.since.IsZero() && percent >= wholeCore:
		*s = busySpell{since: from}
	}
}

func (m *meter) isStale(now time.Time) bool {
	age := now.Sub(m.usage.Latest.Time)
	if m.quiet {
		age -= measureQuiet
	}
	return age > staleAfter
}

// minInterval is the least time over which a share of CPU means anything.
const minInterval = 100 * time.Millisecond

// pairs yields each process that is in both readings.
func pairs(now, before []process.Info) iter.Seq2[*process.Info, process.Info] {
	return func(yield func(*process.Info, process.Info) bool) {
		for i := range now {
			j := slices.IndexFunc(before, func(p process.Info) bool { return p.Identity == now[i].Identity })
			if j >= 0 && !yield(&now[i], before[j]) {
				return
			}
		}
	}
}

// add records a reading, and thins the older ones. It never changes the history in place, because readers hold it.
func (m *meter) add(r process.Resources) {
	last := m.usage
	reading := fleet.Reading{Time: m.tried, Memory: r.Memory, Disk: r.Disk}
	switch elapsed := m.tried.Sub(last.Latest.Time); {
	case elapsed < minInterval:
		reading.CPUPercent = last.Latest.CPUPercent
		r.CPUTime = last.CPUTime
		for now, before := range pairs(r.Processes, last.Processes) {
			now.CPUTime, now.CPUPercent = before.CPUTime, before.CPUPercent
		}
		reading.Time = last.Latest.Time
		m.usage.Resources = r
		m.usage.Latest = reading
		return
	case !m.isStale(m.tried) && r.CPUTime > last.CPUTime:
		reading.CPUPercent = min(100*float64(r.CPUTime-last.CPUTime)/float64(elapsed), 100*r.CPUs)
	}
	if !last.Latest.Time.IsZero() {
		m.busy.add(last.Latest.Time, m.tried, reading.CPUPercent)
	}
	// Processes that end take their time out of the sum, so a sum that falls is no sign of rest.
	m.quiet = !m.isStale(m.tried) && r.CPUTime >= last.CPUTime && reading.CPUPercent < quietBelow
	for now, before := range pairs(r.Processes, last.Processes) {
		share := 100 * float64(now.CPUTime-before.CPUTime) / float64(m.tried.Sub(last.Latest.Time))
		now.CPUPercent = max(min(share, 100*r.CPUs), 0)
	}
	var history []fleet.Reading
	for _, old := range last.History {
		age := m.tried.Sub(old.Time)
		n := len(history) - 1
		step := time.Second
		if age > usageFine {
			step = time.Minute
		}
		if n > 0 && old.Time.Truncate(step).Equal(history[n].Time.Truncate(step)) {
			// The peak is what explains a kill.
			history[n] = fleet.Reading{
				Time:       old.Time,
				CPUPercent: max(history[n].CPUPercent, old.CPUPercent),
				Memory:     max(history[n].Memory, old.Memory),
				Disk:       old.Disk,
			}
		} else if age < usageKept {
			history = append(history, old)
		}
	}
	m.usage = fleet.Usage{Session: last.Session, Resources: r, Latest: reading, History: append(history, reading), BusySince: m.busy.since}
}
