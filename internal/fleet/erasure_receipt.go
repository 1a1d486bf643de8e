package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// BeyondReach is what an erasure can neither remove nor list.
var BeyondReach = []string{
	"Backups, dumps and snapshots of the database, the data folder and the bucket, " +
		"and a bucket's older versions of objects.",
	"Blocks that a disk has freed; on PostgreSQL, dead rows, statistics and the write-ahead log, until it reuses them.",
	"What a provider keeps after it has deleted a sandbox.",
	"Logs of the server and its proxies, which name session ids.",
	"Whatever has left Sandboard: downloads, exports, events sent to webhooks, and the product's own records.",
	"The files, output and environments of sessions that were not erased, such as forks. These are not searched, " +
		"and nor are the checkpoints of a session in which the database shows no trace of the name.",
}

// ErasureRemains lists what an erasure has left, such as "1 session and 3 mentions". It is empty if nothing is left.
func (p Plan) ErasureRemains() string {
	var parts []string
	if n := p.Tally.Total() + p.Tally.LeftOut - p.Tally.Done; n > 0 {
		parts = append(parts, english.Plural(n, "session", ""))
	}
	if n := p.Erasure.Mentions.Remaining().Count(); n > 0 {
		parts = append(parts, english.Plural(n, "mention", ""))
	}
	if n := len(p.Erasure.Unchecked); n > 0 {
		parts = append(parts, english.Plural(n, "place", "")+" that could not be checked")
	}
	return english.WordSeries(parts, "and")
}

// receipt is a text that is written a line at a time.
type receipt struct{ strings.Builder }

func (r *receipt) line(format string, args ...any) { fmt.Fprintf(r, format+"\n", args...) }

// list writes nothing if there are no lines.
func (r *receipt) list(heading string, lines []string) {
	if len(lines) > 0 {
		r.line("\n%s:\n  %s", heading, strings.Join(lines, "\n  "))
	}
}

func receiptTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Receipt describes an erase plan that has been applied. It names no user, and no session that was erased.
func Receipt(deployment Deployment, plan Plan, items []PlanItem) string {
	var out receipt
	out.line("Receipt of erasure %s, from Sandboard deployment %s\n", plan.ID, deployment)
	out.line("Selection: %s", plan.Summary)
	out.line("Applied:   %s by %s", receiptTime(plan.Applied), plan.AppliedBy.Name)
	out.line("Reason:    %q", plan.Reason)
	for _, retry := range plan.Retries {
		out.line("Retried:   %s by %s: %q", receiptTime(retry.At), retry.By.Name, retry.Reason)
	}
	if looked := plan.Erasure.Looked; !looked.IsZero() {
		out.line("Checked:   %s, by looking again in the database, the store and the providers", receiptTime(looked))
	}
	out.line("Result:    %s", erasureResult(plan))

	erased := plan.Erasure.Erased
	out.line("\nErased: %s, with their users, titles, labels and environments, and %s.",
		english.Plural(erased.Sessions, "session", ""), erased)
	out.line("Blanked: the file names, reasons and details of %s and %s.",
		english.Plural(erased.Events, "event", ""), english.Plural(erased.AuditEntries, "audit entry", "audit entries"))
	out.line("Kept: who did what and when, under the names below, and each tenant's daily totals.")
	var left []string
	for _, item := range items {
		if item.Result == ResultDone {
			out.line("  %s", item.Session)
		} else {
			left = append(left, fmt.Sprintf("%s: %s", item.Session, cmp.Or(item.Detail, item.Why)))
		}
	}
	out.list("The name was replaced in", mentionLines(plan.Erasure.Mentions.Replaced()))
	out.list("Not erased", left)
	out.list("The name remains in", mentionLines(plan.Erasure.Mentions.Remaining()))
	out.list("Not checked", plan.Erasure.Unchecked)
	out.line("\nBeyond Sandboard's reach:\n  - %s", strings.Join(BeyondReach, "\n  - "))
	return out.String()
}

func erasureResult(plan Plan) string {
	ended := plan.Erasure.Scrubbed
	remains := plan.ErasureRemains()
	switch {
	case ended.IsZero():
		return "STILL RUNNING"
	case remains != "":
		return fmt.Sprintf("INCOMPLETE. It ended %s WITHOUT %s. What remains is listed below.",
			receiptTime(ended), remains)
	default:
		return "finished " + receiptTime(ended)
	}
}

func mentionLines(mentions Mentions) (lines []string) {
	for _, m := range mentions {
		line := fmt.Sprintf("%s: %s. %s", m.Where(), english.Plural(m.Count, "time", ""), m.Fate.Why())
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}
