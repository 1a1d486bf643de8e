package templates

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// SessionView is what the summary of a session shows.
type SessionView struct {
	fleet.Session
	Next fleet.Next
	// Can is what the viewer can do now, and Allowed what they could in another state.
	Can, Allowed fleet.SessionActions
	// Host is the session's provider. It has only a name if that is no longer configured.
	Host         fleet.ProviderInfo
	HostDown     bool
	Outdated     bool
	Destinations Destinations
	// Sandboxes are all that carry the session's labels, its own included.
	Sandboxes []fleet.Sandbox
	// Newest is the checkpoint that is nearest to the session's files, or zero if there is none.
	Newest fleet.Checkpoint
	// LatestExpires is when that is deleted, or zero if that is not yet known.
	LatestExpires time.Time
	Rules         fleet.Rules
	Story         StoryView
	Usage         fleet.Usage
	// Suspended is the suspension that covers the session, if one does.
	Suspended fleet.Suspension
	Contacts  fleet.Contacts
	// Failure is the last step that failed in the latest turn, if any did. FailureIndex has its command and its turn.
	Failure      fleet.Step
	FailureIndex fleet.StepIndex
	// Milestones are the latest key events, newest first, whichever part of the story is shown.
	Milestones []fleet.Event
	Lookers    []auth.Looker
	// URL is the page's full address.
	URL string
}

func (v SessionView) path(action string) string { return SessionPath(v.Key) + "/" + action }

func (v SessionView) hasRecoverable() bool {
	return slices.ContainsFunc(v.Sandboxes, func(row fleet.Sandbox) bool { return row.Class == fleet.ClassRecoverable })
}

func (v SessionView) running() []fleet.CommandRun {
	return slices.DeleteFunc(slices.Clone(v.Story.Index.Runs), func(run fleet.CommandRun) bool { return !run.Running() })
}

// ownLabels leaves out those that only repeat the page's header.
func (v SessionView) ownLabels() []string {
	header := []string{v.User, v.Title, string(v.Key.ID), string(v.Key.Tenant)}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.Labels)), func(name string) bool {
		return v.Labels[name] != "" && slices.Contains(header, v.Labels[name])
	})
}

func (v SessionView) others() []fleet.Sandbox {
	return slices.DeleteFunc(slices.Clone(v.Sandboxes), func(row fleet.Sandbox) bool { return row.Ref == v.Binding() || row.Ref == v.Move.Target() })
}

// departure finds the event that tells how the session ended, or else how its last sandbox went.
func (v SessionView) departure() (fleet.Event, bool) {
	for _, event := range v.Milestones {
		gone := event.Type == fleet.EventSandboxDeleted || event.Type == fleet.EventSandboxVanished
		if v.IsEnded() && event.Type == fleet.EventSessionEnded ||
			!v.IsEnded() && (gone || event.Type == fleet.EventSandboxRolledBack) && event.Sandbox.ID == v.LastSandbox {
			return event, true
		}
	}
	return fleet.Event{}, false
}

// idleness says why a sandbox was reaped for idleness, or else nothing.
func (v SessionView) idleness(departure fleet.Event) string {
	if v.Loss != fleet.LossIdle || v.IsEnded() || !departure.Time.After(v.LastActive) {
		return ""
	}
	return "It had been idle for " + span(departure.Time.Sub(v.LastActive)) +
		pick(v.ReapedAfter > 0, ", and the limit was "+period(v.ReapedAfter)+" (reap_after).", ".")
}

// keptUntil says when the newest checkpoint goes.
func (v SessionView) keptUntil(now time.Time) string {
	switch {
	case v.Hold.Active(now):
		return "It is kept while the session is on hold."
	case v.LatestExpires.IsZero():
		return ""
	}
	return "It is kept until " + Exact(v.LatestExpires) + "."
}

// filesGone says until when a session that has no checkpoint any more had one, or else nothing.
func (v SessionView) filesGone() string {
	if v.IsBound() || v.Newest.ID != "" {
		return ""
	}
	for _, event := range v.Milestones {
		if event.Type == fleet.EventArchiveDeleted || event.Type == fleet.EventCheckpointsDeleted {
			return "kept until " + Exact(event.Time)
		}
	}
	return ""
}

var lossHeadlines = map[fleet.Loss]string{
	fleet.LossVanished:   "Its sandbox vanished at the provider",
	fleet.LossIdle:       "Its sandbox was reaped for idleness",
	fleet.LossReclaimed:  "Its sandbox was reclaimed",
	fleet.LossRolledBack: "Its provider took its sandbox back to older files",
	fleet.LossDeparted:   "Its own program removed its sandbox",
}

