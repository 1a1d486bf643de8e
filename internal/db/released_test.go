package db_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// releasedFile was written by the first release, and is never written again. If
// a change fails on it, that change needs a migration.
const releasedFile = "testdata/schema-3.db"

// installed is what releasedFile holds: sample data, with a value in every column
// and in every field that is stored as JSON.
type installed struct {
	records
	foreign fleet.Sandbox
	token   auth.Credential
	signIn  auth.Credential
	person  auth.Person
	reason  auth.Entry
	look    auth.Entry
}

func sampleInstallation() installed {
	var (
		at      = func(minutes time.Duration) time.Time { return noon.Add(minutes * time.Minute) }
		session = key("acme", "chat-1")
		box     = ref("sbx-1")
		admin   = fleet.Actor{Name: "admin@example.com", From: "192.0.2.1"}
		support = fleet.Actor{Name: "support@example.com", From: "192.0.2.2"}
		cause   = fleet.Cause{Actor: admin, Reason: "Sample clean-up", Plan: "plan-2", Item: 1}
		grant   = auth.Grant{Role: auth.Support, Scope: scopeOf("acme")}
		in      installed
	)
	in.Session = fleet.Session{
		Key: session, User: "user@example.com", Title: "Sample 报告", Labels: sandbox.Labels{"plan": "pro"}, Provider: "box", Watched: true,
		Created: at(1), LastActive: at(2), ActiveBy: fleet.ActivityExec, Ended: at(3), Purged: true,
		Sandbox: "sbx-1", SandboxState: sandbox.StatePaused, LastSandbox: "sbx-0", Loss: fleet.LossIdle, RestoreFrom: "arc-1",
		Hold: fleet.Hold{Until: at(4), By: admin.Name, Reason: "Sample hold"}, WakeUntil: at(5),
		Progress: fleet.Progress{
			Epoch: 7, Doing: fleet.Ending, Cause: cause, Restoring: "arc-0", Attempt: "try-1", AttemptAt: at(6),
			PendingOutcome: fleet.Restored, RestoredFrom: at(7),
		},
	}
	in.Sandbox = fleet.Sandbox{
		Ref: box, Session: session, User: in.Session.User, Title: in.Session.Title, Deployment: dbtest.Deployment,
		State: sandbox.StatePaused, Class: fleet.ClassBound, ClassSince: at(9), FirstSeen: at(10), LastBound: at(11), StateSince: at(12), Version: 4,
		Removal: fleet.Removal{Phase: fleet.PhaseArchiving, Cause: cause, Loss: fleet.LossReclaimed, Archive: "arc-1"},
		Problem: fleet.Problem{Message: "Sample failure", Attempts: 2, RetryAt: at(13)},
	}
	in.foreign = fleet.Sandbox{Ref: ref("theirs"), Deployment: "other", State: sandbox.StateRunning, Class: fleet.ClassForeign}
	in.Event = fleet.Event{
		Seq: 2, Time: at(14), Type: fleet.EventArchiveFailed, Session: session, Sandbox: box, Actor: fleet.Actor{Name: admin.Name},
		Reason: cause.Reason, Detail: "Sample detail", Path: awkward, Plan: "plan-2", Archive: "arc-1", User: in.Session.User,
	}
	in.Command = fleet.CommandRun{
		ID: "cmd-1", Session: session, Sandbox: box, Actor: "backend", Line: "make report", Dir: "/workspace/src",
		Started: at(15), Timeout: time.Minute, Finished: at(16), ExitCode: 137, State: fleet.CommandKilled, Cause: process.CauseTimeout, Error: "Sample error",
	}
	in.Archive = fleet.Checkpoint{
		ID: "arc-1", Session: session, Sandbox: box, Class: fleet.ClassBound, Created: at(17), Actor: admin.Name, Why: cause.Reason, Ready: true,
		Cause: fleet.CauseArchive, Ownerless: true,
		Contents: fleet.Contents{
			Files: 3, Bytes: 4096, Size: 512, SHA256: "0123abcd", LeftOutCount: 1, LeftOut: []fleet.Omission{{Path: awkward, Why: "a socket"}},
		},
	}
	in.Plan = fleet.Plan{
		ID: "plan-2", Action: fleet.ActionReclaim, State: fleet.PlanDone, Summary: "Sample plan", Tenants: []fleet.Tenant{"acme"},
		Warnings: []string{"Sample warning"}, Created: at(18), CreatedBy: "policy", Automatic: true, Braked: true, Applied: at(19), AppliedBy: admin,
		Reason: cause.Reason, Archive: true, Finished: at(20), Undoes: "plan-1", UndoneBy: "plan-3", SavesPerHour: 0.125, Tally: fleet.Tally{LeftOut: 1},
	}
	in.Item = fleet.PlanItem{
		Plan: "plan-2", N: 1, Sandbox: box, Session: session, Class: fleet.ClassBound, State: sandbox.StatePaused,
		User: in.Session.User, Title: in.Session.Title, LastActive: at(21), Why: "Idle", LeftOut: true, CostPerHour: 0.25,
		Result: fleet.ResultSkipped, Detail: "On hold", Archive: "arc-1",
	}
	in.Health = fleet.Health{
		Provider: "box", Checked: at(22), Scanned: at(23), Latency: time.Second, Down: true, Incomplete: true, LastError: "Sample outage", LastErrorAt: at(24),
	}
	in.token = auth.Credential{
		ID: "token-1", Kind: auth.KindToken, Digest: "sample-1", Name: "backend", Grant: auth.Grant{Role: auth.Admin, Scope: everyone},
		Source: auth.SourceConsole, Created: at(25), CreatedBy: admin.Name, LastUsed: at(26), LastFrom: "192.0.2.3",
	}
	in.signIn = auth.Credential{
		ID: "signin-1", Kind: auth.KindSignIn, Digest: "sample-2", Name: support.Name, Grant: grant, Source: auth.SourceInvitation, Created: at(27), Expires: at(600),
	}
	in.person = auth.Person{Name: support.Name, Grant: grant, Source: auth.SourceInvitation, SignedIn: at(27)}
	in.reason = auth.Entry{Seq: 5, Time: at(28), Type: auth.ReasonGiven, Session: session, Actor: support, Reason: "Sample ticket"}
	in.look = auth.Entry{
		Seq: 6, Time: at(29), Type: auth.FileViewed, Session: session, Sandbox: box, Actor: support, Reason: "Sample ticket", Detail: "live", Path: "/workspace/a.txt",
	}
	return in
}

