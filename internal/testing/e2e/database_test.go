package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func (a api) expectEnded(name string) {
	a.t.Helper()
	for _, call := range [][3]string{{"PUT", "", `{}`}, {"POST", "/exec", `{"command": "true"}`}} {
		_, err := a.try(a.t.Context(), call[0], sessionPath(name)+call[1], call[2])
		if refused, _ := errors.AsType[refusal](err); refused.status != http.StatusGone {
			a.t.Errorf("%s %s of %s: got %v, want 410", call[0], call[1], name, err)
		}
	}
}

func (a api) expectHeld(name string) {
	a.t.Helper()
	if got := a.call("GET", sessionPath(name), ""); !strings.Contains(got, "Legal request") {
		a.t.Errorf("%s is not on hold: %s", name, got)
	}
}

func TestWhatWasDecidedOutlivesTheDatabase(t *testing.T) {
	t.Parallel()
	for _, provider := range []string{"local", "docker"} {
		t.Run(provider, func(t *testing.T) {
			config := "policy: {checkpoint_after: 0s}\n"
			if provider == "docker" {
				config += "providers:\n" + dockerProvider(t, "box")
			}
			in := install(t, config)
			server := in.start("--deployment", "blue")
			sandboxes := map[string]string{}
			for _, id := range []string{"held", "ended", "purged", "reclaimed", "saved"} {
				details := fmt.Sprintf(`{"user": "%s@example.com", "title": "Sample chat"}`, id)
				sandboxes[id] = server.begin("acme/"+id, details, "report.txt", id)
			}
			server.call("POST", sessionPath("acme/purged")+"/checkpoints", `{}`)
			suspend := func(user string) string {
				return ask[struct{ ID string }](server.api, "POST", "/suspensions", `{"tenant": "acme", "user": "`+user+`", "reason": "Mining"}`).ID
			}
			expectOnlyTheMinerSuspended := func() {
				server.expectSuspended("PUT", sessionPath("acme/new"), `{"user": "miner"}`)
				if got := server.call("GET", "/suspensions", ""); strings.Contains(got, "pardoned") {
					t.Errorf("the suspensions are %s", got)
				}
			}
			pardoned := suspend("pardoned")
			in.succeeds("backup", in.path("backup.db"))

			miner := suspend("miner")
			server.call("DELETE", "/suspensions/"+pardoned, "")
			until := time.Now().Add(24 * time.Hour).Format(time.RFC3339)
			server.call("PUT", sessionPath("acme/held")+"/hold", fmt.Sprintf(`{"until": %q, "reason": "Legal request"}`, until))
			server.call("POST", sessionPath("acme/saved")+"/checkpoints", `{}`)
			server.call("DELETE", sessionPath("acme/ended"), "")
			server.call("DELETE", sessionPath("acme/purged")+"?purge=true", "")
			server.expectDone(server.apply(fmt.Sprintf(`{"action": "reclaim", "sandbox_ids": [%q]}`, sandboxes["reclaimed"])), 1)
			server.kill()

			in.restoreBackup(in.path("backup.db"))
			server = in.start()
			expectOnlyTheMinerSuspended()
			server.expectEnded("acme/ended")
			server.expectEnded("acme/purged")
			server.call("POST", "/review/release", `{"reason": "Restored the backup"}`)
			server.expectHeld("acme/held")
			server.expectState("acme/reclaimed", "released")
			if kept := server.call("GET", sessionPath("acme/purged")+"/checkpoints", ""); strings.Contains(kept, `"id"`) {
				t.Errorf("the purged session offers %s", kept)
			}
			p := signIn(t, server)
			p.visit("/sessions/acme/reclaimed")
			p.WaitText("#history", "archived before it was reclaimed")
			p.Screenshots("reclaimed-after-the-backup")
			server.kill()

			server = in.start("--deployment", "blue", "--database", in.path("new.db"))
			expectOnlyTheMinerSuspended()
			server.call("DELETE", "/suspensions/"+miner, "")
			server.expectEnded("acme/ended")
			testenv.Eventually(t, patience, "the store to be read", func() bool {
				return strings.Contains(server.call("GET", "/review", ""), `"missing":2`)
			})
			server.expectHeld("acme/held")
			server.expectState("acme/purged", "ended")
			server.call("PUT", sessionPath("acme/saved"), `{}`)
			server.expectSandbox("acme/saved", sandboxes["saved"])
			p.follow(server)
			p.WaitText("#attention", "1 session is only in the checkpoint store")
			p.Screenshots("overview-missing")
			p.ClickText("Recover from checkpoints…")
			p.apply("The database was lost", 2)
			server.expectSandbox("acme/held", sandboxes["held"])
			p.visit("/")
			p.WaitText("main", "Nothing needs attention")
		})
	}
}
