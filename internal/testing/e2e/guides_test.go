package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// These tests take the steps of docs/guides. `task screenshots` runs them to make docs/images.

// ruinedReport is the link to what the demo's sed command did to its report. It changed the chart too.
const ruinedReport = `#story .step:has(a[href*="chart.svg"]) a[href*="report.md"]`

func TestTheSupportGuide(t *testing.T) {
	t.Parallel()
	p := signIn(t, install(t, "").start("demo"))
	p.ClickText("Role: admin")
	p.Click(`#demo-role [value="support"]`)
	p.WaitText("#demo-role", "support")
	find := func(text, title string) {
		p.visit("/sessions")
		p.Press("/")
		p.Press(text)
		p.Wait(`location.search.includes("` + text + `")`)
		p.ClickText(title)
		p.WaitFor("#history")
	}

	find("maria", "Q3 sales report")
	p.WaitText("#story", "ls -l reports/q4-sales.xlsx")
	p.ClickText("Files")
	p.ClickText("Recent")
	p.ClickText("orders.csv")
	p.WaitText("main", "Download")
	p.Illustration("file", 640)
	p.ClickText("Recent")
	p.ClickText("job.log")
	p.ClickText("Follow")
	p.WaitText("main", "Following")

	testenv.Program(t, "bwrap", "install bubblewrap")
	find("lena", "Orders by region for Monday")
	p.WaitLive()
	p.Illustration("history", 746)
	p.Screenshots("ruined")
	p.Click(ruinedReport)
	p.WaitText("#diff-step", "sed -i")
	p.Illustration("diff", 860)
	p.Screenshots("diff")
	p.Click(`[aria-label="report.md"] .diff-head button`)
	p.Type(`dialog[open] [name="reason"]`, "SUP-1059")
	p.Screenshots("bring-back")
	p.Click("dialog[open] .primary")
	p.WaitText("#history", "SUP-1059")
	p.ClickText("Undo this turn")
	p.WaitText(`[aria-labelledby="rewind-changes"]`, "data.csv")
	p.ClickText("Checkpoints")
	p.WaitText("main", "Saved before a rewind")
	p.Screenshots("checkpoints")

	find("omar", "Violin plot of order sizes")
	p.ClickText("hit this today")
	p.WaitText("#failure-summary", "users of acme")
	p.ClickText("Failures")
	p.WaitText("h1", "Failures")
	p.WaitLive()
	p.Illustration("failures", 516)

	find("elena", "Join all orders")
	p.WaitText("#history", "ran out of memory")
	p.Screenshots("out-of-memory")
	find("omar", "Landing page")
	p.WaitText("#ports", "Open 3000")
	p.CheckAccessible()
	p.Screenshots("web-app")
	// Open needs a page that stays, and this one leads straight on.
	browsertest.Eval[string](p.Browser, `location.href = document.querySelector("#ports a").href`)
	p.WaitText("h1", "The spring sale")
	find("noah", "Upgrade the checkout service")
	p.WaitText("#processes", "tail")
	p.WaitLive()
	p.Illustration("commands", 778)
	p.Screenshots("hung")
	p.Click("#running [data-row]")
	p.WaitText("#output", "Waiting for the lock")
	p.Screenshots("command")
	p.ClickText("Stop…")
	p.Type(`dialog[open] [name="reason"]`, "SUP-1060")
	p.ClickText("Stop command")
	p.WaitText("#command", "stopped it")
	p.visit("/sessions?sort=memory&state=running")
	p.Screenshots("by-memory")

	find("priya", "Churn by signup cohort")
	p.WaitText("#history", "restored")

	find("tom", "Freight cost per order")
	p.WaitText("#summary", "Its files are in an archive")
	p.WaitLive()
	p.Illustration("session", 662)
	if ticket := browsertest.Eval[string](p.Browser, `document.querySelector("#ticket").dataset.copy`); !strings.Contains(ticket, "tom@acme.example.com") {
		t.Errorf("the text for a ticket is %q", ticket)
	}
	p.ClickText("Open the archived files")
	p.WaitText("main", "Zip")
}

