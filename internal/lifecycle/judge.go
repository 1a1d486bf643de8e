package lifecycle

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// verdict is whether an action may be taken on a sandbox, and why. The same
// judgement is made at the preview and again in the transaction that acts.
type verdict struct {
	take bool
	// relevant means that a sandbox which is not taken is worth listing as left
	// out, even though nobody named it.
	relevant bool
	why      string
	loss     Loss
}

func leave(format string, args ...any) verdict {
	return verdict{relevant: true, why: fmt.Sprintf(format, args...)}
}

// judge decides on one sandbox. named means that a person picked it out.
func (s *Service) judge(action Action, row Sandbox, session Session, named bool, now time.Time) verdict {
	b := s.configured(row.Ref.Provider)
	v := verdict{why: row.Why()}
	switch {
	case row.Class == ClassForeign:
		v = judgeForeign(action, row, b, named)
	case action == ActionRecover:
		v.take = row.Class == ClassRecoverable || row.Class == ClassUnrecorded
		if v.take && (!row.Adoptable() || session.Watched) {
			v = leave("It cannot be recovered: it is dead or being removed, or its session id is a watched one's.")
		}
	case row.Class == ClassUnrecorded && !named:
		v = leave("This database has never heard of its session. Recover it, or name it by id to delete it.")
	case row.Removal.Phase == PhaseFilling:
	case action == ActionReclaim:
		v.take, v.loss = true, LossReclaimed
	default:
		v = s.judgeReap(row, session, now)
	}
	switch {
	case v.take && b == nil:
		return leave("Its provider is no longer in the configuration.")
	case v.take && action.Deletes() && session.Hold.Active(now):
		return leave("Its session is on hold until %s.", stamp(session.Hold.Until))
	}
	return v
}

func judgeForeign(action Action, row Sandbox, b *backend, named bool) verdict {
	switch {
	case action != ActionReclaim || !row.Watched() || row.Deployment != "":
		return verdict{why: row.Why() + " It is never touched."}
	case b == nil || b.Watch == nil || !b.Watch.AllowReclaim:
		return leave("It is another program's, and its provider's watch setting does not have allow_reclaim.")
	case !named:
		return leave("It is another program's. Pick it out by id or by session to reclaim it.")
	}
	return verdict{take: true, loss: LossReclaimed, why: "It is another program's, and allow_reclaim is set."}
}

func (s *Service) judgeReap(row Sandbox, session Session, now time.Time) verdict {
	switch row.Class {
	case ClassUnrecorded:
		return verdict{take: true, why: row.Why()}
	case ClassOrphan, ClassDuplicate:
		if due := s.ReapableAt(row); now.Before(due) && !row.Unfinished() {
			return leave("Its grace period lasts until %s. Reclaim it to delete it sooner.", stamp(due))
		}
		return verdict{take: true, why: row.Why()}
	case ClassBound:
		after := s.policy.For(session.Key.Tenant).ReapAfter
		unprotected := session
		unprotected.Hold = Hold{} // A hold is reported as the cause, by judge.
		if session.Doing != "" || s.busy(session.Key) || !unprotected.idle(after, now) {
			return verdict{why: "It is its session's current sandbox, and is not idle for long enough to be reaped."}
		}
		idle := strings.TrimSpace(humanize.RelTime(session.LastActive, now, "", ""))
		return verdict{take: true, loss: LossIdle, why: fmt.Sprintf("It has been idle for %s (reap_after: %s).", idle, shortDuration(after))}
	default:
		return verdict{why: "Its session is live, and would recover it."}
	}
}
