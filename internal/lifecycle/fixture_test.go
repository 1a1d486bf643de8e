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
	. "github.com/sandboard/sandboard/internal/lifecycle"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

var (
	app     = Actor{Name: "app"}
	byAdmin = Cause{Actor: Actor{Name: "admin"}, Reason: "ticket 42"}
	errDown = errors.New("500 Internal Server Error")
)

// fixture is the core on a real database and real archives, in simulated time,
// with a provider that misbehaves on request.
type fixture struct {
	*testing.T
	core       *Service
	opts       Options
	db         *db.DB
	memory     *pt.Memory
	faults     *pt.Faulty
	archiveDir string
}

// scenario runs a test on a fixture. Nothing runs in the background until the test calls run.
func scenario(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, db: dbtest.SQLite(t), memory: pt.NewMemory(), archiveDir: t.TempDir()}
		f.faults = pt.NewFaulty(f.memory)
		f.opts = Options{
			Deployment: "test", Store: f.db, Archiver: folderArchiver(t, f.archiveDir), Policy: DefaultPolicy(),
			Providers: []NamedProvider{{Name: "cloud", Provider: f.faults.Provider}},
		}
		f.restart()
		defer func() { f.core.Close() }()
		test(f)
	})
}

func folderArchiver(t testing.TB, dir string) Archiver {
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

func (f *fixture) setPolicy(change func(*Policy)) {
	change(&f.opts.Policy)
	f.restart()
}

// unreadableWhilePaused makes the provider like E2B.
func (f *fixture) unreadableWhilePaused() {
	f.memory.Caps.ReadsWhilePaused = false
	f.restart()
}

func (f *fixture) loseDatabase() {
	f.db = dbtest.SQLite(f.T)
	f.opts.Store = f.db
	f.restart()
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
func (f *fixture) refused(err error, code Code, texts ...string) {
	f.Helper()
	if CodeOf(err) != code {
		f.Fatalf("got %q (%v), want %s", CodeOf(err), err, code)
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

func (f *fixture) open(tenant Tenant, id SessionID) SessionKey {
	f.Helper()
	key, user := SessionKey{Tenant: tenant, ID: id}, string(id)+"@example.com"
	_, _, err := f.core.PutSession(f.Context(), key, SessionDetails{User: &user}, app)
	f.ok(err)
	return key
}

// working returns a session whose sandbox holds notes.txt, with the session's id in it.
func (f *fixture) working(tenant Tenant, id SessionID) (SessionKey, SandboxID) {
	f.Helper()
	key := f.open(tenant, id)
	f.ok(f.write(key, "notes.txt", string(id)))
	return key, f.session(key).Sandbox
}

func (f *fixture) session(key SessionKey) Session {
	f.Helper()
	session, err := f.core.Session(f.Context(), key)
	f.ok(err)
	return session
}

func (f *fixture) tryResolve(key SessionKey) error {
	_, err := f.core.Resolve(f.Context(), key, app)
	return err
}

// resolve first lets the trust in an earlier check run out.
func (f *fixture) resolve(key SessionKey, want Outcome) SandboxID {
	f.Helper()
	f.pass(time.Second)
	res, err := f.core.Resolve(f.Context(), key, app)
	f.ok(err)
	equal(f, "outcome", res.Outcome, want)
	return res.Sandbox.ID
}

func (f *fixture) write(key SessionKey, name, text string) error {
	_, _, err := f.core.Write(f.Context(), key, pt.At(name), strings.NewReader(text), app)
	return err
}

func (f *fixture) exec(key SessionKey, line string) error {
	_, _, err := f.core.Exec(f.Context(), key, Command{Line: line, Timeout: time.Hour}, app)
	return err
}

// read reads as the file pages do: from the sandbox, or else from an archive.
func (f *fixture) read(key SessionKey, name string) string {
	f.Helper()
	files, _, err := f.core.Browse(f.Context(), key)
	f.ok(err)
	return readFile(f, files, name)
}

func readFile(t testing.TB, files Files, name string) string {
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

func (f *fixture) pause(key SessionKey) {
	f.Helper()
	_, err := f.core.Pause(f.Context(), key, byAdmin)
	f.ok(err)
}

func (f *fixture) end(key SessionKey) {
	f.Helper()
	_, err := f.core.End(f.Context(), key, false, byAdmin)
	f.ok(err)
}

func (f *fixture) hold(key SessionKey, d time.Duration) {
	f.Helper()
	_, err := f.core.Hold(f.Context(), key, time.Now().Add(d), byAdmin)
	f.ok(err)
}

func (f *fixture) scan() Health {
	f.Helper()
	f.pass(time.Millisecond)
	healths, err := f.core.Scan(f.Context())
	f.ok(err)
	return healths[0]
}

// enforce is a scan and then a pass of the policy, as the server's timers do them.
func (f *fixture) enforce() {
	f.Helper()
	f.scan()
	f.ok(f.core.Enforce(f.Context()))
}

// plant makes a sandbox behind the core's back, with a file for each name given.
func (f *fixture) plant(labels Labels, names ...string) SandboxID {
	f.Helper()
	remote, err := f.memory.Create(f.Context(), CreateRequest{Labels: labels})
	f.ok(err)
	for _, name := range names {
		_, err := f.memory.Workspace(remote.ID).Write(f.Context(), pt.At(name), strings.NewReader(name))
		f.ok(err)
	}
	return remote.ID
}

func (f *fixture) plantFor(key SessionKey, names ...string) SandboxID {
	f.Helper()
	return f.plant(f.opts.Deployment.Labels(Session{Key: key}, "planted"), names...)
}

// orphan returns a sandbox of an ended session, which no scan has seen yet.
func (f *fixture) orphan(tenant Tenant, id SessionID) SandboxID {
	f.Helper()
	key := f.open(tenant, id)
	f.end(key)
	return f.plantFor(key, "left.txt")
}

func (f *fixture) vanish(id SandboxID) { f.ok(f.memory.Delete(f.Context(), id)) }

// state is the truth at the provider.
func (f *fixture) state(id SandboxID) State {
	if remote, err := f.memory.Get(f.Context(), id); err == nil {
		return remote.State
	}
	return StateGone
}

func (f *fixture) row(id SandboxID) Sandbox {
	f.Helper()
	row, err := f.db.Sandbox(f.Context(), SandboxRef{Provider: "cloud", ID: id})
	f.ok(err)
	return row
}

func (f *fixture) archives(key SessionKey) []Archive {
	f.Helper()
	archives, err := f.core.Archives(f.Context(), key)
	f.ok(err)
	return archives
}

// events returns a session's events of a type, or everyone's for the zero key.
func (f *fixture) events(key SessionKey, kind EventType) []Event {
	f.Helper()
	page, err := f.db.Events(f.Context(), AllTenants(), db.EventQuery{Types: []EventType{kind}})
	f.ok(err)
	return slices.DeleteFunc(page.Items, func(e Event) bool { return !key.IsZero() && e.Session != key })
}

// event requires that history holds exactly one such event.
func (f *fixture) event(key SessionKey, kind EventType) Event {
	f.Helper()
	events := f.events(key, kind)
	equal(f, string(kind)+" events", len(events), 1)
	return events[0]
}

func (f *fixture) preview(action Action, sel Selection) Plan {
	f.Helper()
	f.pass(time.Millisecond)
	plan, err := f.core.NewPlan(f.Context(), AllTenants(), action, sel, byAdmin.Actor)
	f.ok(err)
	return plan
}

func (f *fixture) apply(plan Plan) Plan { return f.applyWith(plan, true) }

// applyWith returns the plan once it has got as far as it can without time passing.
func (f *fixture) applyWith(plan Plan, archive bool) Plan {
	f.Helper()
	_, err := f.core.ApplyPlan(f.Context(), AllTenants(), plan.ID, archive, byAdmin)
	f.ok(err)
	return f.plan(plan.ID)
}

func (f *fixture) plan(id PlanID) Plan {
	f.Helper()
	synctest.Wait()
	plan, err := f.core.Plan(f.Context(), AllTenants(), id)
	f.ok(err)
	return plan
}

func (f *fixture) reclaim(key SessionKey) Plan {
	f.Helper()
	return f.apply(f.preview(ActionReclaim, only(key)))
}

func only(keys ...SessionKey) Selection { return Selection{Sessions: keys} }

// item returns what a plan holds for a sandbox, left out or not.
func (f *fixture) item(plan Plan, id SandboxID) (found PlanItem) {
	f.Helper()
	f.ok(f.db.Update(f.Context(), func(tx Tx) (err error) {
		for n := 1; err == nil && (n == 1 || found.Sandbox.ID != id); n++ {
			found, err = tx.PlanItem(plan.ID, n)
		}
		return err
	}))
	return found
}