func (in installed) write(t *testing.T, d *db.DB) {
	t.Helper()
	ctx := t.Context()
	put(t, d, fleet.Tx.Append, fleet.Event{Time: noon.Add(-time.Hour), Type: fleet.EventProviderUp})
	must(t, d.Prune(ctx, fleet.PruneBefore{Events: noon, Audit: noon}))
	in.records.write(t, d)
	put(t, d, fleet.Tx.PutSandbox, in.foreign)
	must(t, errors.Join(
		d.Sample(ctx, noon),
		d.Issue(ctx, auth.Issue{Credential: in.token, Entry: auth.Entry{Time: noon, Type: auth.TokenCreated}}),
		d.Issue(ctx, auth.Issue{Credential: in.signIn, Person: &in.person, Entry: auth.Entry{Time: noon, Type: auth.SignedInAction}}),
		d.PutReason(ctx, in.signIn.ID, in.reason),
		d.Record(ctx, in.look),
		d.PutShare(ctx, auth.Share{Digest: "sample-3", Session: in.Session.Key, Port: 3000, Credential: in.token.ID, Expires: noon}),
		d.Report(ctx, fleet.Replica{ID: "sample", Seen: noon}, noon),
		d.EditDelivery(ctx, "sample", func(*fleet.Delivery) fleet.Event { return fleet.Event{} }),
		d.Update(ctx, func(tx fleet.Tx) error {
			meter := fleet.Meter{Sandbox: in.Sandbox.Ref, Session: in.Session.Key, User: in.Session.User, Kind: fleet.MeterRunning, CostPerHour: 0.5}
			leaked := meter
			leaked.Kind = fleet.MeterLeaked
			return errors.Join(tx.PutMeter(meter, noon), tx.PutMeter(leaked, noon.Add(time.Hour)))
		}),
		d.Update(ctx, func(tx fleet.Tx) error { return putTurnOf(tx, in.Command) }),
		d.Update(ctx, func(tx fleet.Tx) error { return tx.PutSuspension(filled[fleet.Suspension]()) }),
		d.Update(ctx, func(tx fleet.Tx) error { return tx.PutSpare(filled[fleet.Spare]()) }),
		d.Update(ctx, func(tx fleet.Tx) error { return tx.PutTemplate(filled[fleet.Template]()) }),
		d.Update(ctx, func(tx fleet.Tx) error { return tx.PutBuild(filled[fleet.Build]()) }),
		d.Update(ctx, func(tx fleet.Tx) error { return putSpreadingFailure(tx) }),
		func() error {
			_, err := d.IndexCommands(ctx)
			return err
		}(),
		d.AddContacts(ctx, in.Session.Key, []fleet.Contact{{Target: outbound.Target{Host: "example.com", Port: 443}, Count: 1, Last: noon}}),
		d.Update(ctx, func(tx fleet.Tx) error {
			return tx.IndexChanges(fleet.Checkpoint{ID: "sample", Session: in.Session.Key, Created: noon}, fleet.Changes{{Path: awkward}})
		}),
		d.Update(ctx, func(tx fleet.Tx) error {
			return tx.PutOutput(in.Command, noon, []process.Chunk{{Data: []byte("Sample\x00\xff")}})
		}),
	))
}

