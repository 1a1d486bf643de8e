package plans

import (
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Next says what will happen to a session if nobody uses it.
func (p *Policy) Next(session fleet.Session) fleet.Next {
	next := p.nextByRules(session)
	expires := session.Expires()
	rulesComeFirst := !next.At.IsZero() && next.At.Before(expires)
	switch {
	case expires.IsZero() || session.Doing != "" || session.IsSuspended() || rulesComeFirst:
		return next
	case session.E2B.PauseOnTimeout:
		return fleet.Next{What: "Paused", At: expires, Rule: "its E2B timeout"}
	}
	return fleet.Next{What: "Archived and ended", At: expires, Rule: "its E2B timeout"}
}

func (p *Policy) nextByRules(session fleet.Session) fleet.Next {
	switch {
	case session.IsSuspended() && !session.Watched:
		return fleet.Next{What: "Nothing while it is suspended"}
	case session.Watched:
		return fleet.Next{What: "Nothing: another program owns it", Rule: "watch"}
	case !session.WakeUntil.IsZero():
		return fleet.Next{What: "Paused again", At: session.WakeUntil, Rule: "woken for a limited time"}
	case session.Hold.Active(p.now()):
		return fleet.Next{
			What: "The hold expires, and cleanup resumes",
			At:   session.Hold.Until,
			Rule: "hold by " + session.Hold.By,
		}
	case session.Doing != "":
		return fleet.Next{What: transitionNotes[session.Doing]}
	case session.Move.UnderWay():
		return fleet.Next{What: "It is being moved to " + session.Move.To.String()}
	case !p.settings.Policy().ErasedAt(session).IsZero():
		return fleet.Next{
			What: "Erased",
			At:   p.settings.Policy().ErasedAt(session),
			Rule: "keep_ended: " + phrase.Duration(p.settings.Policy().For(session.Key.Tenant).KeepEnded),
		}
	case session.IsEnded():
		return fleet.Next{What: "Nothing: the session has ended"}
	case session.IsBound() && session.Uses.Active(p.now()) == fleet.ActivityExec:
		return fleet.Next{What: "Nothing while a command runs"}
	case session.IsBound() && session.Uses.Active(p.now()) != "":
		return fleet.Next{What: "Nothing while a file is being changed"}
	case session.IsBound():
		return p.nextWhenIdle(session)
	case session.Attempt != "":
		return fleet.Next{What: "Its sandbox is being created"}
	case session.RestoreFrom != "":
		return fleet.Next{What: "Its next use restores its newest checkpoint"}
	case session.Loss != "":
		return fleet.Next{What: "Its next use starts with an empty workspace"}
	default:
		return fleet.Next{What: "Its first use creates a sandbox"}
	}
}

var transitionNotes = map[fleet.Transition]string{
	fleet.Pausing:   "Its sandbox is being paused",
	fleet.Removing:  "Its sandbox is being archived, then deleted",
	fleet.Restoring: "A checkpoint is being restored",
	fleet.Rewinding: "Its files are being rewound",
	fleet.Moving:    "Its calls wait for the last step of a move",
	fleet.Ending:    "Its sandboxes are being removed",
}

func (p *Policy) nextWhenIdle(session fleet.Session) fleet.Next {
	tenant := session.Key.Tenant
	rules := p.settings.Policy().For(tenant)
	after := func(what, setting string, period, general time.Duration) fleet.Next {
		rule := setting + ": " + phrase.Duration(period)
		if period != general {
			rule += fmt.Sprintf(" (tenant %s)", tenant)
		}
		return fleet.Next{What: what, At: session.LastActive.Add(period), Rule: rule}
	}
	prov := p.settings.Configured(session.Provider)
	pausesFirst := rules.PauseAfter > 0 && (rules.ReapAfter == 0 || rules.PauseAfter < rules.ReapAfter)
	switch {
	case prov == nil:
		return fleet.Next{What: "Nothing: its provider is no longer configured"}
	case session.SandboxState == sandbox.StateRunning && prov.Pauser != nil && pausesFirst:
		return after("Paused if idle", "pause_after", rules.PauseAfter, p.settings.Policy().PauseAfter)
	case rules.ReapAfter > 0:
		return after("Archived and reaped if idle", "reap_after", rules.ReapAfter, p.settings.Policy().ReapAfter)
	default:
		return fleet.Next{What: "Nothing: it is kept until the session ends", Rule: "reap_after: 0s"}
	}
}
