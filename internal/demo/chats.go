package demo

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The sample tenants.
const (
	acme     fleet.Tenant = "acme"
	globex   fleet.Tenant = "globex"
	initech  fleet.Tenant = "initech"
	umbrella fleet.Tenant = "umbrella"
)

const day = 24 * time.Hour

// A chat is one sample session.
type chat struct {
	tenant fleet.Tenant
	user   string
	title  string
	job    job
	// began is how long before the start of the demo it was opened.
	began   time.Duration
	pattern pattern
}

// A pattern is how a chat is used after its first turn, besides what policy does.
type pattern int

const (
	idles pattern = iota
	ends
	returns
	// busy chats are the ones that the demo's traffic works in.
	busy
	neverUsed
)

// key derives the id from the title, so that links to the demo stay the same.
func (c chat) key() fleet.SessionKey {
	sum := sha256.Sum256([]byte(c.title))
	return fleet.SessionKey{Tenant: c.tenant, ID: fleet.SessionID(fmt.Sprintf("chat-%x", sum[:4]))}
}

func (c chat) email() string { return fmt.Sprintf("%s@%s.example.com", c.user, c.tenant) }

func (c chat) provider() sandbox.ProviderName {
	if c.job == training {
		return large
	}
	return standard
}

// The chats that the history or the tour single out.
var (
	showcase   = chat{acme, "maria", "Q3 sales report for the board", everything, 50 * time.Minute, busy}
	vanished   = chat{acme, "tom", "Supplier price comparison", analysis, 7 * time.Hour, idles}
	held       = chat{globex, "legal", "Contract clause extraction", writing, 6*day + 2*time.Hour, idles}
	cameBack   = chat{acme, "priya", "Churn by signup cohort", analysis, 6*day + 20*time.Hour, idles}
	duplicated = chat{globex, "jonas", "Retry logic for the billing client", coding, 3 * time.Hour, idles}
	unbound    = chat{acme, "li.wei", "Warehouse stock reconciliation", analysis, 95 * time.Minute, idles}
	unrecorded = chat{initech, "samir", "Printer fleet error summary", triage, 0, idles}
)

var sampleChats = []chat{
	showcase, vanished, held, cameBack, duplicated, hung, starved, webApp, ruined, charted, walledIn, miner,
	{acme, "maria", "Regional sales, year over year", analysis, 6*day + 22*time.Hour, ends},
	{globex, "aiko", "Fine-tune the ticket classifier", training, 6*day + 15*time.Hour, ends},
	{initech, "peter", "TPS report cover sheet generator", coding, 6*day + 9*time.Hour, idles},
	{acme, "tom", "Freight cost per order", analysis, 5*day + 23*time.Hour, idles},
	{globex, "noor", "Why did the nightly export fail?", triage, 5*day + 19*time.Hour, ends},
	{initech, "joanna", "Onboarding guide, second draft", writing, 5*day + 6*time.Hour, returns},
	{acme, "diego", "Webhook signature check", coding, 5*day + 2*time.Hour, ends},
	{globex, "aiko", "Embedding model comparison", training, 4*day + 21*time.Hour, returns},
	{acme, "priya", "Survey results by segment", analysis, 4*day + 17*time.Hour, ends},
	{initech, "samir", "Rounding errors in interest accrual", triage, 4*day + 3*time.Hour, returns},
	{umbrella, "alice", "Lab supplies, quarterly review", everything, 3*day + 20*time.Hour, idles},
	{globex, "jonas", "Migrate the cron jobs to a queue", coding, 3*day + 18*time.Hour, ends},
	{umbrella, "carlos", "Shift planner prototype", coding, 3*day + 5*time.Hour, idles},
	{acme, "li.wei", "Translate the product manual", writing, 3*day + 2*time.Hour, idles},
	{globex, "noor", "Checkout latency spike on Tuesday", triage, 2*day + 23*time.Hour, idles},
	{umbrella, "alice", "Grant application summary", writing, 2*day + 20*time.Hour, returns},
	{initech, "peter", "Expense claims by department", analysis, 2*day + 7*time.Hour, ends},
	{acme, "diego", "Rate limiter for the public API", coding, 2*day + 4*time.Hour, returns},
	{globex, "fatima", "Demand forecast for the spring range", training, 2*day + time.Hour, idles},
	{umbrella, "jill", "Cold-room sensor alerts", triage, day + 21*time.Hour, idles},
	{acme, "sofia", "Press release for the new depot", writing, day + 19*time.Hour, ends},
	{initech, "joanna", "Support tickets by product", analysis, day + 6*time.Hour, idles},
	{globex, "fatima", "Returns by sales channel", analysis, day + 3*time.Hour, returns},
	{umbrella, "carlos", "Sample image classifier", training, 23 * time.Hour, idles},
	{acme, "tom", "Invoice import keeps timing out", triage, 22 * time.Hour, idles},
	{initech, "milton", "Office supplies audit", analysis, 21 * time.Hour, ends},
	{globex, "erik", "Release notes for 4.2", writing, 19 * time.Hour, idles},
	{acme, "priya", "Lead scoring model", training, 17 * time.Hour, idles},
	{initech, "samir", "Backoff for the payroll sync", coding, 15 * time.Hour, ends},
	{globex, "noor", "Sign-in errors after the deploy", triage, 13 * time.Hour, idles},
	{acme, "sofia", "Campaign spend against revenue", analysis, 11 * time.Hour, returns},
	{initech, "peter", "Meeting notes to action items", writing, 9 * time.Hour, idles},
	{globex, "erik", "Partner API client", coding, 6 * time.Hour, busy},
	{acme, "diego", "Slow queries in the order service", triage, 5 * time.Hour, busy},
	{globex, "aiko", "Retrain the spam filter", training, 4 * time.Hour, busy},
	{initech, "milton", "Stapler orders by floor", analysis, 150 * time.Minute, busy},
	{acme, "maria", "Talking points for the all-hands", writing, 2 * time.Hour, idles},
	{globex, "fatima", "Margin by product line", analysis, 80 * time.Minute, busy},
	{initech, "joanna", "Holiday policy questions", writing, 35 * time.Minute, neverUsed},
	{acme, "sofia", "Newsletter open rates", analysis, 20 * time.Minute, busy},
	{globex, "jonas", "Timeouts in the search indexer", triage, 8 * time.Minute, busy},
}

// newChat returns a chat that is not among sampleChats, a new one each time.
func (d *Demo) newChat() chat {
	ideas := []chat{
		{acme, "priya", "Weekly pipeline review", analysis, 0, idles},
		{globex, "erik", "Flaky upload test", coding, 0, idles},
		{initech, "joanna", "Customer letter", writing, 0, idles},
		{acme, "diego", "Gateway error log", triage, 0, idles},
		{globex, "fatima", "Store footfall export", analysis, 0, idles},
		{initech, "peter", "Batch job retries", coding, 0, idles},
		{acme, "sofia", "Case study outline", writing, 0, idles},
	}
	n := int(d.chatsAdded.Add(1)) - 1
	c := ideas[n%len(ideas)]
	if round := n / len(ideas); round > 0 {
		c.title = fmt.Sprintf("%s (%d)", c.title, round+1)
	}
	return c
}
