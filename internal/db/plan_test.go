package db_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

func TestATallyFollowsItsItems(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx := t.Context()
		item := func(n int, result lifecycle.Result) lifecycle.PlanItem {
			return lifecycle.PlanItem{Plan: "p", N: n, Result: result, LeftOut: n == 5}
		}
		numbers := func(items []lifecycle.PlanItem) []int {
			return mapped(items, func(i lifecycle.PlanItem) int { return i.N })
		}
		plan := lifecycle.Plan{ID: "p", Tally: lifecycle.Tally{Done: 99}}
		put(t, d, lifecycle.Tx.PutPlan, plan)
		put(t, d, lifecycle.Tx.PutPlanItem, item(1, lifecycle.ResultPending), item(2, lifecycle.ResultPending), item(3, lifecycle.ResultPending),
			item(4, lifecycle.ResultPending), item(5, lifecycle.ResultSkipped), item(1, lifecycle.ResultDone), item(3, lifecycle.ResultFailed))
		put(t, d, lifecycle.Tx.PutPlan, plan)
		same(t, "tally", got(d.Plan(ctx, "p"))(t).Tally, lifecycle.Tally{Pending: 2, Done: 1, Failed: 1, LeftOut: 1})

		must(t, d.Update(ctx, func(tx lifecycle.Tx) error {
			return tx.SetResults("p", lifecycle.ResultPending, lifecycle.ResultSkipped, "cancelled")
		}))
		same(t, "tally after cancelling", got(d.Plan(ctx, "p"))(t).Tally, lifecycle.Tally{Skipped: 2, Done: 1, Failed: 1, LeftOut: 1})
		skipped := collect(t, d.ItemsOf(ctx, "p", lifecycle.ResultSkipped))
		same(t, "skipped", numbers(skipped), []int{2, 4})
		same(t, "detail", skipped[0].Detail, "cancelled")
		for query, want := range map[db.ItemQuery][]int{
			{}: {1, 2, 3, 4, 5}, {LeftOut: true}: {5}, {SkipLeftOut: true}: {1, 2, 3, 4}, {Result: lifecycle.ResultFailed}: {3},
		} {
			same(t, fmt.Sprint(query), numbers(allPages(t, 2, func(p db.Paging) (db.Page[lifecycle.PlanItem], error) {
				query.Paging = p
				return d.PlanItems(ctx, everyone, "p", query)
			})), want)
		}

		put(t, d, lifecycle.Tx.DeletePlan, "p")
		put(t, d, lifecycle.Tx.PutPlan, plan)
		same(t, "tally after deleting", got(d.Plan(ctx, "p"))(t).Tally, lifecycle.Tally{})
		same(t, "items after deleting", collect(t, d.ItemsOf(ctx, "p", lifecycle.ResultDone)), nil)
	})
}

func TestAPlanIsSeenOnlyWithAllItsTenants(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx := t.Context()
		all := []lifecycle.Plan{
			{ID: "none", State: lifecycle.PlanDone},
			{ID: "one", State: lifecycle.PlanDraft, Tenants: []lifecycle.Tenant{"acme"}, Braked: true},
			{ID: "both", State: lifecycle.PlanDraft, Tenants: []lifecycle.Tenant{"acme", "globex"}},
		}
		put(t, d, lifecycle.Tx.PutPlan, all[0], all[1], lifecycle.Plan{ID: "both", Tenants: []lifecycle.Tenant{"initech"}}, all[2])
		same(t, "drafts", collect(t, d.PlansIn(ctx, lifecycle.PlanDraft)), all[1:])
		same(t, "braked", got(d.Plans(ctx, everyone, db.PlanQuery{State: lifecycle.PlanDraft, Braked: true}))(t).Items, all[1:2])
		slices.Reverse(all)
		for _, scope := range []lifecycle.Scope{everyone, {}, scopeOf("acme"), scopeOf("globex"), scopeOf("initech"), scopeOf("globex", "acme")} {
			same(t, fmt.Sprint(scope), allPages(t, 1, func(p db.Paging) (db.Page[lifecycle.Plan], error) {
				return d.Plans(ctx, scope, db.PlanQuery{Paging: p})
			}), kept(all, scope.HasPlan))
			for _, plan := range all {
				_, err := d.PlanItems(ctx, scope, plan.ID, db.ItemQuery{})
				same(t, fmt.Sprint("items of ", plan.ID, scope), lifecycle.CodeOf(err) == lifecycle.CodePlanNotFound, !scope.HasPlan(plan))
			}
		}
	})
}
