package lifecycle_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// unknowns are the ways in which a provider fails to answer. None proves anything.
var unknowns = map[string]error{
	"500":        errDown,
	"429":        errors.New("429 Too Many Requests"),
	"401":        errors.New("401 Unauthorized"),
	"hang-up":    io.ErrUnexpectedEOF,
	"error text": errors.New("sandbox not found"),
}

func TestResolveCreatesThenReusesThenResumes(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		equal(f, "sandboxes of a new session", len(f.memory.Sandboxes()), 0)
		id := f.resolve(key, fleet.Created)
		equal(f, "reused", f.resolve(key, fleet.Reused), id)
		f.pause(key)
		equal(f, "state", f.state(id), sandbox.StatePaused)
		equal(f, "resumed", f.resolve(key, fleet.Resumed), id)
		f.ok(f.memory.SetState(id, sandbox.StateStopped))
		equal(f, "resumed from a stop", f.resolve(key, fleet.Resumed), id)
		equal(f, "creator", f.event(key, fleet.EventSandboxCreated).Actor, app)
	})
}

func TestConcurrentResolvesShareOneCreateAndHoldUpNoOtherSession(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, other, gate := f.open("acme", "busy"), f.open("acme", "other"), pt.NewGate()
		f.faults.Before(pt.OpCreate, gate.Hook.Times(1))
		var callers sync.WaitGroup
		got := make([]fleet.Resolution, 100)
		for i := range got {
			callers.Go(func() { got[i], _ = f.core.Sessions.Resolve(f.Context(), key, app) })
		}
		f.resolve(other, fleet.Created)
		gate.Open()
		callers.Wait()
		for _, res := range got {
			equal(f, "sandbox", res.Sandbox, f.session(key).Binding())
		}
		equal(f, "creates for two sessions", f.faults.Calls(pt.OpCreate), 2)
	})
}

func TestTwoReplicasCreateOneSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		second, err := New(f.opts)
		f.ok(err)
		defer second.Close()
		key := f.open("acme", "s")
		f.faults.Before(pt.OpCreate, pt.Delay(time.Second))
		first := f.begin(func() error { return f.tryResolve(key) })
		res, err := second.Sessions.Resolve(f.Context(), key, app)
		f.ok(errors.Join(err, first()))
		equal(f, "sandbox", res.Sandbox, f.session(key).Binding())
		equal(f, "creates", f.faults.Calls(pt.OpCreate), 1)
	})
}

func TestFailedRecoveryListCreatesNothing(t *testing.T) {
	for name, failure := range unknowns {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.faults.Before(pt.OpList, pt.Fail(failure))
				f.refused(f.tryResolve(f.open("acme", "s")), errs.CodeProviderUnavailable, "list owned remote sandboxes: "+failure.Error())
				equal(f, "creates", f.faults.Calls(pt.OpCreate), 0)
			})
		})
	}
}

func TestFailingGetKeepsTheBinding(t *testing.T) {
	for name, failure := range unknowns {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id := f.working("acme", "s")
				f.pause(key)
				f.faults.HidePaused(true)
				f.faults.Before(pt.OpGet, pt.Fail(failure))
				for range 3 {
					f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, failure.Error())
					equal(f, "the scan is incomplete", f.scan().Incomplete, true)
				}
				f.faults.Heal()
				equal(f, "sandbox", f.resolve(key, fleet.Resumed), id)
				equal(f, "file", f.read(key, "notes.txt"), "s")
			})
		})
	}
}

func TestProviderThatHangsIsGivenUpOn(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.pass(time.Second)
		f.faults.Before(pt.AnyOp, pt.NewGate().Hook)
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, "deadline")
		f.refused(f.tryResolve(f.open("acme", "new")), errs.CodeProviderUnavailable, "no answer for 30s")
		equal(f, "binding", f.session(key).Sandbox, id)
	})
}

