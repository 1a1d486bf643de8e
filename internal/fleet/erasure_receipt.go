package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// BeyondReach is what an erasure cannot remove.
var BeyondReach = []string{
	"Backups, dumps and snapshots of the database, the data folder and the bucket, and a bucket's older versions of objects.",
	"Blocks that a disk has freed; on PostgreSQL, dead rows, statistics and the write-ahead log, until it reuses them.",
	"What a provider keeps after it has deleted a sandbox.",
	"Logs of the server and its proxies, which name session ids.",
	"Whatever has left Sandboard: downloads, exports, events sent to webhooks, and the product's own records.",
	"Copies of the files in sessions that were not erased, such as forks.",
}

// Receipt describes an erase plan that has been applied. It names no user, and no session that was erased.
func Receipt(deployment Deployment, plan Plan, items []PlanItem) string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	at := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	erased := plan.Erasure.Erased

	line("Receipt of erasure %s, from Sandboard deployment %s\n", plan.ID, deployment)
	line("Selection: %s", plan.Summary)
	line("Applied:   %s by %s", at(plan.Applied), plan.AppliedBy.Name)
	line("Reason:    %q", plan.Reason)
	for _, retry := range plan.Retries {
		line("Retried:   %s by %s: %q", at(retry.At), retry.By.Name, retry.Reason)
	}
	if rest := plan.Tally.Total() + plan.Tally.LeftOut - plan.Tally.Done; plan.Erasure.Compacted.IsZero() {
		line("Result:    NOT FINISHED")
	} else if rest > 0 {
		line("Result:    finished %s, WITHOUT %s, listed below", at(plan.Erasure.Compacted), english.Plural(rest, "session", ""))
	} else {
		line("Result:    finished %s", at(plan.Erasure.Compacted))
	}
	line("\nErased: %s, with their users, titles, labels and environments, and %s.", english.Plural(erased.Sessions, "session", ""), erased)
	line("Blanked: the file names, reasons and details of %s and %s.", english.Plural(erased.Events, "event", ""), english.Plural(erased.AuditEntries, "audit entry", "audit entries"))
	line("Kept: who did what and when, under the names below, and each tenant's daily totals.")
	for _, item := range items {
		if item.Result == ResultDone {
			line("  %s", item.Session)
		}
	}
	if plan.Tally.Done < len(items) {
		line("\nNot erased:")
	}
	for _, item := range items {
		if item.Result != ResultDone {
			line("  %s: %s", item.Session, cmp.Or(item.Detail, item.Why))
		}
	}
	line("\nBeyond Sandboard's reach:")
	for _, what := range BeyondReach {
		line("  - %s", what)
	}
	return out.String()
}
