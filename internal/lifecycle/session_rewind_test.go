package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (f *fixture) tryRewind(key fleet.SessionKey, req fleet.RewindRequest) error {
	_, err := f.core.Sessions.Rewind(f.Context(), key, req, byAdmin)
	return err
}

func (f *fixture) rewind(key fleet.SessionKey, to fleet.Checkpoint, paths ...workspace.Path) fleet.Rewound {
	f.Helper()
	f.pass(time.Millisecond)
	done, err := f.core.Sessions.Rewind(f.Context(), key, fleet.RewindRequest{Checkpoint: to.ID, Paths: paths}, byAdmin)
	f.ok(err)
	return done
}

// ruined returns a session whose notes.txt was changed, and extra.txt added, after a checkpoint.
func (f *fixture) ruined() (fleet.SessionKey, sandbox.ID, fleet.Checkpoint) {
	key, id := f.working("acme", "s")
	good := f.take(key, "")
	f.ok(errors.Join(f.write(key, "notes.txt", "ruined"), f.write(key, "extra.txt", "extra")))
	return key, id, good
}

func (f *fixture) wantFiles(id sandbox.ID, want string) {
	f.Helper()
	equal(f, "files", strings.ReplaceAll(fmt.Sprint(f.memory.Contents(id)), "/workspace/", ""), "map["+want+"]")
}

func TestARewindStaysInItsSandboxAndCanBeRewound(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.ruined()
		generation := f.session(key).Generation
		preview, err := f.core.Diffs.PreviewRewind(f.Context(), key, fleet.RewindRequest{Checkpoint: good.ID})
		f.ok(err)
		f.wantFiles(id, "extra.txt:extra notes.txt:ruined")

		f.pause(key)
		done := f.rewind(key, good)
		f.wantFiles(id, "notes.txt:s")
		equal(f, "reply", fmt.Sprint(done.Outcome, done.Sandbox.ID, done.Generation, done.Changes), fmt.Sprint(fleet.Resumed, id, generation+1, preview.Changes.Count()))
		equal(f, "event", f.event(key, fleet.EventRewound).Archive, done.Saved)

		f.rewind(key, fleet.Checkpoint{ID: done.Saved})
		f.wantFiles(id, "extra.txt:extra notes.txt:ruined")
		f.rewind(key, good, pt.At("notes.txt"))
		f.wantFiles(id, "extra.txt:extra notes.txt:s")
		equal(f, "generation after no change", f.rewind(key, good, pt.At("notes.txt")).Generation, generation+3)
		f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID, Paths: []workspace.Path{pt.At("typo.txt")}}), errs.CodeFileNotFound, "typo.txt")
		f.ok(f.write(key, "after.txt", "it still works"))
	})
}

func TestARewindStopsCommandsOnlyIfToldTo(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.ruined()
		// The news of its end is slow, so its caller is told of the rewind instead.
		f.faults.After(pt.OpExec, pt.Delay(time.Minute).Times(1))
		running := f.begin(func() error { return f.exec(key, "sleep 600") })
		f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID}), errs.CodeConflict, "1 running command")
		f.rewind(key, good, pt.At("notes.txt"))
		preview, err := f.core.Diffs.PreviewRewind(f.Context(), key, fleet.RewindRequest{Checkpoint: good.ID})
		f.ok(err)
		equal(f, "still running", len(preview.Running), 1)

		f.ok(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID, StopCommands: true}))
		f.refused(running(), errs.CodeSandboxReplaced, "rewound")
		f.wantFiles(id, "notes.txt:s")
	})
}

func TestARewindThatCannotSaveThePresentChangesNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.ruined()
		generation := f.session(key).Generation
		f.faults.Before(pt.OpExport, pt.Fail(errDown))
		f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID}), errs.CodeProviderUnavailable)
		f.says(f.event(key, fleet.EventRewindFailed).Detail, "no file was changed")
		f.wantFiles(id, "extra.txt:extra notes.txt:ruined")
		equal(f, "generation", f.session(key).Generation, generation)
		f.ok(f.write(key, "after.txt", "it still works"))
	})
}

func TestAHalfDoneRewindIsFinishedAfterAnOutageOrGivenUp(t *testing.T) {
	for _, outage := range []time.Duration{time.Minute, 11 * time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, id, good := f.ruined()
				f.faults.Before(pt.OpImport, pt.Fail(errDown))
				f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID}), errs.CodeProviderUnavailable)
				f.refused(f.write(key, "early.txt", "it would be mixed in"), errs.CodeProviderUnavailable)
				f.refused(f.core.Checkpoints.Purge(f.Context(), key, byAdmin), errs.CodeSandboxBusy)
				f.run()
				f.pass(outage)
				f.faults.Heal()
				f.pass(time.Minute)
				if outage < 10*time.Minute {
					f.wantFiles(id, "notes.txt:s")
					equal(f, "reason", f.event(key, fleet.EventRewound).Reason, byAdmin.Reason)
					return
				}
				failed := f.event(key, fleet.EventRewindFailed)
				f.says(failed.Detail, "some files may have been changed")
				f.rewind(key, fleet.Checkpoint{ID: failed.Archive})
				f.wantFiles(id, "extra.txt:extra notes.txt:ruined")
			})
		})
	}
}

func TestASandboxLostInARewindComesBackAsItWasBefore(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id, good := f.ruined()
		f.faults.Before(pt.OpImport, pt.Fail(errDown))
		f.refused(f.tryRewind(key, fleet.RewindRequest{Checkpoint: good.ID}), errs.CodeProviderUnavailable)
		f.faults.Heal()
		f.vanish(id)
		f.wantFiles(f.resolve(key, fleet.Restored), "extra.txt:extra notes.txt:ruined")
		f.says(f.event(key, fleet.EventRewindFailed).Detail, "went meanwhile")
	})
}
