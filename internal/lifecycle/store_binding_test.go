package lifecycle_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// neverSaving keeps every session without a checkpoint, unless the test takes one.
func (f *fixture) neverSaving() { f.setPolicy(func(p *fleet.Policy) { p.CheckpointAfter = 0 }) }

// catchUp runs the server for as long as it takes to bring the store up to date, or to read it.
func (f *fixture) catchUp() {
	ctx, cancel := context.WithTimeout(f.Context(), 2500*time.Millisecond)
	defer cancel()
	f.core.Run(ctx)
}

func TestASandboxThatWasNeverSavedIsFoundThoughListsHideIt(t *testing.T) {
	// Each takes the database back to before the sandbox, and returns what to call afterwards.
	for name, goBack := range map[string]func(*fixture) func(){
		"the backup has the session": func(f *fixture) func() {
			f.open("acme", "s")
			return f.backUp()
		},
		"the backup has its sandbox before": func(f *fixture) func() {
			_, id := f.working("acme", "s")
			defer f.vanish(id)
			return f.backUp()
		},
		"the backup lacks the session": (*fixture).backUp,
		"the database is lost":         func(f *fixture) func() { return f.loseDatabase },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.neverSaving()
				restore := goBack(f)
				f.pass(time.Second)
				key, id := f.working("acme", "s")
				generation := f.session(key).Generation
				f.pause(key)
				f.catchUp()
				f.faults.HidePaused(true)

				restore()
				f.catchUp()
				equal(f, "its sandbox", f.resolve(f.open("acme", "s"), fleet.Recovered), id)
				equal(f, "it is the only one", len(f.memory.Sandboxes()), 1)
				equal(f, "its generation is not behind", f.session(key).Generation >= generation, true)
			})
		})
	}
}

func TestALossAfterTheBackupIsToldThoughNothingIsSaved(t *testing.T) {
	for name, forget := range map[string]func(*fixture, fleet.SessionKey){
		"it never had a checkpoint": func(f *fixture, key fleet.SessionKey) { f.vanish(f.session(key).Sandbox) },
		"its checkpoints were purged": func(f *fixture, key fleet.SessionKey) {
			f.take(key, "")
			f.ok(f.core.Checkpoints.Purge(f.Context(), key, byAdmin))
			f.vanish(f.session(key).Sandbox)
		},
		"its checkpoints have expired": func(f *fixture, key fleet.SessionKey) {
			f.take(key, "")
			f.vanish(f.session(key).Sandbox)
			f.enforce()
			f.pass(31 * day)
			f.enforce()
			equal(f, "stored", len(f.stored("")), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.neverSaving()
				f.open("acme", "s")
				restore := f.backUp()
				key, _ := f.working("acme", "s")
				generation := f.session(key).Generation
				forget(f, key)
				f.catchUp()

				restore()
				f.resolve(key, fleet.Replaced)
				equal(f, "a new generation", f.session(key).Generation > generation, true)
			})
		})
	}
}

func TestAReplacementIsInTheStoreWhenItIsAnswered(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, first := f.working("acme", "s")
		restore := f.backUp()
		f.vanish(first)
		second := f.resolve(key, fleet.Replaced)
		f.ok(f.memory.Pause(f.Context(), second))
		f.faults.HidePaused(true)
		restore()
		equal(f, "its sandbox", f.resolve(key, fleet.Recovered), second)
	})
}

// stalledDecisions takes no write until its caller gives up.
type stalledDecisions struct{ fleet.Archiver }

func (stalledDecisions) WriteDecisions(ctx context.Context, _ fleet.Deployment, _ fleet.Decisions) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAFirstSandboxWaitsForNoWriteToTheStore(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Archiver = stalledDecisions{f.opts.Archiver}
		f.restart()
		began := time.Now()
		f.working("acme", "s")
		equal(f, "simulated time", time.Since(began), 0)
	})
}

func TestARecoveredSessionKeepsItsGenerationThoughNothingIsSaved(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		for range 2 {
			f.vanish(id)
			id = f.resolve(key, fleet.Replaced)
		}
		generation := f.session(key).Generation
		f.loseDatabase()
		equal(f, "tally", f.apply(f.preview(fleet.ActionRecover, fleet.Selection{})).Tally, fleet.Tally{Done: 1})
		equal(f, "its sandbox", f.session(key).Sandbox, id)
		equal(f, "its generation", f.session(key).Generation, generation)
	})
}

func TestAHeldSessionThatWasNeverSavedComesBackWithItsSandboxAndUser(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.pause(key)
		f.hold(key, day)
		f.faults.HidePaused(true)
		f.loseDatabase()
		f.catchUp()
		equal(f, "its sandbox", f.resolve(key, fleet.Recovered), id)
		equal(f, "its user", f.session(key).User, "s@example.com")
	})
}

func TestAnOldDatabaseMakesNoSandboxForANewSessionUntilTheStoreAnswers(t *testing.T) {
	scenario(t, func(f *fixture) {
		restore := f.backUp()
		_, id := f.working("acme", "s")
		f.ok(f.memory.SetState(id, sandbox.StatePaused))
		f.faults.HidePaused(true)
		f.catchUp()
		restore()
		f.catchUp()

		key := f.open("acme", "s")
		heal := f.storeDown()
		f.refused(f.tryResolve(key), errs.CodeProviderUnavailable, "checkpoint store")
		heal()
		equal(f, "its sandbox", f.resolve(key, fleet.Recovered), id)
	})
}

func TestABindingInTheStoreNamesNobodyAndGoesWithAnErasure(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.neverSaving()
		key, id := f.working("acme", "anas-chat")
		f.catchUp()
		folder := filepath.Join(f.archiveDir, "decisions")
		objects := filesUnder(f, folder)
		equal(f, "objects", len(objects), 1)
		content, err := os.ReadFile(objects[0])
		f.ok(err)
		f.says(string(content), string(id))
		for _, name := range []string{"acme", "anas-chat"} {
			equal(f, "it names "+name, strings.Contains(objects[0]+string(content), name), false)
		}
		f.finished(f.apply(f.preview(fleet.ActionErase, only(key))))
		equal(f, "objects after the erasure", len(filesUnder(f, folder)), 0)
	})
}

func TestAForkThatTakesAForgottenIDStartsFromItsOwnFiles(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.neverSaving()
		source, _ := f.working("acme", "source")
		restore := f.backUp()
		f.working("acme", "taken")
		f.catchUp()
		restore()
		f.catchUp()
		fork, err := f.core.Checkpoints.Fork(f.Context(), source, "taken", "", byAdmin)
		f.ok(err)
		f.resolve(fork.Key, fleet.Restored)
		equal(f, "its notes", f.read(fork.Key, "notes.txt"), "source")
	})
}
