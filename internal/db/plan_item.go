package db

import (
	"cmp"
	"context"
	"iter"

	"github.com/sandboard/sandboard/internal/fleet"
)

// What plan_counts holds beside the results. An item that is left out counts only
// as that, and one that is restored counts under its result too.
const (
	leftOut  fleet.Result = "left_out"
	restored fleet.Result = "restored"
)

var planItems = &table[fleet.PlanItem]{
	name: "plan_items", key: "plan, n",
	columns: `plan, n, provider, sandbox, tenant, session, class, state, user_name, title, last_active, why,
		left_out, cost_per_hour, result, detail, archive, begun, restored, undoes, route, holdings`,
	fields: func(i *fleet.PlanItem) []any {
		return []any{
			text(&i.Plan), &i.N, text(&i.Sandbox.Provider), text(&i.Sandbox.ID), text(&i.Session.Tenant), text(&i.Session.ID),
			text(&i.Class), text(&i.State), text(&i.User), text(&i.Title), asTime(&i.LastActive), text(&i.Why),
			&i.LeftOut, &i.CostPerHour, text(&i.Result), text(&i.Detail), text(&i.Archive), &i.Begun, &i.Restored, &i.Undoes, asJSON(&i.Route), asJSON(&i.Holdings),
		}
	},
}

// ItemQuery asks for a page of a plan's items. The zero query lists them all.
type ItemQuery struct {
	// Result keeps those with a result, and none that are left out, as the tally does.
	Result fleet.Result
	// LeftOut keeps only those that are left out, and SkipLeftOut only the others.
	LeftOut     bool
	SkipLeftOut bool
	Paging
}

func itemListing(id fleet.PlanID, query ItemQuery) listing {
	wanted := where("plan = ?", id).and(equals("result", query.Result))
	if query.LeftOut {
		wanted = wanted.and(where("left_out"))
	} else if query.Result != "" || query.SkipLeftOut {
		wanted = wanted.and(where("NOT left_out"))
	}
	return listing{ranges: only(wanted), order: byNumber}
}

// PlanItems lists a plan's items in order. A plan outside the scope is not found.
func (d *DB) PlanItems(ctx context.Context, scope fleet.Scope, id fleet.PlanID, query ItemQuery) (Page[fleet.PlanItem], error) {
	plan, err := d.Plan(ctx, id)
	switch found, err := present(err); {
	case err != nil:
		return Page[fleet.PlanItem]{}, err
	case !found || !scope.HasPlan(plan):
		return Page[fleet.PlanItem]{}, fleet.PlanNotFound(id)
	}
	return planItems.page(d.reader(ctx), itemListing(id, query), query.Paging)
}

// ItemsOf implements [fleet.Store].
func (d *DB) ItemsOf(ctx context.Context, id fleet.PlanID, result fleet.Result) iter.Seq2[fleet.PlanItem, error] {
	return planItems.walk(d.reader(ctx), itemListing(id, ItemQuery{Result: result}))
}

// PlanItem implements [fleet.Store].
func (d *DB) PlanItem(ctx context.Context, id fleet.PlanID, n int) (fleet.PlanItem, error) {
	return planItems.one(d.reader(ctx), "WHERE plan = ? AND n = ?", id, n)
}

func (t *tx) PlanItem(id fleet.PlanID, n int) (fleet.PlanItem, error) {
	return planItems.one(t, "WHERE plan = ? AND n = ?", id, n)
}

func (t *tx) PutPlanItem(item fleet.PlanItem) error {
	var was fleet.PlanItem
	existed, err := present(scanOne(t, "SELECT result, left_out, restored FROM plan_items WHERE plan = ? AND n = ?",
		[]any{item.Plan, item.N}, text(&was.Result), &was.LeftOut, &was.Restored))
	if err != nil {
		return err
	}
	if existed {
		if err := t.countItems(item.Plan, talliedAs(was), -1); err != nil {
			return err
		}
	}
	if err := planItems.put(t, item); err != nil {
		return err
	}
	if item.Restored && !was.Restored {
		if err := t.countItems(item.Plan, restored, 1); err != nil {
			return err
		}
	}
	return t.countItems(item.Plan, talliedAs(item), 1)
}

func (t *tx) SetResults(id fleet.PlanID, from, to fleet.Result, detail string) error {
	moved, err := t.affected("UPDATE plan_items SET result = ?, detail = ? WHERE plan = ? AND result = ? AND NOT left_out AND NOT begun", to, detail, id, from)
	if err != nil || moved == 0 {
		return err
	}
	if err := t.countItems(id, from, -moved); err != nil {
		return err
	}
	return t.countItems(id, to, moved)
}

func (t *tx) MarkRestored(archive fleet.CheckpointID) ([]fleet.PlanID, error) {
	plans, err := scanAll(t, `UPDATE plan_items SET restored = TRUE WHERE archive = ? AND archive <> '' AND NOT restored
		AND (SELECT action FROM plans WHERE id = plan_items.plan) IN ('reap', 'reclaim') RETURNING plan`, []any{archive},
		func(id *fleet.PlanID) []any { return []any{text(id)} })
	for _, id := range plans {
		err = cmp.Or(err, t.countItems(id, restored, 1))
	}
	return plans, err
}

func talliedAs(item fleet.PlanItem) fleet.Result {
	if item.LeftOut {
		return leftOut
	}
	return item.Result
}

func (t *tx) countItems(id fleet.PlanID, result fleet.Result, by int64) error {
	return t.exec(`INSERT INTO plan_counts (plan, result, total) VALUES (?, ?, ?)
		ON CONFLICT (plan, result) DO UPDATE SET total = plan_counts.total + excluded.total`, id, result, by)
}
