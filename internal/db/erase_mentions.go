package db

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// RedactMentions implements [fleet.Store].
func (d *DB) RedactMentions(ctx context.Context, mentions fleet.Mentions) error {
	if err := d.redactExports(ctx, mentions); err != nil || mentions.IsZero() {
		return err
	}
	return errors.Join(d.redactLog(ctx, events, "type", mentions), d.redactLog(ctx, auditLog, "action", mentions), d.redactPlans(ctx, mentions))
}

func (d *DB) redactExports(ctx context.Context, mentions fleet.Mentions) error {
	exports := only(where(unindexed("tenant")+" = '' AND action = ?", auth.AuditExported))
	return d.rewriteLog(ctx, auditLog, exports, func(e fleet.Event) (string, string) { return e.Reason, mentions.RedactQuery(e.Detail) })
}

// redactLog looks at reasons, and at the details of what is about no one session. Only people write those.
func (d *DB) redactLog(ctx context.Context, log *table[fleet.Event], typeColumn string, mentions fleet.Mentions) error {
	ranges := split(only(where("(reason <> '' OR session = '')")), "tenant", mentions.Tenants)
	ranges = append(ranges, split(only(where(unindexed("tenant")+" = ''")), typeColumn, []fleet.EventType{fleet.EventPlanApplied, fleet.EventPlanCancelled})...)
	spared := map[fleet.SessionKey]bool{}
	for _, key := range mentions.Spared {
		spared[key] = true
	}
	return d.rewriteLog(ctx, log, ranges, func(e fleet.Event) (string, string) {
		if spared[e.Session] {
			return e.Reason, e.Detail
		}
		return mentions.Redact(e.Reason), mentions.Redact(e.Detail)
	})
}

func (d *DB) rewriteLog(ctx context.Context, log *table[fleet.Event], ranges []clause, rewrite func(fleet.Event) (reason, detail string)) error {
	for e, err := range log.walk(d.reader(ctx), listing{ranges: ranges, order: bySeq}) {
		if reason, detail := rewrite(e); err == nil && (reason != e.Reason || detail != e.Detail) {
			err = d.write(ctx, func(t *tx) error {
				// The session tells whether another erasure has blanked the row meanwhile.
				return t.exec("UPDATE "+log.name+" SET reason = ?, detail = ? WHERE seq = ? AND session = ?", reason, detail, e.Seq, e.Session.ID)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *DB) redactPlans(ctx context.Context, mentions fleet.Mentions) error {
	for plan, err := range plans.walk(d.reader(ctx), listing{ranges: only(where("NOT automatic")), order: byNumber}) {
		theirs := len(plan.Tenants) == 0 || slices.ContainsFunc(plan.Tenants, func(t fleet.Tenant) bool { return slices.Contains(mentions.Tenants, t) })
		if err == nil && theirs && plan.Rewrite(mentions.Redact) {
			err = d.editPlan(ctx, plan.ID, func(_ *tx, plan *fleet.Plan) error {
				plan.Rewrite(mentions.Redact)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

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
	ids, err := scanAll(d.reader(ctx), "SELECT id FROM plans WHERE to_redact", nil, func(id *fleet.PlanID) []any { return []any{text(id)} })
	for _, id := range ids {
		err = errors.Join(err, d.editPlan(ctx, id, (*tx).redactPlan))
	}
	return err
}

// redactPlan drops the search that selected a plan's sessions, and once all of them are erased, its reasons.
func (t *tx) redactPlan(plan *fleet.Plan) error {
	plan.Summary = fleet.WithoutSearch(plan.Summary)
	if err := t.exec("UPDATE plans SET to_redact = FALSE WHERE id = ?", plan.ID); err != nil || plan.Action == fleet.ActionErase || plan.Automatic {
		return err
	}
	others, err := present(scanOne(t, "SELECT 1 FROM plan_items WHERE plan = ? AND session NOT LIKE 'erased-%' LIMIT 1", []any{plan.ID}, new(int)))
	if others || err != nil {
		return err
	}
	summary := plan.Summary
	plan.Rewrite(func(string) string { return fleet.Redacted })
	plan.Summary = summary
	// The audit does not name plans, but has each of their events at the same instant.
	return errors.Join(
		t.exec(`UPDATE audit SET reason = ? WHERE reason <> '' AND session = '' AND (at, action) IN (SELECT at, type FROM events WHERE plan = ? AND plan <> '')`, fleet.Redacted, plan.ID),
		t.exec("UPDATE events SET reason = ? WHERE plan = ? AND plan <> '' AND reason <> ''", fleet.Redacted, plan.ID))
}
