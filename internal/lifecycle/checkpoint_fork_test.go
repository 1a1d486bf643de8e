package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/secret"
)

// withUnsavedWork returns a session whose notes have changed since its only checkpoint, and that checkpoint.
func (f *fixture) withUnsavedWork() (fleet.SessionKey, fleet.CheckpointID) {
	f.Helper()
	key, _ := f.working("acme", "source")
	checkpoint, err := f.core.Checkpoints.Take(f.Context(), key, "", byAdmin)
	f.ok(err)
	f.pass(time.Millisecond)
	f.ok(f.write(key, "notes.txt", "later"))
	return key, checkpoint.ID
}

func TestAForkOfThePresentNeverStartsFromOlderFiles(t *testing.T) {
	tests := map[string]struct {
		putOutOfReach, bringBack func(*fixture, fleet.SessionKey)
		refusal                  errs.Code
	}{
		"paused with no archive": {
			putOutOfReach: (*fixture).pause,
			bringBack:     func(f *fixture, key fleet.SessionKey) { f.resolve(key, fleet.Resumed) },
			refusal:       errs.CodeSandboxPaused,
		},
		"ended and not yet archived": {
			putOutOfReach: (*fixture).end,
			bringBack: func(f *fixture, _ fleet.SessionKey) {
				// The sweep of the failed archive may have the sandbox's lease during the first pass.
				for range 2 {
					f.pass(time.Minute)
					f.ok(f.core.ResumeUnfinished(f.Context()))
				}
			},
			refusal: errs.CodeSandboxBusy,
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fixture) {
				f.unreadableWhilePaused()
				key, _ := f.withUnsavedWork()
				heal := f.faults.Before(pt.OpExport, pt.Fail(errDown))
				tt.putOutOfReach(f, key)
				_, err := f.core.Checkpoints.Fork(f.Context(), key, "fork", "", byAdmin)
				f.refused(err, tt.refusal)

				heal()
				tt.bringBack(f, key)
				fork, err := f.core.Checkpoints.Fork(f.Context(), key, "fork", "", byAdmin)
				f.ok(err)
				f.resolve(fork.Key, fleet.Restored)
				equal(f, "the fork's notes", f.read(fork.Key, "notes.txt"), "later")
			})
		})
	}
}

func TestARewindIsInTheStoreWhenItIsAnswered(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, earlier := f.withUnsavedWork()
		f.faults.Before(pt.OpImport, func(context.Context, pt.Call) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		_, err := f.core.Sessions.Rewind(f.Context(), key, fleet.RewindRequest{Checkpoint: earlier}, byAdmin)
		f.ok(err)
		f.vanish(f.session(key).Sandbox)
		f.loseDatabase()
		f.resolve(f.open(key.Tenant, key.ID), fleet.Restored)
		equal(f, "its notes", f.read(key, "notes.txt"), "source")
	})
}

func TestAForkThatOutlastsARotationKeepsItsEnv(t *testing.T) {
	scenario(t, func(f *fixture) {
		keys, err := secret.New("", "", f.TempDir())
		f.ok(err)
		f.opts.Sealer = keys
		f.restart()
		key, _ := f.working("acme", "source")
		_, _, err = f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{Env: map[string]string{"API_KEY": "a-sample-key"}}, app)
		f.ok(err)
		goOn := f.stall(pt.OpExport)
		forked := f.begin(func() error {
			_, err := f.core.Checkpoints.Fork(f.Context(), key, "fork", "", byAdmin)
			return err
		})
		f.ok(keys.Replace())
		_, err = f.core.Resealer.ResealAll(f.Context())
		f.ok(err)
		f.ok(keys.DropSecond())
		goOn()
		f.ok(forked())
		f.ok(f.core.ResumeUnfinished(f.Context()))

		fork := fleet.SessionKey{Tenant: "acme", ID: "fork"}
		f.ok(f.exec(fork, "true"))
		f.loseDatabase()
		f.ok(f.exec(f.open(fork.Tenant, fork.ID), "true"))
		equal(f, "it has an env", f.session(fork).Env != "", true)
	})
}
