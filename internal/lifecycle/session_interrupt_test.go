package lifecycle_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// replica returns the fixture with a second engine on the same database.
func (f *fixture) replica() *fixture {
	other := *f
	var err error
	other.core, err = New(f.opts)
	f.ok(err)
	f.Cleanup(other.core.Close)
	return &other
}

func TestACallerWhoMissedAReplacementStillLearnsOfIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "a")
		before := f.session(key).Generation
		f.pause(key)
		f.resolve(key, fleet.Resumed)
		equal(f, "after a pause", f.session(key).Generation, before)
		f.vanish(id)
		f.pass(time.Second)
		ctx, hangUp := context.WithCancel(f.Context())
		f.faults.After(pt.OpWrite, func(context.Context, pt.Call) error { hangUp(); return nil })
		_, _, err := f.core.Files.Write(ctx, key, pt.At("a"), strings.NewReader("a"), app)
		f.ok(err)
		for _, outcome := range []fleet.Outcome{fleet.Replaced, fleet.Reused} {
			_, res, err := f.core.Files.Write(f.Context(), key, pt.At("a"), strings.NewReader("a"), app)
			f.ok(err)
			equal(f, "outcome", res.Outcome, outcome)
			equal(f, "generation", res.Generation, before+1)
		}
	})
}

func TestASandboxWokenForAFailedArchiveIsNotPausedUnderItsUser(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "a")
		f.pause(key)
		f.pass(8 * 24 * time.Hour)
		f.scan()
		goOn := f.stall(pt.OpExport)
		f.faults.Before(pt.OpExport, pt.Fail(errDown))
		reaped := f.begin(func() error { return f.core.Policy.Enforce(f.Context()) })
		ran := f.begin(func() error { return f.exec(key, "sleep 60") })
		goOn()
		f.ok(reaped())
		equal(f, "at the provider", f.state(id), sandbox.StateRunning)
		f.ok(ran())
	})
}

func TestOneReplicasWriteDoesNotFreeAnothersCommand(t *testing.T) {
	scenario(t, func(a *fixture) {
		key, _ := a.working("acme", "a")
		b := a.replica()
		a.run()
		a.begin(func() error { return a.exec(key, "sleep 600") })
		a.pass(90*time.Second + 100*time.Millisecond)
		b.ok(b.write(key, "b", "b"))
		_, err := b.core.Sessions.Pause(b.Context(), key, byAdmin)
		b.refused(err, errs.CodeSandboxBusy)
		a.core.Close()
		b.pass(7 * time.Second)
		b.pause(key) // The use of a replica that has died expires.
	})
}

func TestACommandIsToldThatItsSandboxWasReclaimed(t *testing.T) {
	for name, elsewhere := range map[string]bool{"on its replica": false, "on another": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, _ := f.working("acme", "a")
				ended, admin := f.begin(func() error { return f.exec(key, "sleep 500") }), f
				if elsewhere {
					admin = f.replica()
				}
				admin.reclaim(key)
				err := ended()
				f.refused(err, errs.CodeSandboxReclaimed, "reclaimed")
				f.says(errs.RemedyOf(err), "starts empty")
			})
		})
	}
}

func TestARollbackIsSeenWhoeverLooksFirst(t *testing.T) {
	for name, look := range map[string]func(*fixture, fleet.SessionKey){
		"a resolve": func(*fixture, fleet.SessionKey) {},
		"a scan":    func(f *fixture, _ fleet.SessionKey) { f.scan() },
		"a pause":   (*fixture).pause,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.unreadableWhilePaused()
				key, id := f.working("acme", "a")
				f.pause(key)
				f.ok(f.write(key, "notes.txt", "lost with the machine"))
				before := f.session(key).Generation
				f.ok(f.memory.RollBack(id))
				look(f, key)
				equal(f, "with no newer archive it keeps the snapshot", f.resolve(key, fleet.Restored), id)
				equal(f, "generation", f.session(key).Generation, before+1)
				f.event(key, fleet.EventSandboxRolledBack)
			})
		})
	}
}
