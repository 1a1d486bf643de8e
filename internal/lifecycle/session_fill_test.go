package lifecycle_test

import (
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// forked returns a fork of a working session. It has a checkpoint, and no sandbox yet.
func (f *fixture) forked() fleet.SessionKey {
	f.Helper()
	key, _ := f.working("acme", "source")
	fork, err := f.core.Checkpoints.Fork(f.Context(), key, "fork", "", byAdmin)
	f.ok(err)
	return fork.Key
}

func TestAForkWhoseCreateIsNeverAnsweredStillGetsItsFiles(t *testing.T) {
	afterwards := map[string]func(*fixture){
		"the next use":         func(*fixture) {},
		"the background":       func(f *fixture) { f.ok(f.core.ResumeUnfinished(f.Context())) },
		"a restart":            func(f *fixture) { f.restart(); f.run() },
		"a lost database":      func(f *fixture) { f.loseDatabase(); f.open("acme", "fork") },
		"a recover plan after": func(f *fixture) { f.loseDatabase(); f.apply(f.preview(fleet.ActionRecover, fleet.Selection{})) },
	}
	for name, goOn := range afterwards {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				fork := f.forked()
				f.faults.After(pt.OpCreate, pt.Fail(errDown).Times(1))
				f.refused(f.tryResolve(fork), errs.CodeProviderUnavailable)
				goOn(f)
				id := f.resolve(fork, fleet.Restored)
				equal(f, "its file", f.memory.Contents(id)[pt.At("notes.txt")], "source")
			})
		})
	}
}

func TestAHalfFilledSandboxIsNotAdoptedAfterTheDatabaseIsLost(t *testing.T) {
	scenario(t, func(f *fixture) {
		fork := f.forked()
		f.pass(time.Minute)
		labels := f.opts.Deployment.Labels(fleet.Session{Key: fork}, "cut-short")
		labels[sandbox.LabelFill] = "true"
		half := f.plant(labels, "first-of-many.txt")
		f.loseDatabase()

		id := f.resolve(f.open(fork.Tenant, fork.ID), fleet.Restored)
		equal(f, "its file", f.memory.Contents(id)[pt.At("notes.txt")], "source")
		f.ok(f.core.ResumeUnfinished(f.Context()))
		equal(f, "the half-filled one", f.state(half), sandbox.StateGone)
		equal(f, "its archive is the session's own", f.archives(fork)[0].Own(), false)
	})
}

func TestAFilledSandboxIsAdoptedWithItsUnsavedWorkAfterTheDatabaseIsLost(t *testing.T) {
	scenario(t, func(f *fixture) {
		fork := f.forked()
		id := f.resolve(fork, fleet.Restored)
		f.ok(f.write(fork, "notes.txt", "not saved yet"))
		f.loseDatabase()
		equal(f, "sandbox", f.resolve(f.open(fork.Tenant, fork.ID), fleet.Recovered), id)
		equal(f, "its file", f.read(fork, "notes.txt"), "not saved yet")
	})
}

func TestRetentionCountsFromTheLossOfTheSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.setPolicy(func(p *fleet.Policy) { p.KeepArchives, p.ReapAfter = time.Hour, 0 })
		returns, first := f.working("acme", "returns")
		leaves, second := f.working("acme", "leaves")
		f.take(returns, "")
		f.take(leaves, "")
		f.pass(5 * time.Hour)
		f.vanish(first)
		f.vanish(second)
		f.enforce()
		f.pass(59 * time.Minute)
		f.enforce()
		f.resolve(returns, fleet.Restored)
		equal(f, "its file", f.read(returns, "notes.txt"), "returns")

		f.pass(2 * time.Minute)
		f.enforce()
		equal(f, "checkpoints an hour after the loss", len(f.checkpoints(leaves)), 0)
	})
}