func (in installed) check(t *testing.T, d *db.DB) {
	t.Helper()
	ctx, acme := t.Context(), scopeOf("acme")
	in.records.check(t, d)
	same(t, "deployment", d.Deployment(), dbtest.Deployment)
	same(t, "sandboxes", got(d.Sandboxes(ctx, everyone, db.SandboxQuery{}))(t).Items, []fleet.Sandbox{in.foreign, in.Sandbox})
	same(t, "unfinished sessions", collect(t, d.UnfinishedSessions(ctx)), []fleet.Session{in.Session})
	same(t, "unfinished sandboxes", collect(t, d.UnfinishedSandboxes(ctx)), []fleet.Sandbox{in.Sandbox})
	same(t, "trouble", seqs(got(d.Events(ctx, acme, db.EventQuery{Trouble: true}))(t).Items), []int64{in.Event.Seq})
	same(t, "plans", got(d.Plans(ctx, acme, db.PlanQuery{}))(t).Items, []fleet.Plan{in.Plan})
	same(t, "counts", got(d.Counts(ctx, acme))(t), db.Counts{
		Sessions:  []db.SessionCount{{Provider: "box", State: fleet.SessionEnded, N: 1}},
		Sandboxes: []db.SandboxCount{{Provider: "box", Class: fleet.ClassBound, State: sandbox.StatePaused, Troubled: true, N: 1}},
	})
	same(t, "samples", got(d.Samples(ctx, acme, noon))(t), []fleet.Totals{{Time: noon.Truncate(time.Hour), Paused: 1}})
	same(t, "credentials", got(d.Credentials(ctx, noon))(t), []auth.Credential{in.signIn, in.token})
	same(t, "people", got(d.People(ctx))(t), []auth.Person{in.person})
	same(t, "reason", got(d.Reason(ctx, in.signIn.ID, in.Session.Key))(t), in.reason.Reason)
	same(t, "audit", got(d.Audit(ctx, everyone, auth.Filter{}, db.Paging{Limit: 2}))(t).Items, []auth.Entry{in.look, in.reason})

	// It is not only readable: work carries on from it.
	renamed := in.Session
	renamed.Title = "Renamed"
	put(t, d, fleet.Tx.PutSession, renamed)
	must(t, d.Update(ctx, increment))
	same(t, "the next event", got(d.LastSeq(ctx))(t), in.Event.Seq+1)
	same(t, "the new title", sessionIDs(find(t, d, "renamed", "").Items), []string{"chat-1"})
	same(t, "the old title", sessionIDs(find(t, d, "sample", "").Items), nil)
}

func TestAReleasedDatabaseOpensWhole(t *testing.T) {
	t.Parallel()
	file, postgres := copyOf(t, releasedFile), dbtest.PostgresURL(t)
	must(t, db.Move(t.Context(), file, postgres))
	for _, database := range []string{file, postgres} {
		sampleInstallation().check(t, dbtest.Open(t, db.Options{Database: database}))
	}
}

// Every table must have a row, so a new table needs one in the sample installation.
func TestAMoveAndABackupKeepEveryRowOfEveryTable(t *testing.T) {
	t.Parallel()
	ctx, file := t.Context(), dbtest.SQLiteFile(t)
	source := dbtest.Open(t, db.Options{Database: file})
	sampleInstallation().write(t, source)
	must(t, source.Close())

	postgres, back := dbtest.PostgresURL(t), filepath.Join(t.TempDir(), "back.db")
	must(t, db.Move(ctx, file, postgres))
	must(t, db.Backup(ctx, postgres, back))
	before, after := dump(t, file), dump(t, back)
	for table, rows := range before {
		if same(t, table, after[table], rows); len(rows) == 0 {
			t.Errorf("the sample installation has no row in %s", table)
		}
	}
}

func putSpreadingFailure(tx fleet.Tx) error {
	var group fleet.GroupID
	for _, id := range []string{"a", "b", "c"} {
		failed := failing(newSession("acme", id), "c-"+id, awkward, noon)
		err := tx.PutCommand(commandOf(failed.Session, "c-"+id, "true", noon))
		if err != nil {
			return err
		}
		if group, err = tx.PutFailure(failed); err != nil {
			return err
		}
	}
	_, _, err := tx.NewlySpreading(group, "acme", noon)
	return errors.Join(err, tx.PutMute(fleet.Mute{Group: group, Reason: "Sample"}), tx.AddUnsorted(commandOf(newSession("acme", "a"), "c-a", "", noon)))
}
