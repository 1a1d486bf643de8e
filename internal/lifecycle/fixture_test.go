package lifecycle_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

var (
	app     = fleet.Actor{Name: "app"}
	byAdmin = fleet.Cause{Actor: fleet.Actor{Name: "admin"}, Reason: "ticket 42"}
	errDown = errors.New("500 Internal Server Error")
)

// fixture is the core on a real database and real archives, in simulated time,
// with a provider that misbehaves on request.
type fixture struct {
	*testing.T
	core       *Engine
	opts       Options
	db         *db.DB
	dbFile     string
	memory     *pt.Memory
	faults     *pt.Faulty
	archiveDir string
}

// scenario runs a test on a fixture. Nothing runs in the background until the test calls run.
func scenario(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newFixture(t)) })
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dbFile: dbtest.SQLiteFile(t), memory: pt.NewMemory(), archiveDir: t.TempDir()}
	f.db = dbtest.Open(t, db.Options{Database: f.dbFile, NoSync: true})
	f.faults = pt.NewFaulty(f.memory)
	f.opts = Options{
		Deployment: "test", Store: f.db, Archiver: folderArchiver(t, f.archiveDir), Policy: fleet.DefaultPolicy(),
		Providers: []sandbox.NamedProvider{{Name: "cloud", Provider: f.faults.Provider}},
	}
	f.restart()
	t.Cleanup(func() { f.core.Close() })
	return f
}

func folderArchiver(t testing.TB, dir string) fleet.Archiver {
	archiver, err := archive.New(archive.Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return archiver
}

// restart replaces the core with one that has the current options.
func (f *fixture) restart() {
	f.Helper()
	if f.core != nil {
		f.core.Close()
	}
	core, err := New(f.opts)
	f.ok(err)
	f.core = core
}

func (f *fixture) setPolicy(change func(*fleet.Policy)) {
	change(&f.opts.Policy)
	f.restart()
}

// unreadableWhilePaused makes the provider like E2B.
func (f *fixture) unreadableWhilePaused() {
	f.memory.Caps.ReadsWhilePaused = false
	f.restart()
}

func (f *fixture) loseDatabase() {
	old, err := f.db.Installation(f.Context())
	f.ok(err)
	f.db = dbtest.SQLite(f.T)
	// Every test's database is a copy of one file, but a new one is made later.
	f.ok(f.db.Update(f.Context(), func(tx fleet.Tx) error {
		return tx.PutInstallation(fleet.Installation{Created: old.Created.Add(time.Second)})
	}))
	f.opts.Store = f.db
	f.restart()
}

// slow marks a test that lets the engine's timers tick for hours.
func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is slow, so -short leaves it out")
	}
}

func (f *fixture) run() {
	go f.core.Run(f.Context())
	synctest.Wait()
}

func (f *fixture) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// begin starts a call, lets it get as far as it can, and returns a way to wait for it.
func (f *fixture) begin(call func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return func() error { return <-done }
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// refused requires an error with a code, whose message holds each of the texts.
func (f *fixture) refused(err error, code errs.Code, texts ...string) {
	f.Helper()
	if errs.CodeOf(err) != code {
		f.Fatalf("got %q (%v), want %s", errs.CodeOf(err), err, code)
	}
	f.says(err.Error(), texts...)
}

func (f *fixture) says(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Fatalf("%q does not say %q", text, part)
		}
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (f *fixture) open(tenant fleet.Tenant, id fleet.SessionID) fleet.SessionKey {
	f.Helper()
	key, user := fleet.SessionKey{Tenant: tenant, ID: id}, string(id)+"@example.com"
	_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{User: &user}, app)
	f.ok(err)
	return key
}

// working returns a session whose sandbox holds notes.txt, with the session's id in it.
func (f *fixture) working(tenant fleet.Tenant, id fleet.SessionID) (fleet.SessionKey, sandbox.ID) {
	f.Helper()
	key := f.open(tenant, id)
	f.ok(f.write(key, "notes.txt", string(id)))
	return key, f.session(key).Sandbox
}

func (f *fixture) session(key fleet.SessionKey) fleet.Session {
	f.Helper()
	session, err := f.core.Sessions.Get(f.Context(), key)
	f.ok(err)
	return session
}

func (f *fixture) tryResolve(key fleet.SessionKey) error {
	_, err := f.core.Sessions.Resolve(f.Context(), key, app)
	return err
}

// resolve first lets the trust in an earlier check run out.
func (f *fixture) resolve(key fleet.SessionKey, want fleet.Outcome) sandbox.ID {
	f.Helper()
	f.pass(time.Second)
	res, err := f.core.Sessions.Resolve(f.Context(), key, app)
	f.ok(err)
	equal(f, "outcome", res.Outcome, want)
	return res.Sandbox.ID
}

func (f *fixture) write(key fleet.SessionKey, name, text string) error {
	_, _, err := f.core.Files.Write(f.Context(), key, pt.At(name), strings.NewReader(text), app)
	return err
}

func (f *fixture) exec(key fleet.SessionKey, line string) error {
	_, _, err := f.core.Commands.Exec(f.Context(), key, sandbox.Command{Line: line, Timeout: time.Hour}, app)
	return err
}

// read reads as the file pages do: from the sandbox, or else from an archive.
func (f *fixture) read(key fleet.SessionKey, name string) string {
	f.Helper()
	files, _, err := f.core.Files.Browse(f.Context(), key)
	f.ok(err)
	return readFile(f, files, name)
}

