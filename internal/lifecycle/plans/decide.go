package plans

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// decision is whether an action may be taken on a sandbox, and why. The same
// decision is made at the preview and again in the transaction that acts.
type decision struct {
	take bool
	// relevant means that a sandbox which is not taken is worth listing as left
	// out, even though nobody named it.
	relevant bool
	why      string
	loss     fleet.Loss
}

func leaveOut(format string, args ...any) decision {
	return decision{relevant: true, why: fmt.Sprintf(format, args...)}
}

// decide says whether an action may be taken on one sandbox. named means that a person picked the sandbox out.
func (p *Plans) decide(
	action fleet.Action,
	row fleet.Sandbox,
	session fleet.Session,
	named bool,
	now time.Time,
) decision {
	prov := p.settings.Configured(row.Ref.Provider)
	decided := decision{why: row.Why()}
	switch {
	case row.Class == fleet.ClassForeign:
		decided = decideForeign(action, row, prov, named)
	case action == fleet.ActionRecover:
		decided.take = row.Class == fleet.ClassRecoverable || row.Class == fleet.ClassUnrecorded
		if decided.take && (!row.Adoptable() || session.Watched) {
			decided = leaveOut("It cannot be recovered: it is dead or being removed, " +
				"or its session id is a watched one's.")
		}
	case row.Class == fleet.ClassUnrecorded && !named:
		decided = leaveOut("This database has never heard of its session. Recover it, or name it by id to delete it.")
	case row.Removal.Phase == fleet.PhaseFilling:
	case action == fleet.ActionReclaim:
		decided.take = true
		decided.loss = fleet.LossReclaimed
	default:
		decided = p.decideReap(row, session, now)
	}
	switch {
	case decided.take && prov == nil:
		return leaveOut("Its provider is no longer in the configuration.")
	case decided.take && action == fleet.ActionReap && session.IsSuspended():
		return leaveOut("Its session is suspended.")
	case decided.take && action.Deletes() && session.Hold.Active(now):
		return leaveOut("Its session is on hold until %s.", phrase.Time(session.Hold.Until))
	}
	return decided
}

func decideForeign(action fleet.Action, row fleet.Sandbox, prov *settings.Provider, named bool) decision {
	switch {
	case action != fleet.ActionReclaim || !row.Watched() || row.Deployment != "":
		return decision{why: row.Why() + " It is never touched."}
	case prov == nil || prov.Watch == nil || !prov.Watch.AllowReclaim:
		return leaveOut("It is another program's, and its provider's watch setting does not have allow_reclaim.")
	case !named:
		return leaveOut("It is another program's. Pick it out by id or by session to reclaim it.")
	}
	return decision{take: true, loss: fleet.LossReclaimed, why: "It is another program's, and allow_reclaim is set."}
}

func (p *Plans) decideReap(row fleet.Sandbox, session fleet.Session, now time.Time) decision {
	switch row.Class {
	case fleet.ClassUnrecorded:
		return decision{take: true, why: row.Why()}
	case fleet.ClassOrphan, fleet.ClassDuplicate:
		due := p.settings.Policy().ReapableAt(row)
		if now.Before(due) && !row.Unfinished() && !session.Kept(now) {
			return leaveOut("Its grace period lasts until %s. Reclaim it to delete it sooner.", phrase.Time(due))
		}
		return decision{take: true, why: row.Why()}
	case fleet.ClassBound:
		after := p.settings.Policy().For(session.Key.Tenant).ReapAfter
		unprotected := session
		// A hold or a suspension is reported as the cause, by decide.
		unprotected.Hold = fleet.Hold{}
		unprotected.Suspension = ""
		if session.Doing != "" || p.uses.Busy(session.Key) || !unprotected.Idle(after, now) {
			return decision{why: "It is its session's current sandbox, and is not idle for long enough to be reaped."}
		}
		idle := strings.TrimSpace(humanize.RelTime(session.LastActive, now, "", ""))
		return decision{
			take: true,
			loss: fleet.LossIdle,
			why:  fmt.Sprintf("It has been idle for %s (reap_after: %s).", idle, phrase.Duration(after)),
		}
	default:
		return decision{why: "Its session is live, and would recover it."}
	}
}
