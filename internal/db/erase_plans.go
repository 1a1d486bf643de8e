package db

import (
	"cmp"
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/fleet"
)

func (d *DB) editPlan(ctx context.Context, id fleet.PlanID, edit func(*tx, *fleet.Plan) error) error {
	return d.write(ctx, func(t *tx) error {
		plan, err := t.Plan(id)
		if found, err := present(err); !found {
			return err
		}
		return cmp.Or(edit(t, &plan), t.PutPlan(plan))
	})
}

// RedactPlansOfErased implements [fleet.Store].
func (d *DB) RedactPlansOfErased(ctx context.Context) error {
	ids, err := scanAll(d.reader(ctx), "SELECT id FROM plans WHERE to_redact", nil,
		func(id *fleet.PlanID) []any { return []any{text(id)} })
	for _, id := range ids {
		err = errors.Join(err, d.editPlan(ctx, id, (*tx).redactPlan))
	}
	listing, listErr := d.erasuresNamingSessions(ctx)
	for _, plan := range listing {
		err = errors.Join(err, d.editPlan(ctx, plan.ID, (*tx).forgetErasedInMentions))
	}
	return errors.Join(err, listErr)
}

// erasuresNamingSessions returns the erase plans whose lists of mentions name a session.
func (d *DB) erasuresNamingSessions(ctx context.Context) ([]fleet.Plan, error) {
	return plans.all(d.reader(ctx), `WHERE action = 'erase' AND erasure LIKE '%"session":%'`)
}

// forgetErasedInMentions leaves the counts, which are part of a receipt.
func (t *tx) forgetErasedInMentions(plan *fleet.Plan) error {
	for _, mentions := range []fleet.Mentions{plan.Erasure.Expected, plan.Erasure.Mentions} {
		for i, mention := range mentions {
			_, err := t.Session(mention.Key())
			found, err := present(err)
			if err != nil {
				return err
			}
			if !found {
				mentions[i].Session = ""
			}
		}
	}
	return nil
}

// redactPlan drops the search that selected a plan's sessions, and once all of them are erased, its reasons.
func (t *tx) redactPlan(plan *fleet.Plan) error {
	plan.Summary = fleet.WithoutSearch(plan.Summary)
	if err := t.exec("UPDATE plans SET to_redact = FALSE WHERE id = ?", plan.ID); err != nil {
		return err
	}
	if plan.Action == fleet.ActionErase || plan.Automatic {
		return nil
	}
	const anyOther = "SELECT 1 FROM plan_items WHERE plan = ? AND session NOT LIKE 'erased-%' LIMIT 1"
	others, err := present(scanOne(t, anyOther, []any{plan.ID}, new(int)))
	if others || err != nil {
		return err
	}
	summary := plan.Summary
	plan.Rewrite(func(string) string { return fleet.Redacted })
	plan.Summary = summary
	// The audit does not name plans, but has each of their events at the same instant.
	return errors.Join(
		t.exec(`UPDATE audit SET reason = ? WHERE reason <> '' AND session = ''
			AND (at, action) IN (SELECT at, type FROM events WHERE plan = ? AND plan <> '')`, fleet.Redacted, plan.ID),
		t.exec("UPDATE events SET reason = ? WHERE plan = ? AND plan <> '' AND reason <> ''", fleet.Redacted, plan.ID))
}
