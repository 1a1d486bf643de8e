package templates

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// FailuresView is one page of the groups of failures.
type FailuresView struct {
	Listing[fleet.FailureGroup]
	Tenants Tenants
	Tenant  fleet.Tenant
	Text    string
	Range   FailureRange
	Muted   bool
	// NeedsReason means that the texts are blank until the viewer gives one.
	NeedsReason bool
}

// FailureView is one group, with a page of its steps.
type FailureView struct {
	fleet.FailureGroup
	Steps       Listing[fleet.FoundCommand]
	NeedsReason bool
}

// FailureRange is the value of the range parameter.
type FailureRange string

// The ranges.
const (
	FailuresOfADay  FailureRange = ""
	FailuresOfAWeek FailureRange = "week"
)

// Length is how far back it reaches.
func (r FailureRange) Length() time.Duration {
	return pick(r == FailuresOfAWeek, 7*day, fleet.FailureWindow)
}

func (r FailureRange) name() string { return pick(r == FailuresOfAWeek, "7 days", "24 hours") }

// FailurePath is the path of a group's page, without the base.
func FailurePath(id fleet.GroupID) string {
	return string(SectionFailures) + "/" + url.PathEscape(string(id))
}

func faultTitle(fault fleet.Fault) string {
	return cmp.Or(fault.Text, pick(fault.Kind == fleet.FaultRefused, "A refused host", "An error"))
}

// clock leaves out the date of a time that is today's.
func clock(t, now time.Time) string {
	today := t.UTC().Format(time.DateOnly) == now.UTC().Format(time.DateOnly)
	return t.UTC().Format(pick(today, "15:04 UTC", "2 Jan, 15:04 UTC"))
}

// groupSummary reads like "14 users of 3 tenants, since 13:27 UTC, all on python:3.13".
func groupSummary(g fleet.FailureGroup, now time.Time) string {
	tenants := Plural(len(g.Tenants), "tenant", "tenants")
	if len(g.Tenants) == 1 {
		tenants = string(g.Tenants[0])
	}
	summary := Plural(g.Users, "user", "users") + " of " + tenants + ", since " + clock(g.First, now)
	on := pick(g.Users > 1, ", all on ", ", on ")
	switch {
	case len(g.Images) == 1 && g.Images[0] != "":
		return summary + on + sandbox.ImageTitle(g.Images[0])
	case len(g.Profiles) == 1 && g.Profiles[0] != "":
		return summary + on + "profile " + string(g.Profiles[0])
	}
	return summary
}

func imageTitles(images []string) (titles []string) {
	for _, image := range images {
		titles = append(titles, sandbox.ImageTitle(image))
	}
	return titles
}

// firstFew names the start of a list, without its empty names.
func firstFew[S ~string](all []S) string {
	const named = 4
	var names []string
	for _, name := range all {
		if name != "" {
			names = append(names, string(name))
		}
	}
	if more := len(names) - named; more > 0 {
		return strings.Join(names[:named], ", ") + " and " + Number(more) + " more"
	}
	return strings.Join(names, ", ")
}

// companySentence is empty for a step that is in no group.
func companySentence(company fleet.Company, step fleet.Step, now time.Time) string {
	switch {
	case company.Group == "":
		return ""
	case company.Others > 0:
		return Plural(company.Others, "other user", "other users") + " hit this today"
	case now.Sub(step.Finished) < fleet.FailureWindow:
		return "Only this user hit this today"
	}
	return "Nobody else hit this today"
}

// The size of a group's chart, in its own units.
const (
	sparkBars   = 24
	sparkPitch  = 4
	sparkHeight = 24
)

// sparkBar is the failures of one stretch of time.
type sparkBar struct {
	from          time.Time
	count, height int
}

// sparkOf ends with the present hour. Its first bar also takes the hour in which the range begins.
func sparkOf(g fleet.FailureGroup, length time.Duration, now time.Time) []sparkBar {
	each := length / sparkBars
	start := now.Truncate(time.Hour).Add(time.Hour - length)
	bars := make([]sparkBar, sparkBars)
	for hour, count := range g.Hours {
		if !hour.Before(start.Add(-time.Hour)) {
			bars[min(max(int(hour.Sub(start)/each), 0), sparkBars-1)].count += count
		}
	}
	most := slices.MaxFunc(bars, func(a, b sparkBar) int { return cmp.Compare(a.count, b.count) }).count
	for i, bar := range bars {
		bars[i].from = start.Add(time.Duration(i) * each)
		bars[i].height = 1
		if bar.count > 0 {
			bars[i].height = max(3, sparkHeight*bar.count/most)
		}
	}
	return bars
}

func (v OverviewView) failureConcerns(now time.Time) (all []concern) {
	for _, g := range v.Spreading {
		all = append(all, concern{
			id:    string(g.ID),
			tone:  Bad,
			path:  FailurePath(g.ID),
			title: faultTitle(g.Fault),
			why:   "New and spreading: " + groupSummary(g, now) + ".",
		})
	}
	return all
}
