package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/web/templates"
)

var byTester = fleet.Cause{Actor: servertest.Tester, Reason: "set up by the test"}

// fixture is the application on a local provider that can be made to fail, with
// a clock that can be put forward.
type fixture struct {
	*servertest.App
	t      *testing.T
	local  sandbox.Provider
	faults *providertest.Faulty
	ahead  atomic.Int64
}

func start(t *testing.T, adjust ...func(*servertest.Options)) *fixture {
	t.Helper()
	provider := localtest.New(t, local.Options{})
	f := &fixture{t: t, local: provider}
	f.faults = providertest.NewFaulty(provider)
	opts := servertest.Options{
		Providers: []sandbox.NamedProvider{{Name: "local", Provider: f.faults.Provider, CostPerHour: 0.5}},
		Now:       func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) },
	}
	for _, change := range adjust {
		change(&opts)
	}
	f.App = servertest.Start(t, opts)
	return f
}

func watching(allowReclaim bool) func(*servertest.Options) {
	return func(opts *servertest.Options) {
		opts.Providers[0].Watch = &sandbox.Watch{TenantLabel: "org", SessionLabel: "chat", UserLabel: "who", AllowReclaim: allowReclaim}
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// working makes a session with a sandbox and one file.
func (f *fixture) working(tenant, id string) fleet.SessionKey {
	f.t.Helper()
	key := f.Session(tenant, id, id+"@"+tenant+".example", "Work on "+id)
	f.Write(key, "notes.txt", "notes of "+id)
	return key
}

func (f *fixture) many(tenant string, n int) (keys []fleet.SessionKey) {
	f.t.Helper()
	for i := range n {
		keys = append(keys, f.working(tenant, fmt.Sprintf("job-%03d", i)))
	}
	return keys
}

func (f *fixture) session(key fleet.SessionKey) fleet.Session {
	f.t.Helper()
	session, err := f.Core.Sessions.Get(f.t.Context(), key)
	f.must(err)
	return session
}

// plant creates a sandbox behind the application's back.
func (f *fixture) plant(labels sandbox.Labels) sandbox.ID {
	f.t.Helper()
	remote, err := f.local.Create(f.t.Context(), sandbox.CreateRequest{Labels: labels})
	f.must(err)
	return remote.ID
}

func (f *fixture) stray(key fleet.SessionKey) sandbox.ID {
	f.t.Helper()
	return f.plant(f.Core.Deployment().Labels(fleet.Session{Key: key}, "stray"))
}

func (f *fixture) orphan(tenant, id string) sandbox.ID {
	f.t.Helper()
	key := f.Session(tenant, id, "", "")
	f.must(errorOf(f.Core.Sessions.End(f.t.Context(), key, false, byTester)))
	f.until("the session has ended", func() bool { return !f.session(key).Unfinished() })
	return f.stray(key)
}

// lose removes a session's sandbox at the provider.
func (f *fixture) lose(key fleet.SessionKey) {
	f.t.Helper()
	f.must(f.local.Delete(f.t.Context(), f.session(key).Sandbox))
}

func (f *fixture) scan() {
	f.t.Helper()
	f.must(errorOf(f.Core.Scans.Run(f.t.Context())))
}

func (f *fixture) until(what string, met func() bool) {
	f.t.Helper()
	testenv.Eventually(f.t, time.Minute, what, met)
}

// submit sends a form as the admin, and returns the page that it leads to.
func (f *fixture) submit(path string, pairs ...string) string {
	f.t.Helper()
	return f.Admin.Form(path, pairs...).Want(http.StatusSeeOther).Header.Get("Location")
}

func (f *fixture) plan(path string) fleet.Plan {
	f.t.Helper()
	plan, err := f.Core.Plans.Get(f.t.Context(), fleet.AllTenants(), fleet.PlanID(path[strings.LastIndex(path, "/")+1:]))
	f.must(err)
	return plan
}

// apply carries a plan out with archives, and waits for it.
func (f *fixture) apply(path, reason string) {
	f.t.Helper()
	f.submit(path, "reason", reason, "archive", "true", "confirm", templates.Confirmation(f.plan(path)))
	f.until("the plan is done", func() bool { return f.plan(path).State == fleet.PlanDone })
}

func (f *fixture) reclaim(key fleet.SessionKey, reason string) (plan string) {
	f.t.Helper()
	plan = f.submit("/plans", "action", "reclaim", "pick", "session", "session", key.String())
	f.apply(plan, reason)
	return plan
}

// browse signs a new browser in as the admin, and opens a live page.
func (f *fixture) browse(path string) *browsertest.Browser {
	f.t.Helper()
	b := browsertest.New(f.t)
	b.Open(f.AdminLink())
	f.visit(b, path)
	return b
}

func (f *fixture) visit(b *browsertest.Browser, path string) {
	f.t.Helper()
	if status := b.Open(f.PublicURL() + path); status != http.StatusOK {
		f.t.Fatalf("%s: status %d", path, status)
	}
	b.WaitLive()
}

func row(key fleet.SessionKey) string { return fmt.Sprintf(`[id="session-%s"]`, key) }

// expect fails the test unless a JavaScript expression has a value right now.
func expect[T comparable](t *testing.T, b *browsertest.Browser, expression string, want T) {
	t.Helper()
	if got := browsertest.Eval[T](b, expression); got != want {
		t.Errorf("%s = %v, want %v", expression, got, want)
	}
}

// mark sets a variable that a reload would lose.
func mark(b *browsertest.Browser) { browsertest.Eval[bool](b, "window.marked = true") }

func expectNoReload(t *testing.T, b *browsertest.Browser) {
	t.Helper()
	expect(t, b, "window.marked === true", true)
}

// countFetches keeps the number of the page's fetches in its variable "fetched".
func countFetches(b *browsertest.Browser) {
	browsertest.Eval[bool](b, `window.fetched = 0, window.fetch = (real => (...all) => (fetched++, real(...all)))(fetch), true`)
}

func (f *fixture) needCommands() {
	f.t.Helper()
	if problem := f.local.Capabilities().ExecProblem; problem != "" {
		testenv.Missing(f.t, problem)
	}
}

// expectMessage reads a socket's next message.
func (f *fixture) expectMessage(ws *websocket.Conn, prefix string) {
	f.t.Helper()
	_, message, err := ws.ReadMessage()
	f.must(err)
	if !strings.HasPrefix(string(message), prefix) {
		f.t.Errorf("the socket carried %.200s, want %s", message, prefix)
	}
}
