package lifecycle_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// reapedForIdleness leaves a session with an archive and no sandbox, and then changes its details.
func (f *fixture) reapedForIdleness(key fleet.SessionKey) {
	f.ok(f.write(key, "notes.txt", "the latest work"))
	f.pass(8 * 24 * time.Hour)
	f.enforce()
	equal(f, "state", f.session(key).State(), fleet.SessionReleased)
	_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{User: new("new@example.com"), Labels: sandbox.Labels{"plan": "pro"}}, app)
	f.ok(err)
	f.hold(key, 100*24*time.Hour)
}

func TestRecoverRebuildsASessionFromTheStore(t *testing.T) {
	for _, lost := range []bool{true, false} {
		t.Run(fmt.Sprint("lost=", lost), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, _ := f.working("acme", "s")
				f.take(key, "")
				restore := f.backUp()
				f.reapedForIdleness(key)
				generation := f.session(key).Generation
				if f.pass(time.Minute); lost {
					f.loseDatabase()
				} else {
					restore()
					f.ok(f.core.Reviews.CheckAtStart(f.Context()))
				}
				equal(f, "another tenant's", f.preview(fleet.ActionRecover, fleet.Selection{Tenant: "globex"}).Tally, fleet.Tally{})
				// A restored database has the session, so the preview's scan is enough to bring it up to date.
				want := map[bool]fleet.Tally{true: {Done: 1}}[lost]
				equal(f, "tally", f.apply(f.preview(fleet.ActionRecover, fleet.Selection{})).Tally, want)
				equal(f, "a second time", f.preview(fleet.ActionRecover, fleet.Selection{}).Tally, fleet.Tally{})

				session := f.session(key)
				equal(f, "details", fmt.Sprint(session.User, session.Labels, session.Hold.Active(time.Now())), "new@example.commap[plan:pro] true")
				equal(f, "sandboxes and checkpoints", [2]int{len(f.memory.Sandboxes()), len(f.checkpoints(key))}, [2]int{0, 2})
				f.resolve(key, fleet.Restored)
				equal(f, "its file", f.read(key, "notes.txt"), "the latest work")
				equal(f, "a new generation", f.session(key).Generation > generation, true)
			})
		})
	}
}

func TestASessionThatReturnsBeforeTheRecoverGetsItsLatestFiles(t *testing.T) {
	for _, lost := range []bool{true, false} {
		t.Run(fmt.Sprint("lost=", lost), func(t *testing.T) {
			scenario(t, func(f *fixture) {
				key, _ := f.working("acme", "s")
				f.take(key, "")
				restore := f.backUp()
				f.reapedForIdleness(key)
				if f.pass(time.Minute); lost {
					f.loseDatabase()
					f.open("acme", "s")
				} else {
					restore()
				}
				f.resolve(key, fleet.Restored)
				equal(f, "its file", f.read(key, "notes.txt"), "the latest work")
				equal(f, "its hold", f.session(key).Hold.Active(time.Now()), true)
			})
		})
	}
}

func TestTheStoreRemembersAnEndAReclaimAndARewind(t *testing.T) {
	scenario(t, func(f *fixture) {
		ended, _ := f.working("acme", "ended")
		f.end(ended)
		reclaimed, _ := f.working("acme", "reclaimed")
		f.reclaim(reclaimed)
		f.setPolicy(func(p *fleet.Policy) { p.CheckpointAfter = 0 })
		rewound, id := f.working("acme", "rewound")
		good := f.take(rewound, "")
		f.ok(f.write(rewound, "notes.txt", "ruined"))
		f.rewind(rewound, good)
		f.pass(time.Second)
		f.ok(f.core.ResumeUnfinished(f.Context()))
		f.vanish(id)

		f.loseDatabase()
		equal(f, "tally", f.apply(f.preview(fleet.ActionRecover, fleet.Selection{})).Tally, fleet.Tally{Done: 3})
		equal(f, "the ended one", fmt.Sprint(f.session(ended).State(), " ", f.read(ended, "notes.txt")), "ended ended")
		f.resolve(reclaimed, fleet.Replaced)
		f.resolve(rewound, fleet.Restored)
		equal(f, "the rewound one", f.read(rewound, "notes.txt"), "rewound")
	})
}

func TestAPurgeTakesWhatAnOldDatabaseHasNotHeardOf(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.take(key, "")
		f.pass(time.Minute)
		f.loseDatabase()
		f.open("acme", "s")
		_, err := f.core.Sessions.End(f.Context(), key, true, byAdmin)
		f.ok(err)
		equal(f, "stored", len(f.stored("")), 0)
	})
}

func TestAReleasedZipIsGivenItsOwnerAndWorksLikeAnyCheckpoint(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		zip := fleet.Checkpoint{ID: "format1", Session: key, Class: fleet.ClassBound, Created: time.Now(), Cause: fleet.CauseArchive, Ready: true, Ownerless: true}
		record, recordErr := os.ReadFile("../archive/testdata/format1.json")
		data, err := os.ReadFile("../archive/testdata/format1.zip")
		f.ok(errors.Join(recordErr, err, json.Unmarshal(record, &zip.Contents), os.WriteFile(filepath.Join(f.archiveDir, "format1.zip"), data, 0o600)))
		f.ok(f.db.Update(f.Context(), func(tx fleet.Tx) error { return tx.PutCheckpoint(zip) }))
		f.ok(f.core.ResumeUnfinished(f.Context()))
		f.vanish(f.session(key).Sandbox)

		f.loseDatabase()
		f.apply(f.preview(fleet.ActionRecover, fleet.Selection{}))
		equal(f, "user", f.session(key).User, "s@example.com")
		f.resolve(key, fleet.Restored)
		f.ok(f.write(key, "报告.txt", "ruined"))
		equal(f, "changes", f.rewind(key, zip).Changes, fleet.ChangeCount{Modified: 1})
		equal(f, "its file", f.read(key, "报告.txt"), "Sample data.\n")

		f.end(key)
		f.pass(31 * 24 * time.Hour)
		f.enforce()
		equal(f, "stored once all has expired", len(f.stored("")), 0)
	})
}
