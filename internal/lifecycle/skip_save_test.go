package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

var tooMuch = strings.Repeat("x", 100)

// overfull is [fixture.ruined], with a file that takes the workspace past its limit.
func (f *fixture) overfull() (fleet.SessionKey, sandbox.ID, fleet.Checkpoint) {
	archiver, err := archive.New(archive.Options{Dir: f.archiveDir, MaxSize: 64})
	f.ok(err)
	f.opts.Archiver = archiver
	f.restart()
	key, id, good := f.ruined()
	f.ok(f.write(key, "huge", tooMuch))
	return key, id, good
}

func TestPastTheLimitOneFileIsBroughtBackAndThatCanBeUndone(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.overfull()
		f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID}), errs.CodeTooLarge)
		done := f.rewind(key, good, pt.At("notes.txt"))
		f.wantFiles(id, "extra.txt:extra huge:"+tooMuch+" notes.txt:s")
		equal(f, "what counts as saved", f.session(key).RestoreFrom, good.ID)
		f.rewind(key, fleet.Checkpoint{ID: done.Saved}, pt.At("notes.txt"))
		f.wantFiles(id, "extra.txt:extra huge:"+tooMuch+" notes.txt:ruined")
	})
}

func TestARewindThatSkipsTheSaveNeedsAReasonAndOutlastsARestart(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.overfull()
		req := fleet.RewindRequest{Checkpoint: good.ID, SkipSave: true}
		f.refused(errorOf(f.core.Sessions.Rewind(f.Context(), key, req, fleet.Cause{Actor: app})), errs.CodeInvalid, "reason")
		f.hold(key, time.Minute)
		f.refused(f.tryRewind(key, req), errs.CodeSessionHeld)
		f.pass(time.Minute)

		heal := f.faults.Before(pt.OpImport, pt.Fail(errDown))
		f.refused(f.tryRewind(key, req), errs.CodeProviderUnavailable)
		heal()
		f.restart()
		f.ok(f.core.ResumeUnfinished(f.Context()))
		f.wantFiles(id, "notes.txt:s")
		f.says(f.event(key, fleet.EventRewound).Detail, "were not saved")
		equal(f, "checkpoints", len(f.checkpoints(key)), 1)
	})
}

func TestARestoreThatSkipsTheSaveNeedsAReasonAndOutlastsARestart(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.overfull()
		restore := func(cause fleet.Cause) error {
			return errorOf(f.core.Sessions.RestoreUnsaved(f.Context(), key, good.ID, cause))
		}
		f.refused(f.restore(key, good.ID), errs.CodeTooLarge)
		f.refused(restore(fleet.Cause{Actor: app}), errs.CodeInvalid, "reason")

		goOn := f.stall(pt.OpImport)
		cut := f.begin(func() error { return restore(byAdmin) })
		f.restart()
		goOn()
		equal(f, "the call was cut short", cut() != nil, true)
		f.run()
		f.pass(time.Minute)
		f.wantFiles(f.session(key).Sandbox, "notes.txt:s")
		equal(f, "the old sandbox", f.state(id), sandbox.StateGone)
		f.says(f.event(key, fleet.EventSandboxRestored).Detail, "were not saved")

		// The leave was for that restore alone.
		f.ok(f.restore(key, good.ID))
		equal(f, "archives", len(f.archives(key)), 1)
	})
}
