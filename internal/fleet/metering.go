package fleet

import (
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// MeterKind is what a sandbox's time counts as.
type MeterKind string

// The kinds. A sandbox whose kind is empty counts as nothing.
const (
	MeterRunning MeterKind = "running"
	// MeterLeaked runs, and serves no session.
	MeterLeaked MeterKind = "leaked"
	// MeterIdle was paused by policy, and so saves what it would cost.
	MeterIdle MeterKind = "idle"
)

// Meter is how one sandbox's time is counted.
type Meter struct {
	Sandbox     sandbox.Ref
	Session     SessionKey
	User        string
	Kind        MeterKind
	CostPerHour float64
}

// Seconds is a sum of time. A large fleet's would overflow a [time.Duration] within days.
type Seconds float64

// Hours returns the time in hours.
func (s Seconds) Hours() float64 { return float64(s) / 3600 }

// Amounts are time and estimated cost. Running and Cost include what leaked.
type Amounts struct {
	Running, Leaked, Idle Seconds
	Cost, LeakCost, Saved float64
}

// Plus returns the sum of two amounts.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{
		Running:  a.Running + b.Running,
		Leaked:   a.Leaked + b.Leaked,
		Idle:     a.Idle + b.Idle,
		Cost:     a.Cost + b.Cost,
		LeakCost: a.LeakCost + b.LeakCost,
		Saved:    a.Saved + b.Saved,
	}
}

// DayUsage is what a tenant used of one provider on one day.
type DayUsage struct {
	Day      time.Time
	Tenant   Tenant
	Provider sandbox.ProviderName
	Amounts
	// StoredBytes is what checkpoints took at the day's end, or take now.
	StoredBytes int64
}

// TenantUsage is what a tenant used in some days.
type TenantUsage struct {
	Tenant Tenant
	Amounts
	// StoredBytes is that of the last of the days.
	StoredBytes int64
	// Sessions counts the tenant's present sessions, and Live those of them that have a sandbox.
	Sessions, Live int
}

// Consumer is a user, or a session and its user, with what it ran.
type Consumer struct {
	Session     SessionID
	User, Title string
	Running     Seconds
	Cost        float64
}

// Ranking has the consumers that cost most.
type Ranking struct {
	Top []Consumer
	// Partial means that one who was never among a day's largest could be missing.
	Partial bool
}

const oneDay = 24 * time.Hour

// DayOf returns the midnight, in UTC, at which a time's day began.
func DayOf(t time.Time) time.Time { return t.UTC().Truncate(oneDay) }

// Days is a range of whole days in UTC. Both ends are included.
type Days struct{ First, Last time.Time }

// LastDays returns the n days that end with the day of now.
func LastDays(n int, now time.Time) Days {
	today := DayOf(now)
	return Days{First: today.AddDate(0, 0, 1-n), Last: today}
}

// Has reports whether a day is in the range.
func (d Days) Has(day time.Time) bool { return !day.Before(d.First) && !day.After(d.Last) }

// Count returns the number of days. It is zero for a range that ends before it begins.
func (d Days) Count() int { return max(0, int(d.Last.Sub(d.First)/oneDay)+1) }

// Clip narrows the range to another.
func (d Days) Clip(to Days) Days {
	if d.First.Before(to.First) {
		d.First = to.First
	}
	if d.Last.After(to.Last) {
		d.Last = to.Last
	}
	return d
}

// SplitByDay yields each day that a period touches, with the part of the period that lies in it.
func SplitByDay(from, to time.Time) iter.Seq2[time.Time, Seconds] {
	return func(yield func(time.Time, Seconds) bool) {
		for !from.After(to) {
			next := DayOf(from).Add(oneDay)
			inDay := min(next.Sub(from), to.Sub(from))
			if !yield(DayOf(from), Seconds(inDay.Seconds())) {
				return
			}
			from = next
		}
	}
}
