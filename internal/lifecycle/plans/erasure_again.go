package plans

import (
	"context"
	"iter"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// erasedSessions yields the recorded sessions whose id was once erased.
func (p *Plans) erasedSessions(ctx context.Context) iter.Seq2[fleet.Session, error] {
	return func(yield func(fleet.Session, error) bool) {
		erased, err := p.checkpointStore.Tombstones(ctx, p.deployment)
		if err != nil {
			yield(fleet.Session{}, err)
		}
		if err != nil || len(erased) == 0 {
			return
		}
		for session, err := range p.db.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{}) {
			if (err != nil || erased[p.deployment.Digest(session.Key)]) && !yield(session, err) {
				return
			}
		}
	}
}

// draftErasedAgain leaves a draft for the erased sessions that a restored database has brought back.
// They have been ended and purged by now. The rest needs a person, because it rewrites the audit.
func (p *Plans) draftErasedAgain(ctx context.Context) error {
	v := &erasurePreview{
		p,
		p.newDraft(fleet.ActionErase, "sessions that were erased after the backup", fleet.BySystem().Actor),
		map[fleet.SessionKey]bool{},
	}
	v.Automatic = true
	v.Archive = false
	for session, err := range p.erasedSessions(ctx) {
		if err != nil {
			return err
		}
		at, err := p.checkpointStore.Tombstone(ctx, p.deployment, session.Key)
		if err != nil {
			return err
		}
		// A later session may have taken the same id.
		if at.Before(session.Created) || len(v.items) == fleet.MaxPlanItems {
			continue
		}
		if err := v.addSession(ctx, session, "It was erased on "+phrase.Time(at)+". "); err != nil {
			return err
		}
	}
	if len(v.items) == 0 {
		return nil
	}
	_, err := p.saveDraft(ctx, v.draft, fleet.BySystem(), func(c lifecycle.PlanRecord) error {
		emitPlan(c, v.Plan, fleet.EventErasureUndone, english.Plural(len(v.items), "session", ""))
		return nil
	})
	return err
}
