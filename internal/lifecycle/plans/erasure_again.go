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
			return
		}
		if len(erased) == 0 {
			return
		}
		for session, err := range p.db.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{}) {
			wanted := err != nil || erased[p.deployment.Digest(session.Key)]
			if wanted && !yield(session, err) {
				return
			}
		}
	}
}

// draftErasedAgain leaves a draft for the erased sessions that a restored database has brought back.
// They have been ended and purged by now. The rest needs a person, because it rewrites the audit.
func (p *Plans) draftErasedAgain(ctx context.Context) error {
	d := p.newDraft(fleet.ActionErase, "sessions that were erased after the backup", fleet.BySystem().Actor)
	e := p.newErasurePreview(d)
	e.Automatic = true
	e.Archive = false
	for session, err := range p.erasedSessions(ctx) {
		if err != nil {
			return err
		}
		at, err := p.checkpointStore.Tombstone(ctx, p.deployment, session.Key)
		if err != nil {
			return err
		}
		// A later session may have taken the same id.
		if at.Before(session.Created) || len(e.items) == fleet.MaxPlanItems {
			continue
		}
		if err := e.addSession(ctx, session, "It was erased on "+phrase.Time(at)+". "); err != nil {
			return err
		}
	}
	if len(e.items) == 0 {
		return nil
	}
	_, err := p.saveDraft(ctx, e.draft, fleet.BySystem(), func(rec lifecycle.PlanRecord) error {
		emitPlan(rec, e.Plan, fleet.EventErasureUndone, english.Plural(len(e.items), "session", ""))
		return nil
	})
	return err
}
