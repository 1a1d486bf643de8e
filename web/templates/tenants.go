package templates

import (
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/fleet"
)

// Period is the days that a page of usage covers.
type Period struct {
	// Asked is what the form holds, and Shown the part of it that is Known.
	Asked, Shown, Known fleet.Days
	// Refusal says what is wrong with the dates in Since and Until.
	Since, Until, Refusal string
}

type preset struct {
	name string
	fleet.Days
}

func presets(now time.Time) []preset {
	month := fleet.DayOf(now).AddDate(0, 0, 1-now.UTC().Day())
	return []preset{
		{"7 days", fleet.LastDays(7, now)}, {"30 days", fleet.LastDays(30, now)},
		{"Last month", fleet.Days{First: month.AddDate(0, -1, 0), Last: month.AddDate(0, 0, -1)}},
	}
}

func isoDay(t time.Time) string  { return t.Format(time.DateOnly) }
func longDay(t time.Time) string { return t.Format("2 Jan 2006") }

// pairs are the parameters that carry the period to another page.
func (p Period) pairs() []string {
	return []string{"since", isoDay(p.Asked.First), "until", isoDay(p.Asked.Last)}
}

func (p Period) note() string {
	known := "Usage is known from " + longDay(p.Known.First) + "."
	if p.Shown.Count() == 0 {
		return "Nothing was counted on these days. " + known
	}
	return longDay(p.Shown.First) + " to " + longDay(p.Shown.Last) + ", in UTC. " + known
}

// TenantsView is one page of tenants, the costliest first.
type TenantsView struct {
	Period
	Listing[fleet.TenantUsage]
	// Total is of all pages.
	Total  fleet.TenantUsage
	Count  int
	Policy fleet.Policy
	Priced bool
}

// TenantView is one tenant's usage and rules.
type TenantView struct {
	Period
	fleet.TenantUsage
	// Days has an entry for each day that is shown.
	Days               []fleet.Amounts
	Users, TopSessions fleet.Ranking
	Rules              fleet.Rules
	// OwnRules means that the configuration has an entry for it.
	OwnRules bool
	Default  fleet.ProfileSummary
	Priced   bool
}

// TenantPath is the path of a tenant's page, without the base.
func TenantPath(tenant fleet.Tenant) string { return "/tenants/" + url.PathEscape(string(tenant)) }

// hours never shows time that was used as none.
func hours(s fleet.Seconds) string {
	switch h := s.Hours(); {
	case s == 0:
		return "0 h"
	case h < 0.05:
		return "<0.1 h"
	case h < 100:
		return fmt.Sprintf("%.1f h", h)
	default:
		return Number(int64(math.Round(h))) + " h"
	}
}

// cost has cents at every size, so that a column lines up and adds up.
func cost(amount float64) string {
	if amount > 0 && amount < 0.005 {
		return "<$0.01"
	}
	return "$" + humanize.FormatFloat("#,###.##", max(amount, 0))
}

// dayChart is a bar for each day: its cost, or where there are no prices, its hours.
type dayChart struct {
	TenantView
	top float64
	// unknown counts the days before the first that is known, which keep a few bars from filling the chart.
	unknown int
}

func (v TenantView) chart() dayChart {
	c, peak := dayChart{TenantView: v}, 0.0
	for _, day := range v.Days {
		all, _ := c.measure(day)
		peak = max(peak, all)
	}
	c.unknown = max(0, min(fleet.Days{First: v.Asked.First, Last: v.Shown.Last}.Count(), 14)-len(v.Days))
	// The axis counts in cents, or in tenths of an hour.
	unit := pick(v.Priced, 0.01, 0.1)
	c.top = float64(axisTop(int(math.Ceil(peak/unit)))) * unit
	return c
}

func (c dayChart) measure(a fleet.Amounts) (all, leaked float64) {
	if c.Priced {
		return a.Cost, a.LeakCost
	}
	return a.Running.Hours(), a.Leaked.Hours()
}

func (c dayChart) label(value float64) string {
	return pick(c.Priced, cost(value), hours(fleet.Seconds(value*3600)))
}

func (c dayChart) viewBox() string {
	return fmt.Sprintf("0 0 %d %d", (c.unknown+len(c.Days))*barPitch, chartHeight)
}

func (c dayChart) segments(a fleet.Amounts) []segment {
	all, leaked := c.measure(a)
	level := func(value float64) int { return chartHeight - int(math.Round(value*chartHeight/c.top)) }
	return []segment{{"running", level(all - leaked), chartHeight - level(all-leaked)}, {"leaked", level(all), level(all-leaked) - level(all)}}
}

func (c dayChart) describe(i int) string {
	a := c.Days[i]
	return longDay(c.Shown.First.AddDate(0, 0, i)) + ": " + hours(a.Running) + pick(c.Priced, ", "+cost(a.Cost), "") +
		pick(a.Leaked > 0, ", of which "+pick(c.Priced, cost(a.LeakCost), hours(a.Leaked))+" leaked", "")
}

// rule is a setting in words.
type rule struct{ name, value string }

func rulesInWords(r fleet.Rules) []rule {
	after := func(d time.Duration, otherwise string) string { return pick(d > 0, period(d), otherwise) }
	return []rule{
		{"Pause when idle for", after(r.PauseAfter, "Off")},
		{"Reap when idle for", after(r.ReapAfter, "Off")},
		{"Orphans and duplicates", pick(r.AutoReap, "Reaped", "An admin may reap") + pick(r.OrphanGrace > 0, " after "+period(r.OrphanGrace), " at once")},
		{"Checkpoint after", after(r.CheckpointAfter, "Off")},
		{"Keep checkpoints for", after(r.KeepArchives, "Ever")},
		{"Keep output for", after(r.KeepOutput, "Not stored")},
		{"Keep ended sessions for", after(r.KeepEnded, "Ever")},
		{"Most sandboxes", pick(r.MaxLive > 0, Number(r.MaxLive), "No limit")},
	}
}

func liveOf(live, limit int) string { return Number(live) + pick(limit > 0, " of "+Number(limit), "") }
