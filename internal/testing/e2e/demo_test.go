package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestAPresenterShowsTheDemo(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bwrap", "install bubblewrap")
	in := install(t, "")
	server := in.start("demo")
	if sessions := list[session](server.api, "/sessions", nil); len(sessions) < 50 {
		t.Errorf("the demo has %d sessions", len(sessions))
	}
	presenter := signIn(t, server)
	presenter.WaitText("#demo", "sample data")
	presenter.Screenshots("demo")
	presenter.takeTheTour(server)
	presenter.repairEachTrouble(server)

	presenter.costliest()

	presenter.Click("#account summary")
	presenter.ClickText("Sign out")
	presenter.ClickText("Back to the demo")
	presenter.WaitText("#demo", "Role: admin")
	stranger, err := http.Post(server.url+"/demo/return", "", nil)
	must(t, err)
	if stranger.Body.Close(); stranger.Request.URL.Path != "/signin" {
		t.Errorf("a browser that was never signed in reached %s", stranger.Request.URL)
	}

	server.stop()
	for _, pattern := range []string{"sandboard-demo-*", "sandboard"} {
		if left, _ := filepath.Glob(in.path(pattern)); len(left) > 0 {
			t.Errorf("the demo left %s", left)
		}
	}
}

func (p *person) suspendTheMiner() {
	p.WaitText(`[id^="concern-miner-"]`, "has kept a core busy")
	p.ClickText("Suspend…")
	p.Type(`dialog[open] [name="reason"]`, "Mining")
	p.Click("dialog[open] button.danger")
	p.WaitText("#suspension", "is suspended")
	p.visit("/")
	p.WaitGone(`[id^="concern-miner-"]`)
}

// takeTheTour does what each stop asks for, and expects to be at that stop still.
func (p *person) takeTheTour(server *process) {
	stops := []func(){
		func() {
			p.ClickText("Supplier price comparison")
			p.WaitText("#history", "vanished")
			p.restoreLost()
		},
		func() {
			p.ClickText("sh build.sh")
			p.WaitText("main", "Waiting for the lock")
			p.ClickText("Stop…")
			p.Type(`dialog[open] [name="reason"]`, "It hangs")
			p.Click("dialog[open] button.primary")
			p.WaitText("main", "It hangs")
		},
		func() {
			p.Click(ruinedReport)
			p.ClickText("Bring back…")
			p.Type(`dialog[open] [name="reason"]`, "Ticket 7")
			p.Click("dialog[open] .primary")
			p.WaitText("#toast", "back")
		},
		func() {
			p.ClickText("Violin plot of order sizes")
			p.ClickText("4 other users hit this today")
			p.WaitText("#failure-summary", "5 users of 3 tenants")
		},
		func() { p.applyToAll("Renew…", 5) },
		func() { p.applyToAll("Reap all", count(server.scan(), ofClass("orphan"))) },
		p.suspendTheMiner,
		func() { p.WaitText("#story", "tiles.example.net") },
		func() {
			p.ClickText("Erase…")
			p.ClickText("Every session of")
			p.ClickText("Preview")
			p.erase(3, "Ticket 8")
		},
	}
	p.ClickText("Take the tour")
	p.ClickText("1. ")
	for i, do := range stops {
		at := fmt.Sprintf("%d of %d", i+1, len(stops))
		p.WaitText("#tour", at)
		p.Screenshots(fmt.Sprint("tour-", i+1))
		do()
		p.WaitText("#tour", at)
		p.Click("#tour button.primary")
	}
	p.WaitGone("#tour")
}

func (p *person) restoreLost() {
	p.t.Helper()
	p.ClickText("Restore…")
	p.Click("dialog[open] button.primary")
	p.WaitText("#history", "The files were restored")
}

func (p *person) applyToAll(button string, items int) {
	p.t.Helper()
	p.ClickText(button)
	p.apply("For the audience", items)
}

func (p *person) repairEachTrouble(server *process) {
	cause := func(id string) {
		p.ClickText("Cause trouble")
		p.Click(`#demo-trouble [value="` + id + `"]`)
		p.WaitFor("#repair")
		p.Screenshots("trouble-" + id)
	}
	troubles := browsertest.Eval[int](p.Browser, `document.querySelectorAll("#demo-trouble button").length`)
	tried := 0
	repair := func(id string, fix func()) {
		cause(id)
		fix()
		tried++
	}
	repair("vanish", p.restoreLost)
	for _, class := range []struct{ trouble, name, button string }{
		{"binding", "recoverable", "Recover all"}, {"unrecorded", "unrecorded", "Recover all"}, {"duplicate", "duplicate", "Reap all"}, {"orphan", "orphan", "Reap all"},
	} {
		repair(class.trouble, func() { p.applyToAll(class.button, count(server.scan(), ofClass(class.name))) })
	}
	repair("forget", func() {
		p.ClickText("New plan")
		p.applyToAll("Preview", 1)
	})
	repair("config", func() {
		p.reload("providers.globex-1 was added")
		p.WaitText("#provider-globex-1", "For globex")
	})
	// These two end by themselves, so they are left to overlap.
	repair("webhook", func() { p.WaitText("#concern-webhook-on-call", "503") })
	repair("outage", func() { p.WaitText("#provider-local-large", "Unreachable") })
	testenv.Eventually(p.t, patience, "the provider's return", func() bool { return !strings.Contains(server.call("POST", "/scans", ""), `"down":true`) })
	p.WaitText("#provider-local-large", "Healthy")
	p.ClickText("Send test")
	p.WaitText("#webhooks", "Delivering")
	if tried != troubles {
		p.t.Errorf("%d of %d troubles were repaired", tried, troubles)
	}
}
