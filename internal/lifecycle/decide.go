package lifecycle

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// This file holds decisions: functions of state and time, with no I/O.

func classify(row Sandbox, session Session, known bool) Class {
	switch {
	case row.Class == ClassForeign:
		return ClassForeign
	case !known || session.Watched:
		return ClassUnrecorded
	case session.IsEnded():
		return ClassOrphan
	case session.Binding() == row.Ref:
		return ClassBound
	case session.IsBound() || !row.State.Usable() || row.Removal.Phase == PhaseDeleting || row.Removal.Phase == PhaseFilling:
		return ClassDuplicate
	default:
		return ClassRecoverable
	}
}

// usable refuses a session that cannot be given work.
func (s Session) usable() error {
	switch {
	case s.Watched:
		return Errorf(CodeSessionReadOnly, "session %s belongs to another program, and is only watched here", s.Key.ID).
			WithRemedy("Change it through the program that owns it.")
	case s.IsEnded():
		return Errorf(CodeSessionEnded, "session %s has ended", s.Key.ID).WithRemedy("Create a session with a new id.")
	}
	return nil
}

// idle reports whether the session's sandbox has gone unused for a period, with
// nothing that protects it. A zero period is never reached.
func (s Session) idle(period time.Duration, now time.Time) bool {
	return period > 0 && s.IsBound() && !s.Watched && !s.Hold.Active(now) &&
		!now.Before(s.LastActive.Add(period)) && !now.Before(s.BusyUntil) && !now.Before(s.WakeUntil)
}

// ReapableAt returns the end of a sandbox's grace, or zero if its class has none.
func (s *Service) ReapableAt(row Sandbox) time.Time {
	if row.Class != ClassOrphan && row.Class != ClassDuplicate {
		return time.Time{}
	}
	return row.ClassSince.Add(s.policy.For(row.Session.Tenant).OrphanGrace)
}

// ArchiveExpiry returns when an archive will be deleted, or zero for never.
func (s *Service) ArchiveExpiry(archive Archive) time.Time {
	keep := s.policy.For(archive.Session.Tenant).KeepArchives
	if keep == 0 {
		return time.Time{}
	}
	return archive.Created.Add(keep)
}

// Next says what will happen to a session if nobody uses it.
func (s *Service) Next(session Session) Next {
	switch {
	case session.Watched:
		return Next{What: "Nothing: another program owns it", Rule: "watch"}
	case !session.WakeUntil.IsZero():
		return Next{What: "Paused again", At: session.WakeUntil, Rule: "woken for a limited time"}
	case session.Hold.Active(s.now()):
		return Next{What: "The hold expires, and cleanup resumes", At: session.Hold.Until, Rule: "hold by " + session.Hold.By}
	case session.Doing != "":
		return Next{What: transitionNotes[session.Doing]}
	case session.IsEnded():
		return Next{What: "Nothing: the session has ended"}
	case session.IsBound():
		return s.nextWhenIdle(session)
	case session.Attempt != "":
		return Next{What: "Its sandbox is being created"}
	case session.Comeback != "":
		return Next{What: "Its next use restores its newest archive"}
	case session.Loss != "":
		return Next{What: "Its next use starts with an empty workspace"}
	default:
		return Next{What: "Its first use creates a sandbox"}
	}
}

var transitionNotes = map[Transition]string{
	Pausing:   "Its sandbox is being paused",
	Removing:  "Its sandbox is being archived, then deleted",
	Restoring: "An archive is being restored",
	Ending:    "Its sandboxes are being removed",
}

func (s *Service) nextWhenIdle(session Session) Next {
	tenant := session.Key.Tenant
	rules := s.policy.For(tenant)
	after := func(what, setting string, period, general time.Duration) Next {
		rule := setting + ": " + shortDuration(period)
		if period != general {
			rule += fmt.Sprintf(" (tenant %s)", tenant)
		}
		return Next{What: what, At: session.LastActive.Add(period), Rule: rule}
	}
	b := s.configured(session.Provider)
	switch {
	case b == nil:
		return Next{What: "Nothing: its provider is no longer configured"}
	case session.SandboxState == StateRunning && b.pauser != nil && rules.PauseAfter > 0 &&
		(rules.ReapAfter == 0 || rules.PauseAfter < rules.ReapAfter):
		return after("Paused if idle", "pause_after", rules.PauseAfter, s.policy.PauseAfter)
	case rules.ReapAfter > 0:
		return after("Archived and reaped if idle", "reap_after", rules.ReapAfter, s.policy.ReapAfter)
	default:
		return Next{What: "Nothing: it is kept until the session ends", Rule: "reap_after: 0s"}
	}
}

// trips reports whether deleting n sandboxes of a fleet is too many to do unasked.
func (b Brake) trips(n, fleet int) bool {
	return n > b.Floor && float64(n) > b.Share*float64(fleet)
}

// after returns the problem that follows one more failure. The wait doubles
// from first up to most.
func (p Problem) after(err error, now time.Time, first, most time.Duration) Problem {
	return Problem{Message: err.Error(), Attempts: p.Attempts + 1, RetryAt: now.Add(backoff(p.Attempts, first, most))}
}

func backoff(failures int, first, most time.Duration) time.Duration {
	return min(first<<min(failures, 16), most)
}

// shortDuration writes a duration as the configuration would: "15m", not "15m0s".
func shortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// stamp writes a time inside a stored sentence, where it cannot be relative.
func stamp(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 UTC") }

// shortestRule returns the least value of a setting that is on for any tenant,
// or zero if it is off for all.
func (p Policy) shortestRule(setting func(Rules) time.Duration) time.Duration {
	least := setting(p.Rules)
	for _, rules := range p.Tenants {
		if d := setting(rules); d > 0 {
			least = min(cmp.Or(least, d), d)
		}
	}
	return least
}