func TestLostCreateReplyIsAdoptedOnceTheListSettles(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.faults.LagList(time.Second)
		f.faults.After(pt.OpCreate, pt.Fail(io.ErrUnexpectedEOF).Times(1))
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable)
		res, err := f.core.Sessions.Resolve(f.Context(), key, app)
		f.ok(err)
		equal(f, "outcome", res.Outcome, fleet.Recovered)
		equal(f, "creates", f.faults.Calls(pt.OpCreate), 1)
	})
}

func TestSandboxThatIsListedTooLateBecomesADuplicate(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.faults.LagList(time.Minute)
		f.faults.After(pt.OpCreate, pt.Fail(io.ErrUnexpectedEOF).Times(1))
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable)
		late := f.memory.Sandboxes()[0].ID
		bound := f.resolve(key, fleet.Created)
		f.pass(time.Minute)
		f.scan()
		equal(f, "the late one", f.row(late).Class, fleet.ClassDuplicate)
		equal(f, "sandbox", f.resolve(key, fleet.Reused), bound)
	})
}

func TestSessionThatEndsDuringItsCreateLosesTheLateSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, gate := f.open("acme", "s"), pt.NewGate()
		f.faults.Before(pt.OpCreate, gate.Hook)
		resolving := f.begin(func() error { return f.tryResolve(key) })
		f.end(key)
		f.refused(resolving(), errs.CodeSessionEnded)
		gate.Open()
		f.pass(time.Second)
		equal(f, "deletes", f.faults.Calls(pt.OpDelete), 1)
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
		equal(f, "binding", f.session(key).Sandbox, "")
	})
}

func TestCallerWhoHangsUpLeavesTheCreateToOthers(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, gate := f.open("acme", "s"), pt.NewGate()
		f.faults.Before(pt.OpCreate, gate.Hook)
		ctx, hangUp := context.WithCancel(f.Context())
		impatient := f.begin(func() error {
			_, err := f.core.Sessions.Resolve(ctx, key, app)
			return err
		})
		patient := f.begin(func() error { return f.tryResolve(key) })
		hangUp()
		equal(f, "the first caller's error", impatient(), context.Canceled)
		gate.Open()
		f.ok(patient())
		equal(f, "creates", f.faults.Calls(pt.OpCreate), 1)
	})
}

func TestVanishedSandboxIsReplacedAndTheCallerIsTold(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.vanish(id)
		if f.resolve(key, fleet.Replaced) == id {
			f.Fatal("the vanished sandbox was handed out")
		}
		f.says(f.event(key, fleet.EventSandboxVanished).Sentence(), string(id), "Sandboard did not delete it")
		f.says(f.event(key, fleet.EventSandboxReplaced).Sentence(), "new, empty", "vanished")
		f.resolve(key, fleet.Reused)
	})
}

func TestReplacementIsToldToTheFirstCallThatSucceeds(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.vanish(id)
		f.faults.Before(pt.OpWrite, pt.Fail(errDown))
		f.refused(f.write(key, "a", "a"), errs.CodeProviderUnavailable)
		f.resolve(key, fleet.Replaced)
	})
}

func TestEmptyStrayDoesNotPassForALostWorkspace(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		stray := f.plantFor(key)
		f.vanish(id)
		equal(f, "sandbox", f.resolve(key, fleet.Replaced), stray)
	})
}

func TestSimilarIdsGetSeparateSandboxes(t *testing.T) {
	scenario(t, func(f *fixture) {
		long := fleet.SessionID(strings.Repeat("x", ident.MaxLength-1))
		keys := []fleet.SessionKey{
			f.open("acme", "a_b"), f.open("acme", "A_B"), f.open("globex", "a_b"),
			f.open("acme", long+"1"), f.open("acme", long+"2"), f.open("a", "b_c"), f.open("a_b", "c"),
		}
		for _, key := range keys {
			f.ok(f.write(key, "owner", key.String()))
		}
		f.loseDatabase()
		for _, key := range keys {
			f.resolve(f.open(key.Tenant, key.ID), fleet.Recovered)
			equal(f, "owner", f.read(key, "owner"), key.String())
		}
	})
}