func readFile(t testing.TB, files workspace.Files, name string) string {
	t.Helper()
	file, err := files.Open(t.Context(), pt.At(name))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	content, err := file.Read(t.Context(), 0, file.Entry().Size)
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	text, err := io.ReadAll(content)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (f *fixture) pause(key fleet.SessionKey) {
	f.Helper()
	_, err := f.core.Sessions.Pause(f.Context(), key, byAdmin)
	f.ok(err)
}

func (f *fixture) end(key fleet.SessionKey) {
	f.Helper()
	_, err := f.core.Sessions.End(f.Context(), key, false, byAdmin)
	f.ok(err)
}

func (f *fixture) hold(key fleet.SessionKey, d time.Duration) {
	f.Helper()
	_, err := f.core.Sessions.Hold(f.Context(), key, time.Now().Add(d), byAdmin)
	f.ok(err)
}

func (f *fixture) scan() fleet.Health {
	f.Helper()
	f.pass(time.Millisecond)
	healths, err := f.core.Scans.Run(f.Context())
	f.ok(err)
	return healths[0]
}

// enforce is a scan and then a pass of the policy, as the server's timers do them.
func (f *fixture) enforce() {
	f.Helper()
	f.scan()
	f.ok(f.core.Policy.Enforce(f.Context()))
}

// plant makes a sandbox behind the core's back, with a file for each name given.
func (f *fixture) plant(labels sandbox.Labels, names ...string) sandbox.ID {
	f.Helper()
	remote, err := f.memory.Create(f.Context(), sandbox.CreateRequest{Labels: labels})
	f.ok(err)
	for _, name := range names {
		_, err := f.memory.Workspace(remote.ID).Write(f.Context(), pt.At(name), strings.NewReader(name))
		f.ok(err)
	}
	return remote.ID
}

func (f *fixture) plantFor(key fleet.SessionKey, names ...string) sandbox.ID {
	f.Helper()
	return f.plant(f.opts.Deployment.Labels(fleet.Session{Key: key}, "planted"), names...)
}

// orphan returns a sandbox of an ended session, which no scan has seen yet.
func (f *fixture) orphan(tenant fleet.Tenant, id fleet.SessionID) sandbox.ID {
	f.Helper()
	key := f.open(tenant, id)
	f.end(key)
	return f.plantFor(key, "left.txt")
}

func (f *fixture) vanish(id sandbox.ID) { f.ok(f.memory.Delete(f.Context(), id)) }

// state is the truth at the provider.
func (f *fixture) state(id sandbox.ID) sandbox.State {
	if remote, err := f.memory.Get(f.Context(), id); err == nil {
		return remote.State
	}
	return sandbox.StateGone
}

func (f *fixture) row(id sandbox.ID) fleet.Sandbox {
	f.Helper()
	row, err := f.db.Sandbox(f.Context(), sandbox.Ref{Provider: "cloud", ID: id})
	f.ok(err)
	return row
}

func (f *fixture) checkpoints(key fleet.SessionKey) []fleet.Checkpoint {
	f.Helper()
	all, err := f.db.CheckpointsOf(f.Context(), key)
	f.ok(err)
	return all
}

func (f *fixture) archives(key fleet.SessionKey) []fleet.Checkpoint {
	f.Helper()
	return slices.DeleteFunc(f.checkpoints(key), func(c fleet.Checkpoint) bool { return !c.IsArchive() })
}

// events returns a session's events of a type, or everyone's for the zero key.
func (f *fixture) events(key fleet.SessionKey, kind fleet.EventType) []fleet.Event {
	f.Helper()
	page, err := f.db.Events(f.Context(), fleet.AllTenants(), db.EventQuery{Types: []fleet.EventType{kind}})
	f.ok(err)
	return slices.DeleteFunc(page.Items, func(e fleet.Event) bool { return !key.IsZero() && e.Session != key })
}

// event requires that history holds exactly one such event.
func (f *fixture) event(key fleet.SessionKey, kind fleet.EventType) fleet.Event {
	f.Helper()
	events := f.events(key, kind)
	equal(f, string(kind)+" events", len(events), 1)
	return events[0]
}

func (f *fixture) preview(action fleet.Action, sel fleet.Selection) fleet.Plan {
	f.Helper()
	f.pass(time.Millisecond)
	plan, err := f.core.Plans.Preview(f.Context(), fleet.AllTenants(), action, sel, byAdmin.Actor)
	f.ok(err)
	return plan
}

func (f *fixture) apply(plan fleet.Plan) fleet.Plan { return f.applyWith(plan, true) }

// applyWith returns the plan once it has got as far as it can without time passing.
func (f *fixture) applyWith(plan fleet.Plan, archive bool) fleet.Plan {
	f.Helper()
	_, err := f.core.Plans.Apply(f.Context(), fleet.AllTenants(), plan.ID, archive, byAdmin)
	f.ok(err)
	return f.plan(plan.ID)
}

func (f *fixture) plan(id fleet.PlanID) fleet.Plan {
	f.Helper()
	synctest.Wait()
	plan, err := f.core.Plans.Get(f.Context(), fleet.AllTenants(), id)
	f.ok(err)
	return plan
}

func (f *fixture) reclaim(key fleet.SessionKey) fleet.Plan {
	f.Helper()
	return f.apply(f.preview(fleet.ActionReclaim, only(key)))
}

func only(keys ...fleet.SessionKey) fleet.Selection { return fleet.Selection{Sessions: keys} }

// item returns what a plan holds for a sandbox, left out or not.
func (f *fixture) item(plan fleet.Plan, id sandbox.ID) (found fleet.PlanItem) {
	f.Helper()
	f.ok(f.db.Update(f.Context(), func(tx fleet.Tx) (err error) {
		for n := 1; err == nil && (n == 1 || found.Sandbox.ID != id); n++ {
			found, err = tx.PlanItem(plan.ID, n)
		}
		return err
	}))
	return found
}
