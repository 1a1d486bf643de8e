package plans

import (
	"context"
	"iter"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// deletions yields a plan's items whose sandbox has gone or is going. A failed
// delete has already released its session, and will go through.
func (p *Plans) deletions(ctx context.Context, id fleet.PlanID) iter.Seq2[fleet.PlanItem, error] {
	return func(yield func(fleet.PlanItem, error) bool) {
		// The items are read in one walk, so that one that finishes meanwhile comes exactly once.
		for item, err := range p.db.ItemsOf(ctx, id, "") {
			failedAfterArchive := item.Result == fleet.ResultFailed && item.Archive != ""
			deleted := item.Result == fleet.ResultDone || item.Begun || failedAfterArchive
			wanted := deleted && !item.Sandbox.IsZero() && !item.Erased()
			if (err != nil || wanted) && !yield(item, err) {
				return
			}
		}
	}
}

// Undo saves a draft that restores what a plan deleted, or moves back what it moved,
// to be previewed and applied like any other.
func (p *Plans) Undo(ctx context.Context, scope fleet.Scope, id fleet.PlanID, actor fleet.Actor) (fleet.Plan, error) {
	plan, err := p.Get(ctx, scope, id)
	if err != nil {
		return fleet.Plan{}, err
	}
	if plan.Action == fleet.ActionErase {
		return fleet.Plan{}, errs.Errorf(errs.CodeConflict, "an erasure cannot be undone")
	}
	action := fleet.ActionRestore
	fill := p.addRestores
	if plan.Action == fleet.ActionMove {
		action = fleet.ActionMove
		fill = p.addMovesBack
	}
	d := p.newDraft(action, "undo of "+string(plan.Action)+": "+plan.Summary, actor)
	d.Undoes = id
	for _, tenant := range plan.Tenants {
		d.involve(tenant)
	}
	if plan.CanUndo() {
		if err := fill(ctx, d, plan); err != nil {
			return fleet.Plan{}, err
		}
	}
	didNothing := len(d.items) == 0 && plan.Tally.Done == 0
	if !plan.CanUndo() || didNothing {
		return fleet.Plan{}, errs.Errorf(errs.CodeConflict,
			"plan %s has deleted or moved nothing, or is not finished, so there is nothing to undo", id)
	}
	return p.saveDraft(ctx, d, fleet.Cause{Actor: actor}, func(lifecycle.PlanRecord) error { return nil })
}

func (p *Plans) addRestores(ctx context.Context, d *draft, plan fleet.Plan) error {
	restoring := map[fleet.SessionKey]bool{}
	displaced := 0
	for item, err := range p.deletions(ctx, plan.ID) {
		if err != nil {
			return err
		}
		session, err := p.db.SessionIfAny(ctx, item.Session)
		if err != nil {
			return err
		}
		_, err = p.checkpoints.Ready(ctx, item.Session, item.Archive)
		if err != nil && errs.CodeOf(err) != errs.CodeArchiveNotFound {
			return err
		}
		archiving := item.Begun && item.Archive == "" && plan.Latest().Archive
		decided := decideUndo(item, session, err == nil || archiving, restoring[item.Session], d.Created)
		restoring[item.Session] = restoring[item.Session] || decided.take
		if decided.take && hasNewerFiles(item, session) {
			displaced++
		}
		item.Undoes = item.N
		item.LastActive = session.LastActive
		item.Detail = ""
		item.Begun = false
		item.Restored = false
		d.add(item, decided)
	}
	if displaced > 0 {
		d.warn(english.Plural(displaced, "session has", "sessions have") +
			" newer files, which this replaces with the older ones. The newer files stay in an archive.")
	}
	return nil
}

// hasNewerFiles reports whether the session has worked in another sandbox since the item's.
func hasNewerFiles(item fleet.PlanItem, session fleet.Session) bool {
	return session.LastSandbox != item.Sandbox.ID && (session.IsBound() || session.RestoreFrom != "")
}

func decideUndo(item fleet.PlanItem, session fleet.Session, archived, taken bool, now time.Time) decision {
	runsFromArchive := item.Archive != "" && session.IsBound() && session.RestoreFrom == item.Archive
	switch {
	case item.Restored || runsFromArchive:
		return leaveOut(alreadyRestored)
	case !archived && item.Archive == "":
		return leaveOut("It was deleted without an archive.")
	case !archived:
		return leaveOut("Its archive has expired or was purged.")
	case session.IsEnded():
		return leaveOut("Its session has ended for good. Its files can still be opened and downloaded there.")
	case session.Watched:
		return leaveOut("Its session is another program's. Its files can still be opened and downloaded there.")
	case item.Class == fleet.ClassDuplicate || taken:
		return leaveOut(
			"It was not the sandbox that its session worked in. Its archive can be restored from the session's page.",
		)
	case session.IsBound() && session.Hold.Active(now):
		return leaveOut("Its session is on hold until %s.", phrase.Time(session.Hold.Until))
	case hasNewerFiles(item, session):
		return decision{
			take: true,
			why: "Its session has newer files, last used " + phrase.Time(session.LastActive) +
				". They are archived first, and then replaced by the older ones.",
		}
	case item.Begun:
		return decision{
			take: true,
			why:  "Its removal is under way. Its session then gets a new sandbox with the archived files.",
		}
	case item.State.Asleep():
		return decision{
			take: true,
			why:  "Its session gets a new sandbox with the archived files, which is paused as the old one was.",
		}
	}
	return decision{take: true, why: "Its session gets a new sandbox with the archived files."}
}

const alreadyRestored = "Its session already has these files back."

func (r *planRun) restore(ctx context.Context, item fleet.PlanItem) error {
	if item.Archive == "" {
		var err error
		if item.Archive, err = r.awaitArchive(ctx, item); err != nil {
			return err
		}
	}
	return r.plans.tasks.Restore(ctx, r.task(item), func(rec lifecycle.PlanRecord) error {
		// Another draft of the same undo may have come first.
		if deletion, err := rec.PlanItem(r.plan.Undoes, item.Undoes); err == nil && deletion.Restored {
			return lifecycle.Skipped(alreadyRestored)
		}
		switch session := rec.Session(); {
		case !session.IsBound():
		case session.Hold.Active(rec.Now()):
			return lifecycle.Skipped("Its session is on hold until " + phrase.Time(session.Hold.Until) + ".")
		case session.LastActive.After(item.LastActive):
			return lifecycle.Skipped(
				"Its session has been used since the preview. Undo again to see what a restore would replace.",
			)
		}
		return nil
	})
}

// awaitArchive waits for a deletion that was still under way at the preview.
func (r *planRun) awaitArchive(ctx context.Context, item fleet.PlanItem) (fleet.CheckpointID, error) {
	var deletion fleet.PlanItem
	pace := background.Pace{First: 10 * time.Millisecond, Most: time.Second}
	err := background.Until(ctx, pace, func() (_ bool, err error) {
		deletion, err = r.plans.db.PlanItem(ctx, r.plan.Undoes, item.Undoes)
		switch {
		case err != nil || deletion.Archive != "":
			return true, err
		case !deletion.Begun:
			return true, lifecycle.Skipped("It was not archived and deleted after all.")
		}
		r.plans.Start(r.plan.Undoes)
		return false, nil
	})
	return deletion.Archive, err
}