var activityNames = map[fleet.Activity]string{
	fleet.ActivityCreate:  "The session began",
	fleet.ActivityResolve: "Its sandbox was asked for",
	fleet.ActivityWrite:   "A file was written",
	fleet.ActivityRemove:  "A file was removed",
	fleet.ActivityAttempt: "A change to a file was begun",
	fleet.ActivityExec:    "A command ran",
	fleet.ActivityResume:  "It was resumed",
	fleet.ActivityRecover: "Its sandbox was recovered",
	fleet.ActivityRestore: "Its files were restored",
	fleet.ActivityRewind:  "Its files were rewound",
	fleet.ActivityVisit:   "Its link was visited",
	fleet.ActivityScan:    "A scan saw it start",
}

func (v SessionView) activity(now time.Time) string {
	return pick(v.Uses.Active(now) == fleet.ActivityExec, "A command is running", activityNames[v.ActiveBy])
}

// Ticket sums the session up in plain text, with exact times.
func (v SessionView) Ticket(now time.Time) string {
	var b strings.Builder
	// A line break in a title or a reason must not pass for a line of ours.
	flat := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	line := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&b, "%s: %s\n", name, flat(value))
		}
	}
	line("Session", v.Key.String())
	line("Title", v.Title)
	line("User", v.User)
	line("State", fmt.Sprintf("%s, as of %s", v.State(), Exact(now)))
	line("Sandbox", pick(v.IsBound(), fmt.Sprintf("%s on %s", v.Sandbox, v.Provider), "none"))
	line("Last activity", Exact(v.LastActive)+". "+sentence(v.activity(now)))
	if v.Usage.Current() {
		for _, m := range metersOf(v.Usage) {
			line(m.name, m.now+" "+m.limit)
		}
	}
	if v.Hold.Active(now) {
		line("Hold", fmt.Sprintf("until %s, by %s: %s", Exact(v.Hold.Until), v.Hold.By, v.Hold.Reason))
	}
	if s := v.Suspended; s.ID != "" {
		line("Suspended", fmt.Sprintf("%s, since %s, by %s: %s", s.Suspect, Exact(s.Since), s.By, s.Reason))
	}
	line("Next", v.Next.What+pick(v.Next.At.IsZero(), "", ", at "+Exact(v.Next.At))+pick(v.Next.Rule == "", "", " ("+v.Next.Rule+")"))
	if event, told := v.departure(); told && !v.IsBound() && !v.IsEnded() {
		line("What happened", lossHeadlines[v.Loss]+", at "+Exact(event.Time)+". "+v.idleness(event))
	}
	if archive := v.Newest; archive.ID != "" {
		line("Newest "+checkpointNoun(archive), Exact(archive.Created)+", "+checkpointSize(archive)+". "+v.keptUntil(now))
		line("Left out of it", leftOutNames(archive))
	}
	line("Files", v.filesGone())
	if step := v.Failure; step.ID != "" {
		turn := v.FailureIndex.Turns[step.Turn]
		_, result := stepResult(step, v.FailureIndex)
		line("Last turn", fmt.Sprintf("%s (%d of %s failed)", turnTitle(turn.Turn), turn.Failed, Plural(turn.Steps, "step", "steps")))
		line("Last failed step", fmt.Sprintf("%s (%s, at %s)", stepText(step), result, Exact(step.Started)))
		if refused := v.Contacts.RefusedIn(step.ID); len(refused) > 0 {
			line("Refused host", hostName(refused[0])+", as "+refused[0].Refusal.Why())
		}
		if company := v.FailureIndex.Companies[step.ID]; company.Group != "" {
			line("Others", companySentence(company, step, now)+": "+strings.TrimSuffix(v.URL, SessionPath(v.Key))+FailurePath(company.Group))
		}
		line("Link to that step", v.URL+strings.TrimPrefix(stepPath(step, ""), SessionPath(v.Key)))
	}
	line("Link", v.URL)
	b.WriteString("\nRecent history, newest first:\n")
	for _, event := range v.Milestones {
		cause := cmp.Or(event.Actor.Name, fleet.ActorSystem) + pick(event.Reason == "", "", ": "+event.Reason)
		fmt.Fprintf(&b, "- %s  %s (%s)\n", Exact(event.Time), flat(event.Sentence()), flat(cause))
	}
	return b.String()
}
