package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// costliest answers "Which tenant costs most?", and opens that tenant's page.
func (p *person) costliest() string {
	p.t.Helper()
	p.ClickThrough("Fleet", "Tenants")
	p.WaitFor("#tenants")
	p.Screenshots("tenants")
	p.CheckAccessible()
	first := p.Text("#tenants tbody a")
	p.Click("#tenants tbody a")
	p.WaitText("#top-users", "@")
	p.Screenshots("tenant")
	p.CheckAccessible()
	export := browsertest.Eval[string](p.Browser, `fetch(document.querySelector("a[href*='/usage/export']").href).then(r => r.text())`)
	if !strings.HasPrefix(export, "day,tenant,") || !strings.Contains(export, ","+first+",") {
		p.t.Errorf("the export is %q", export)
	}
	return first
}

// eraseUser starts on a tenant's page.
func (p *person) eraseUser(user string, sessions int) {
	p.t.Helper()
	p.ClickText("Erase…")
	p.Type(`dialog[open] [name="user"]`, user)
	p.Screenshots("erase-in-tenant")
	p.ClickText("Preview")
	p.erase(sessions, "Ticket 7")
	p.visit("/sessions?q=" + url.QueryEscape(user))
	if n := p.Count(`[id^="session-"][id*="/"]`); n > 0 {
		p.t.Errorf("a search for %s still finds %d", user, n)
	}
}

func (p *person) reload(change string) {
	p.t.Helper()
	p.visit("/providers")
	p.ClickText("Reload")
	p.WaitText("#configuration", change)
}

func TestAnAdminsFourTicketsOnTwoReplicas(t *testing.T) {
	t.Parallel()
	var (
		down     atomic.Bool
		received transcript
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			_, _ = io.Copy(&received, r.Body)
		}
	}))
	t.Cleanup(receiver.Close)
	cloud, own := startCloud(t), startCloud(t)
	config := fmt.Sprintf("webhooks: [{name: on-call, url: %q, secret: whsec_c2FtcGxlLXNlY3JldC1vZi1hLXRlc3QtMDEyMzQ1}]\n", receiver.URL) +
		"profiles: [{name: large, cost_per_hour: 3600}]\n" + cloud.withBucket(s3test.Start(t))
	machines, replicas := startReplicas(t, config)
	replicas[0].begin("acme/chat", `{"user": "ana@example.com"}`, "a.txt", "hers")
	replicas[1].begin("globex/chat", `{"user": "bo@example.com", "profile": "large"}`, "b.txt", "his")
	replicas[1].shell("globex/chat", "echo a command line")
	admin := signIn(t, replicas[0])

	if first := admin.costliest(); first != "globex" {
		t.Errorf("the costliest is %s", first)
	}
	admin.eraseUser("bo@example.com", 1)
	if usage := replicas[1].call("GET", "/usage?tenant=globex", ""); !regexp.MustCompile(`"cost":[1-9]`).MatchString(usage) || cloud.holds("chat") != 1 {
		t.Errorf("after the erasure the usage is %s", usage)
	}

	down.Store(true)
	replicas[1].call("PUT", sessionPath("acme/while-down"), "")
	admin.visit("/")
	admin.WaitText("#concern-webhook-on-call", "502 Bad Gateway")
	admin.Screenshots("webhook-failing")
	down.Store(false)
	admin.ClickText("Send test")
	admin.WaitGone("#concern-webhook-on-call")
	testenv.Eventually(t, patience, "what was waiting", func() bool {
		return strings.Contains(received.String(), `"text":"acme/while-down: The session began."`)
	})
	if strings.Contains(received.String(), "a command line") {
		t.Errorf("a webhook was sent a command line: %s", received.String())
	}

	// The second machine's file arrives late.
	config += strings.Replace(own.provider(), "name: cloud", "name: own, tenants: [initech]", 1) + "policy: {tenants: {initech: {provider: own}}}\n"
	must(t, os.WriteFile(machines[0].path("sandboard.yaml"), []byte(config), 0o600))
	admin.reload("providers.own was added")
	admin.WaitText("#configuration", "Replicas differ")
	admin.Screenshots("replicas-differ")
	admin.CheckAccessible()
	admin.visit("/")
	admin.WaitFor("#concern-replicas")
	must(t, os.WriteFile(machines[1].path("sandboard.yaml"), []byte(config), 0o600))
	admin.WaitGone("#concern-replicas")
	replicas[1].begin("initech/theirs", "{}", "c.txt", "on their own account")
	if own.holds("theirs") != 1 {
		t.Errorf("the session is %+v", replicas[1].session("initech/theirs").Sandbox)
	}
}
