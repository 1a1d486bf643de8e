package server_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/server/ui"
)

// What the fixture holds that some callers must never see.
const (
	hiddenMark     = "zebra"
	guardedContent = "the merger closes on friday"
	guardedCommand = "guarded-argument"
	guardedFile    = "?path=/workspace/notes.txt"
	ownSession     = "/sessions/acme/chat-1"
	ownSessionAPI  = "/api/v1/tenants/acme/sessions/chat-1"
)

// tenantPair is an application with two tenants that have one of everything.
// Each name of the second holds hiddenMark.
type tenantPair struct {
	*servertest.App
	plans map[string]fleet.PlanID
	// hiddenIDs are the second tenant's sandboxes, plan and archive.
	hiddenIDs []string
	foreign   string
}

func twoTenants(t *testing.T, opts servertest.Options) tenantPair {
	t.Helper()
	pair := tenantPair{App: servertest.Start(t, opts), plans: map[string]fleet.PlanID{}}
	ctx, check := t.Context(), accessCheck(t)
	create := func(labels sandbox.Labels) string {
		remote, err := pair.Provider.Create(ctx, sandbox.CreateRequest{Labels: labels})
		check(err)
		return string(remote.ID)
	}
	pair.foreign = create(sandbox.Labels{"owner": "someone-else"})
	for tenant, prefix := range map[string]string{"acme": "", hiddenMark: hiddenMark + "-"} {
		live := pair.Session(tenant, prefix+"chat-1", "dana@"+tenant+".example", "Quarterly report for "+tenant)
		pair.Write(live, "notes.txt", guardedContent)
		// The command line is recorded whether or not this machine can run it.
		_, _, _ = pair.Core.Commands.Exec(ctx, live, sandbox.Command{Line: "echo " + guardedCommand}, servertest.Tester)
		session, err := pair.Core.Sessions.Get(ctx, live)
		check(err)

		ended := pair.Session(tenant, prefix+"chat-2", "lee@"+tenant+".example", "Ended at "+tenant)
		pair.Write(ended, "notes.txt", guardedContent)
		gone, err := pair.Core.Sessions.End(ctx, ended, false, fleet.Cause{Actor: servertest.Tester})
		check(err)
		archives, err := pair.DB.CheckpointsOf(ctx, ended)
		check(err)
		orphan := create(pair.Core.Deployment().Labels(gone, "late"))

		plan, err := pair.Core.Plans.Preview(ctx, fleet.AllTenants(), fleet.ActionReclaim, fleet.Selection{Tenant: live.Tenant}, servertest.Tester)
		check(err)
		pair.plans[tenant] = plan.ID
		if tenant == hiddenMark {
			pair.hiddenIDs = []string{string(session.Sandbox), orphan, string(plan.ID), string(archives[0].ID)}
		}
	}
	everything, err := pair.Core.Plans.Preview(ctx, fleet.AllTenants(), fleet.ActionReap, fleet.Selection{}, servertest.Tester)
	check(err)
	pair.hiddenIDs = append(pair.hiddenIDs, string(everything.ID))
	pair.Admin.Get("/api/v1/sandboxes").Want(http.StatusOK, pair.foreign, pair.hiddenIDs[0], pair.hiddenIDs[1])
	return pair
}

// notesOnly is an application with one session, ownSession, and one file.
func notesOnly(t *testing.T, opts servertest.Options) *servertest.App {
	t.Helper()
	app := servertest.Start(t, opts)
	app.Write(app.Session("acme", "chat-1", "dana@acme.example", "Quarterly report"), "notes.txt", guardedContent)
	return app
}

func accessCheck(t *testing.T) func(error) {
	return func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}

// testClock is the real time, which a test may move ahead.
type testClock struct{ ahead atomic.Int64 }

func (c *testClock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *testClock) skip(d time.Duration) { c.ahead.Add(int64(d)) }

// sampleDemo turns the demo's routes on.
type sampleDemo struct{}

func (sampleDemo) Tour() []ui.TourStep {
	return []ui.TourStep{{Title: "A session of " + hiddenMark, Path: "/sessions"}}
}
func (sampleDemo) Troubles() []ui.Trouble {
	return []ui.Trouble{{ID: "none", Label: "Nothing"}}
}
func (sampleDemo) Cause(context.Context, string) (string, error) { return "/", nil }
func (sampleDemo) SupportTenant() fleet.Tenant                   { return "acme" }
