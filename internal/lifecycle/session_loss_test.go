package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestARollbackDoesNotUndoARewindToTheArchiveOfItsPause(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id, good := f.ruined()
		heal := f.faults.Before(pt.OpExport, pt.Fail(errDown))
		f.pause(key)
		heal()
		f.rewind(key, good)
		f.ok(f.memory.RollBack(id))
		f.wantFiles(f.resolve(key, fleet.Restored), "notes.txt:s")
	})
}

func TestARollbackIsNoticedInASandboxThatWasStoppedSince(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused()
		key, id := f.working("acme", "s")
		f.pause(key)
		f.ok(f.write(key, "notes.txt", "later"))
		f.take(key, "")
		f.ok(f.memory.RollBack(id))
		f.ok(f.memory.SetState(id, sandbox.StateStopped))
		f.wantFiles(f.resolve(key, fleet.Restored), "notes.txt:later")
	})
}

func TestAnOldDatabaseDoesNotAdoptASandboxThatWasRolledBack(t *testing.T) {
	for name, hasSandbox := range map[string]bool{"it has the sandbox": true, "it has only the session": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.unreadableWhilePaused()
				key := f.open("acme", "s")
				if hasSandbox {
					f.working("acme", "s")
				}
				restore := f.backUp()
				_, id := f.working("acme", "s")
				f.pause(key)
				f.pass(time.Second)
				f.ok(f.write(key, "notes.txt", "later"))
				f.take(key, "")
				f.ok(f.memory.RollBack(id))
				f.faults.Before(pt.OpDelete, pt.Fail(errDown))
				f.scan()
				f.catchUp()

				restore()
				f.wantFiles(f.resolve(key, fleet.Restored), "notes.txt:later")
			})
		})
	}
}

func TestACheckpointThatWasWrittenButNotRecordedIsRestoredAfterALoss(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		f.opts.Archiver = slowSaves{f.opts.Archiver, key, make(chan struct{})}
		f.restart()
		f.begin(func() error {
			_, err := f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)
			return err
		})
		f.restart()
		equal(f, "checkpoints on record", len(f.checkpoints(key)), 0)
		f.vanish(id)
		f.wantFiles(f.resolve(key, fleet.Restored), "notes.txt:s")
	})
}

// slowReads holds up every reading of a session by its key.
type slowReads struct {
	fleet.Store
	goOn chan struct{}
}

func (s slowReads) Session(ctx context.Context, key fleet.SessionKey) (fleet.Session, error) {
	<-s.goOn
	return s.Store.Session(ctx, key)
}

func TestAnEndThatAnErasureOvertakesIsNoFailure(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.ofAna("acme", "a")
		heal := f.faults.Before(pt.OpList, pt.Fail(errDown))
		f.end(key)
		heal()

		goOn := make(chan struct{})
		slow := f.opts
		slow.Store = slowReads{f.db, goOn}
		other, err := engine.New(slow)
		f.ok(err)
		defer other.Close()
		wait := f.begin(func() error { return other.ResumeUnfinished(f.Context()) })
		f.finished(f.apply(f.preview(fleet.ActionErase, anaOfAcme)))
		close(goOn)
		f.ok(wait())
		f.hasNoTrace(key)
	})
}