func TestTheAdminGuide(t *testing.T) {
	t.Parallel()
	p := signIn(t, install(t, "").start("demo"))
	p.WaitText("#attention", "4 orphaned sandboxes")
	p.Illustration("overview", 930)

	p.Click("#concern-recoverable button")
	p.apply("Lost binding", 1)
	p.visit("/")
	p.Click("#concern-orphan button")
	p.WaitText("#facts", "Estimated saving")
	p.WaitLive()
	p.Illustration("plan", 790)
	p.apply("Weekly cleanup", 4)

	p.visit("/sessions?q=legal")
	p.ClickText("Contract clause extraction")
	p.WaitText("#summary", "Lift hold")

	p.visit("/plans")
	p.ClickText("New plan")
	p.Click(`dialog [name="action"][value="reclaim"]`)
	p.Choose(`dialog [name="tenant"]`, "globex")
	p.ClickText("Preview")
	p.WaitText("#item-rows", "hold")
	p.Type(`#apply [name="reason"]`, "Contract ended")
	if p.Count(`#apply [name="confirm"]`) > 0 {
		p.Type(`#apply [name="confirm"]`, p.Text("#apply .confirm code"))
	}
	p.Click("#apply button")
	p.ClickText("Undo…")
	p.WaitText("#plan-heading", "nothing has changed yet")
	p.Type(`#apply [name="reason"]`, "Contract renewed")
	p.Click("#apply button")
	p.WaitText("#plan-heading", "Done")

	p.ClickText("Cause trouble")
	p.ClickText("Lose the database too")
	p.WaitFor("#repair")
	p.ClickText("New plan")
	p.ClickText("Preview")
	p.WaitText("#item-rows", "checkpoint")
	p.Screenshots("recover-stored")
	p.apply("Lost with the database", 2) // And the unrecorded sandbox.

	p.ClickThrough("Records", "Access")
	p.ClickText("Invite someone")
	p.Type(`[name="name"]`, "sam@example.com")
	p.Click(`[name="role"][value="support"]`)
	p.Type(`[name="tenants"]`, "acme")
	p.ClickText("Create link")
	p.WaitText("#secret", "/signin")
	p.ClickThrough("Records", "Audit")
	p.WaitText("main", "sam@example.com")
}

var fencedBlock = regexp.MustCompile("(?s)```(sh|json|text)\n(.*?)```")

// The guide's commands are run as they are written, and must print what it shows.
func TestTheBackendGuide(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	testenv.Program(t, "curl", "install curl")
	server := install(t, "").start()
	p := signIn(t, server)
	p.ClickThrough("Records", "Access")
	p.ClickText("New token")
	p.Type(`[name="name"]`, "chat backend")
	p.Type(`[name="tenants"]`, "acme")
	p.Illustration("token", 790)
	p.ClickText("Create token")

	guide, err := os.ReadFile("../../../docs/guides/backend.md")
	must(t, err)
	ours := strings.NewReplacer("http://127.0.0.1:8080", server.url, "PASTE_THE_TOKEN_HERE", p.Text("#secret"), "go run ./cmd/dashboard", "")
	var script string
	var shown []string
	for _, block := range fencedBlock.FindAllStringSubmatch(string(guide), -1) {
		if block[1] == "sh" {
			script += ours.Replace(block[2])
			continue
		}
		// The guide spaces its JSON, and leaves fields out with an ellipsis.
		shown = append(shown, strings.Split(strings.NewReplacer(`": `, `":`, `, "`, `,"`).Replace(block[2]), "…")...)
	}
	shell := exec.CommandContext(t.Context(), "sh", "-e", "-c", script)
	shell.Dir = t.TempDir()
	out, err := shell.CombinedOutput()
	if err != nil || len(shown) == 0 {
		t.Fatalf("%v, with %d replies to check\n%s", err, len(shown), out)
	}
	rest := string(out)
	var found bool
	for _, part := range shown {
		if _, rest, found = strings.Cut(rest, strings.Trim(part, "{}, \n")); !found {
			t.Fatalf("the guide shows %s, but its commands printed:\n%s", part, out)
		}
	}
	p.ClickText("Sessions")
	p.WaitText(row("acme/chat-1"), "Ended")
}
