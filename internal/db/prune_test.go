package db_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

func TestPruneDeletesOnlyWhatIsOldAndFinished(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, old, recent := t.Context(), noon.Add(-time.Hour), noon.Add(time.Hour)
		put(t, d, lifecycle.Tx.PutSandbox,
			lifecycle.Sandbox{Ref: ref("old"), State: lifecycle.StateGone, StateSince: old},
			lifecycle.Sandbox{Ref: ref("recent"), State: lifecycle.StateGone, StateSince: recent},
			lifecycle.Sandbox{Ref: ref("alive"), State: lifecycle.StatePaused, StateSince: old})
		put(t, d, lifecycle.Tx.PutCommand, lifecycle.CommandRun{ID: "old", Started: old}, lifecycle.CommandRun{ID: "recent", Started: recent})
		put(t, d, lifecycle.Tx.PutPlan,
			lifecycle.Plan{ID: "old", State: lifecycle.PlanDraft, Created: old},
			lifecycle.Plan{ID: "done", State: lifecycle.PlanDone, Created: old, Finished: old},
			lifecycle.Plan{ID: "recent", State: lifecycle.PlanCancelled, Created: old, Finished: recent},
			lifecycle.Plan{ID: "alive", State: lifecycle.PlanRunning, Created: old})
		put(t, d, lifecycle.Tx.PutPlanItem, lifecycle.PlanItem{Plan: "old", N: 1}, lifecycle.PlanItem{Plan: "recent", N: 1})
		must(t, d.Sample(ctx, old))
		must(t, d.Sample(ctx, recent))
		check := func(want map[string]int) {
			t.Helper()
			for rows, n := range want {
				same(t, rows, got(d.Number(ctx, "SELECT COUNT(*) FROM "+rows))(t), n)
			}
		}

		must(t, d.Prune(ctx, lifecycle.Horizon{}))
		check(map[string]int{"sandboxes": 3, "commands": 2, "plans": 4, "plan_items": 2, "samples WHERE tenant = '*'": 2})

		must(t, d.Prune(ctx, lifecycle.Horizon{Events: noon, Audit: noon, Gone: noon, Drafts: noon, Samples: noon}))
		check(map[string]int{
			"sandboxes": 2, "sandboxes WHERE id = 'old'": 0, "commands": 1, "commands WHERE id = 'old'": 0,
			"plans": 2, "plans WHERE id IN ('old', 'done')": 0, "plan_items": 1, "samples WHERE tenant = '*'": 1,
		})
	})
}

func TestPruningLeavesNoGapAndNeverReusesANumber(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, old, recent := t.Context(), lifecycle.Event{Time: noon.Add(-time.Hour)}, lifecycle.Event{Time: noon}
		remaining := func() []int64 { return seqs(got(d.Events(ctx, everyone, db.EventQuery{}))(t).Items) }
		// The last is from a replica whose clock is behind.
		put(t, d, lifecycle.Tx.Append, append(slices.Repeat([]lifecycle.Event{old}, 600), recent, old)...)

		must(t, d.Prune(ctx, lifecycle.Horizon{Events: noon}))
		same(t, "events", remaining(), []int64{601, 602})
		same(t, "audit", got(d.Number(ctx, "SELECT COUNT(*) FROM audit"))(t), 602)

		later := noon.Add(time.Hour)
		must(t, d.Prune(ctx, lifecycle.Horizon{Events: later, Audit: later}))
		same(t, "the last number", got(d.LastSeq(ctx))(t), 602)
		put(t, d, lifecycle.Tx.Append, recent)
		same(t, "the next event", remaining(), []int64{603})
		same(t, "the next entry", got(d.Number(ctx, "SELECT MIN(seq) FROM audit"))(t), 603)
	})
}
