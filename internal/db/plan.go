package db

import (
	"context"
	"iter"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

var plans = &table[fleet.Plan]{
	name: "plans", key: "id", number: "n",
	columns: `id, action, state, summary, tenants, warnings, created, created_by, automatic, braked,
		applied, applied_by, reason, archive, finished, undoes, undone_by, saves_per_hour, retries, move, erasure, session_count`,
	fields: func(p *fleet.Plan) []any {
		return []any{
			text(&p.ID), text(&p.Action), text(&p.State), text(&p.Summary), asJSON(&p.Tenants), asJSON(&p.Warnings),
			asTime(&p.Created), text(&p.CreatedBy), &p.Automatic, &p.Braked,
			asTime(&p.Applied), asJSON(&p.AppliedBy), text(&p.Reason), &p.Archive, asTime(&p.Finished),
			text(&p.Undoes), text(&p.UndoneBy), &p.SavesPerHour, asJSON(&p.Retries), asJSON(&p.Move), asJSON(&p.Erasure), &p.Sessions,
		}
	},
}

// talliedPlans is for reading. A plan and its tally come from one statement, so they agree.
var talliedPlans = &table[fleet.Plan]{
	name: plans.name,
	columns: plans.columns + tallyColumn(fleet.ResultPending) + tallyColumn(fleet.ResultDone) +
		tallyColumn(fleet.ResultSkipped) + tallyColumn(fleet.ResultFailed) + tallyColumn(leftOut) + tallyColumn(restored),
	fields: func(p *fleet.Plan) []any {
		return append(plans.fields(p), &p.Tally.Pending, &p.Tally.Done, &p.Tally.Skipped, &p.Tally.Failed, &p.Tally.LeftOut, &p.Tally.Restored)
	},
}

func tallyColumn(result fleet.Result) string {
	return ", COALESCE((SELECT total FROM plan_counts WHERE plan = plans.id AND result = '" + string(result) + "'), 0)"
}

// Plan implements [fleet.Store].
func (d *DB) Plan(ctx context.Context, id fleet.PlanID) (fleet.Plan, error) {
	return talliedPlans.one(d.reader(ctx), "WHERE id = ?", id)
}

// PlansIn implements [fleet.Store].
func (d *DB) PlansIn(ctx context.Context, state fleet.PlanState) iter.Seq2[fleet.Plan, error] {
	return talliedPlans.walk(d.reader(ctx), listing{ranges: only(where("state = ?", state)), order: byNumber})
}

// UnfinishedPlans implements [fleet.Store].
func (d *DB) UnfinishedPlans(ctx context.Context) iter.Seq2[fleet.Plan, error] {
	// A cancelled erasure still has to look again and to scrub.
	finishing := where(`id IN (
		SELECT plan FROM plan_counts WHERE result = 'pending' AND total > 0
		UNION SELECT id FROM plans WHERE state = 'cancelled' AND action = 'erase' AND erasure NOT LIKE '%"compacted"%'
	) AND ` + unindexed("state") + ` = 'cancelled' AND applied <> 0`)
	return talliedPlans.walk(d.reader(ctx), listing{ranges: []clause{where("state = 'running'"), finishing}, order: byNumber})
}

// PlanQuery asks for a page of plans. Zero fields match everything.
type PlanQuery struct {
	State fleet.PlanState
	// Braked keeps those that the brake stopped. The drafts among them await an admin.
	Braked bool
	// Returned keeps those that erase again what a restored database has brought back.
	Returned bool
	Paging
}

// Plans lists the plans that a scope wholly covers, newest first.
func (d *DB) Plans(ctx context.Context, scope fleet.Scope, query PlanQuery) (Page[fleet.Plan], error) {
	wanted := equals("state", query.State).and(when(query.Braked, where("braked")), when(query.Returned, where("automatic AND action = 'erase'")))
	if !scope.All {
		// MIN is NULL for a plan with no tenant, which only a scope of all covers.
		inside := within(scope, "tenant")
		wanted = wanted.and(where("(SELECT MIN(CASE WHEN "+inside.sql+" THEN 1 ELSE 0 END) FROM plan_tenants WHERE plan = plans.id) = 1", inside.args...))
	}
	return talliedPlans.page(d.reader(ctx), listing{ranges: only(wanted), order: byNumber, descending: true}, query.Paging)
}

func (t *tx) Plan(id fleet.PlanID) (fleet.Plan, error) {
	return talliedPlans.one(t, "WHERE id = ?", id)
}

func (t *tx) PutPlan(plan fleet.Plan) error {
	var was []fleet.Tenant
	if _, err := present(scanOne(t, "SELECT tenants FROM plans WHERE id = ?", []any{plan.ID}, asJSON(&was))); err != nil {
		return err
	}
	if err := plans.put(t, plan); err != nil || slices.Equal(was, plan.Tenants) {
		return err
	}
	if err := t.exec("DELETE FROM plan_tenants WHERE plan = ?", plan.ID); err != nil {
		return err
	}
	for _, tenant := range plan.Tenants {
		if err := t.exec("INSERT INTO plan_tenants (plan, tenant) VALUES (?, ?) ON CONFLICT DO NOTHING", plan.ID, tenant); err != nil {
			return err
		}
	}
	return nil
}

// deletePlan removes a plan with its items.
func (t *tx) deletePlan(id fleet.PlanID) error {
	for _, rows := range []string{"plan_items WHERE plan", "plan_counts WHERE plan", "plan_tenants WHERE plan", "plans WHERE id"} {
		if err := t.exec("DELETE FROM "+rows+" = ?", id); err != nil {
			return err
		}
	}
	return nil
}
