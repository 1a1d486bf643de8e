package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// restoreBackup does what the guide says, on a server that has stopped.
func (in *installation) restoreBackup(backup string) {
	database := in.path("sandboard/sandboard.db")
	old, _ := filepath.Glob(database + "*")
	for _, file := range old {
		must(in.t, os.Remove(file))
	}
	must(in.t, os.Rename(backup, database))
}

func TestAnOldBackupRestoredUnderARunningPlanLosesNothing(t *testing.T) {
	c := startCloud(t)
	in := install(t, "providers:\n"+c.provider())
	server := in.start()
	const sessions = 6
	name := func(i int) string { return fmt.Sprint("acme/chat-", i) }
	for i := range sessions {
		server.begin(name(i), `{}`, "report.txt", name(i))
	}
	draft := ask[plan](server.api, "POST", "/plans", `{"action": "reclaim"}`)

	// The plan stalls on its first question to the provider, until the server has gone.
	stalled, asked := make(chan struct{}), atomic.Bool{}
	c.set(func(step string) bool {
		if strings.HasPrefix(step, "request GET /sandboxes/") {
			asked.Store(true)
			<-stalled
		}
		return true
	})
	server.call("POST", "/plans/"+draft.ID+"/apply", `{"reason": "Wrong tenant", "archive": false}`)
	testenv.Eventually(t, patience, "the plan to begin", asked.Load)
	in.succeeds("backup", in.path("backup.db"))
	server.call("POST", "/plans/"+draft.ID+"/cancel", `{}`)
	server.call("PUT", sessionPath("acme/after-the-backup"), `{}`)
	server.call("PUT", sessionPath("acme/also-after"), `{}`)
	p := signIn(t, server)
	p.visit("/events")
	p.WaitLive()
	p.WaitText("#events", "after-the-backup")
	p.ExpectError("Failed to load resource")
	server.kill()
	close(stalled)

	in.restoreBackup(in.path("backup.db"))
	address, err := url.Parse(server.url)
	must(t, err)
	server = in.start("--listen", address.Host)
	// The open page gives up the events that never happened. Its sign-in is one of them.
	p.Wait(`!document.body.textContent.includes("after-the-backup")`)
	p.follow(server)
	p.WaitText("#review", "Go on with a plan: reclaim 6 more sandboxes, with no archive")
	p.Screenshots("overview-review")
	p.CheckAccessible()
	server.expectFile(name(0), "report.txt", name(0))
	p.ClickText("Go on with a plan")
	p.WaitText("#plan", "This plan is held")

	p.visit("/")
	p.ClickText("Release…")
	p.Type(`#release [name="reason"]`, "Restored last night's backup")
	p.Click("#release button.primary")
	p.WaitText("main", "Nothing needs attention")
	if browsertest.Eval[bool](p.Browser, `Boolean(document.getElementById("review"))`) {
		t.Error("the review is still shown")
	}
	for i := range sessions {
		server.expectFile(name(i), "report.txt", name(i))
	}
}

func TestAMissingFolderOfLocalSandboxesIsDownNotGone(t *testing.T) {
	in := install(t, "")
	server := in.start()
	id := server.begin("acme/chat", `{}`, "report.txt", "kept")
	server.stop()
	folder := in.path("sandboard/sandboxes")
	must(t, os.Rename(folder, folder+".away"))
	in.succeeds("check")
	server = in.start()
	if answer := server.call("POST", "/scans", ""); !strings.Contains(answer, `"down":true`) {
		t.Errorf("the scan says %s", answer)
	}
	server.expectState("acme/chat", "running")
	must(t, os.Rename(folder+".away", folder))
	server.scan()
	server.expectSandbox("acme/chat", id)
	server.expectFile("acme/chat", "report.txt", "kept")
}

func TestANewDatabaseNamesTheDeploymentThatItMayHaveLost(t *testing.T) {
	in := install(t, "")
	server := in.start("--deployment", "production")
	server.begin("acme/chat", `{}`, "report.txt", "kept")
	server.stop()
	server = in.start("--database", in.path("new.db"))
	server.scan()
	p := signIn(t, server)
	p.WaitText("#attention", "1 sandbox belongs to another deployment, production")
	p.WaitText("#attention", "--deployment production")
}
