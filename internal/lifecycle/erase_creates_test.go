package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// sandboxMakers each begin something that creates a sandbox for a session that has one.
var sandboxMakers = map[string]func(*fixture, fleet.SessionKey){
	"a move": func(f *fixture, key fleet.SessionKey) { f.apply(f.previewMove(toEdge, only(key))) },
	"a restore": func(f *fixture, key fleet.SessionKey) {
		id := f.checkpoints(key)[0].ID
		f.begin(func() error {
			_, err := f.core.Sessions.Restore(f.Context(), key, id, byAdmin)
			return err
		})
	},
	"a resolve": func(f *fixture, key fleet.SessionKey) {
		f.vanish(f.session(key).Sandbox)
		f.pass(time.Second)
		f.begin(func() error { return f.tryResolve(key) })
	},
}

// hasNoTrace requires that neither the providers nor the database have anything under the session's id.
func (f *fixture) hasNoTrace(key fleet.SessionKey) {
	f.Helper()
	equal(f, "sandboxes at the providers", len(f.memory.Sandboxes()), 0)
	equal(f, "erased", f.erased(key), true)
	page, err := f.db.Events(f.Context(), fleet.AllTenants(), db.EventQuery{Tenant: key.Tenant, Session: key.ID})
	f.ok(err)
	equal(f, "events under its id", len(page.Items), 0)
	again := f.preview(fleet.ActionErase, anaOfAcme)
	equal(f, "what another erasure finds", listed(again.Erasure.Expected), "")
	equal(f, "its sessions", again.Tally, fleet.Tally{})
}

func TestAnErasureWaitsForASandboxThatIsBeingMade(t *testing.T) {
	for name, begin := range sandboxMakers {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				edge := f.addEdge()
				key, _ := f.ofAna("acme", "a")
				plan, gate := f.preview(fleet.ActionErase, anaOfAcme), pt.NewGate()
				edge.Before(pt.OpCreate, gate.Hook)
				f.faults.Before(pt.OpCreate, gate.Hook)
				begin(f, key)
				f.apply(plan)
				f.pass(5 * time.Minute)
				f.says(f.receipt(plan), "STILL RUNNING")
				gate.Open()
				f.says(f.receipt(f.finished(plan)), "Result:    finished")
				f.hasNoTrace(key)
			})
		})
	}
}

func TestASandboxWhoseCreateWasCutOffDoesNotOutliveAnErasure(t *testing.T) {
	for name, begin := range sandboxMakers {
		for when, afterErasure := range map[string]bool{"during": false, "after": true} {
			t.Run(name+" whose sandbox comes "+when, func(t *testing.T) {
				scenario(t, func(f *fixture) {
					f.addEdge()
					key, _ := f.ofAna("acme", "a")
					plan := f.preview(fleet.ActionErase, anaOfAcme)
					arrive := f.deferCreate()
					begin(f, key)
					f.apply(plan)
					f.restart()
					if !afterErasure {
						arrive()
					}
					f.run()
					f.says(f.receipt(f.finished(plan)), "Result:    finished")
					if afterErasure {
						arrive()
						f.scan()
						f.pass(time.Minute)
					}
					f.hasNoTrace(key)
				})
			})
		}
	}
}

// deferCreate leaves the next create unanswered. Its provider carries it out when arrive is called.
func (f *fixture) deferCreate() (arrive func()) {
	var create func()
	for i, named := range f.opts.Providers {
		f.opts.Providers[i].Provider = unanswering{named.Provider, func(req sandbox.CreateRequest) {
			create = func() {
				_, err := named.Provider.Create(f.Context(), sandbox.CreateRequest{Labels: req.Labels})
				f.ok(err)
			}
		}}
	}
	f.restart()
	return func() { create() }
}

type unanswering struct {
	sandbox.Provider
	asked func(sandbox.CreateRequest)
}

func (p unanswering) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	p.asked(req)
	<-ctx.Done()
	return sandbox.Remote{}, ctx.Err()
}

// slowSaves holds up the end of each save of one session.
type slowSaves struct {
	fleet.Archiver
	key  fleet.SessionKey
	goOn chan struct{}
}

func (a slowSaves) Session(deployment fleet.Deployment, key fleet.SessionKey) fleet.SessionArchiver {
	if key != a.key {
		return a.Archiver.Session(deployment, key)
	}
	return slowSession{a.Archiver.Session(deployment, key), a.goOn}
}

type slowSession struct {
	fleet.SessionArchiver
	goOn chan struct{}
}

func (s slowSession) Save(ctx context.Context, req fleet.SaveRequest) (fleet.Contents, error) {
	contents, err := s.SessionArchiver.Save(ctx, req)
	select {
	case <-s.goOn:
	case <-ctx.Done():
	}
	return contents, err
}

func TestAForkThatIsBeingCopiedDoesNotOutliveAnErasure(t *testing.T) {
	for name, crash := range map[string]bool{"it goes on": false, "the server dies": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, _ := f.ofAna("acme", "a")
				slow := slowSaves{f.opts.Archiver, fleet.SessionKey{Tenant: "acme", ID: "copy"}, make(chan struct{})}
				f.opts.Archiver = slow
				f.restart()
				plan := f.preview(fleet.ActionErase, anaOfAcme)
				f.begin(func() error {
					_, err := f.core.Checkpoints.Fork(f.Context(), key, slow.key.ID, "", byAdmin)
					return err
				})
				f.apply(plan)
				f.pass(time.Minute)
				f.says(f.receipt(plan), "STILL RUNNING")
				if crash {
					f.restart()
					f.run()
				}
				close(slow.goOn)
				f.says(f.receipt(f.finished(plan)), "Result:    finished")
				equal(f, "the fork is erased", f.erased(slow.key), true)
				f.hasNoTrace(key)
			})
		})
	}
}
