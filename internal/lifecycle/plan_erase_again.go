package lifecycle

import (
	"context"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
)

// checkErasuresIfDue follows a restore of the database, which forgets erasures like all else.
func (p *Plans) checkErasuresIfDue(ctx context.Context, started *startedJobs) error {
	in, err := p.store.Installation(ctx)
	if in.CheckErasures {
		started.add(p.startJob("erasures/check", func(ctx context.Context) error {
			return withLease(ctx, p.store.TryLease, "erasures/check", p.draftReturned)
		}))
	}
	return err
}

// draftReturned only leaves a draft, since an old database may have forgotten a hold too.
func (p *Plans) draftReturned(ctx context.Context, lease fleet.Lease) error {
	in, err := p.store.Installation(ctx)
	if err != nil || !in.CheckErasures {
		return err
	}
	v := &erasurePreview{p, p.newDraft(fleet.ActionErase, "sessions that were erased after the backup", bySystem().Actor), map[fleet.SessionKey]bool{}}
	v.Automatic, v.Archive = true, false
	if err := v.addReturned(ctx); err != nil {
		return err
	}
	checked := func(c *change) error {
		in := c.installation()
		in.CheckErasures = false
		return c.tx.PutInstallation(in)
	}
	if len(v.items) == 0 {
		_, err = p.commit(ctx, lease, fleet.SessionKey{}, bySystem(), checked)
		return err
	}
	_, err = p.saveDraft(ctx, v.draft, func(c *change) error {
		c.emitPlan(v.Plan, fleet.EventErasureUndone, english.Plural(len(v.items), "session", ""))
		return checked(c)
	})
	return err
}

func (v *erasurePreview) addReturned(ctx context.Context) error {
	erased, err := v.archiver.Tombstones(ctx, v.deployment)
	if err != nil || len(erased) == 0 {
		return err
	}
	for session, err := range v.store.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{}) {
		var at time.Time
		if err == nil && erased[v.deployment.Digest(session.Key)] {
			at, err = v.archiver.Tombstone(ctx, v.deployment, session.Key)
		}
		// A later session may have taken the same id.
		if err == nil && !at.Before(session.Created) && len(v.items) < fleet.MaxPlanItems {
			err = v.addSession(ctx, session, "It was erased on "+stamp(at)+". ")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
