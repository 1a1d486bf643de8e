package e2bapi_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const chat = `{"metadata": {"sandboard.session": "Chat:1", "sandboard.user": "ana@example.com"}, "envVars": {"TOKEN": "hush-hush"}, "timeout": 86400}`

func TestRacingCreatesOfANamedSessionGetOneSandbox(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *db.DB{"SQLite": dbtest.SQLite, "PostgreSQL": dbtest.Postgres} {
		t.Run(name, func(t *testing.T) {
			opts := servertest.Options{DB: open(t), Providers: named(onLocal(t)), SecretKey: strings.Repeat("k", 32)}
			opts.Profiles = []fleet.Profile{{Name: "base", Provider: "main", Setup: "sleep 0.2; echo once >> log"}}
			replicas := []*fixture{start(t, opts), start(t, opts)}
			made := make([]box, 12)
			var racing sync.WaitGroup
			for i := range made {
				racing.Go(func() { made[i] = replicas[i%2].create(chat) })
			}
			racing.Wait()
			for _, b := range made {
				if b.wantOutput("cat log; echo $TOKEN", "once\nhush-hush\n"); b.ID != made[0].ID {
					t.Errorf("got sandboxes %s and %s", b.ID, made[0].ID)
				}
			}
			f := replicas[0]
			if all := servertest.Decode[struct{ Items []struct{} }](f.Admin.Get("/api/v1/sandboxes")); len(all.Items) != 1 {
				t.Errorf("there are %d sandboxes", len(all.Items))
			}
			f.Admin.Get("/api/v1/sessions?q="+made[0].ID).Want(http.StatusOK, `"id":"Chat:1"`, "ana@example.com")
			f.control.Get("/v2/sandboxes?metadata=sandboard.session%3DChat%25253A1&state=running,paused").Want(http.StatusOK, made[0].ID)
			f.control.Get("/v2/sandboxes?metadata=sandboard.session%3Dchat:1").Want(http.StatusOK, "[]")
			f.control.Do(http.MethodPost, made[0].path()+"/snapshots", `{"name": "one"}`).Want(http.StatusCreated)
			f.control.Get("/snapshots?name=one&sandboxID="+made[0].ID).Want(http.StatusOK, `"one"`)
		})
	}
}

func TestACreateIsRepeatedOnlyWithoutItsIdempotencyKey(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	create := func(key string) string {
		return f.boxOf(f.control.With("Idempotency-Key", key).Do(http.MethodPost, "/v2/sandboxes", "{}").Want(http.StatusCreated)).ID
	}
	if first, again, other := create("a"), create("a"), create("b"); first != again || first == other {
		t.Errorf("got %s, %s and %s", first, again, other)
	}
}

func TestAnIdOutlivesIdlenessAndLoss(t *testing.T) {
	t.Parallel()
	policy := fleet.DefaultPolicy()
	policy.ReapAfter = 2 * time.Hour
	f := start(t, servertest.Options{Policy: &policy})
	b := f.create(`{"timeout": 86400}`)
	b.write("a.txt", "kept")
	for _, c := range []struct {
		want   fleet.SessionState
		happen func()
	}{
		{fleet.SessionPaused, func() { f.pass(time.Hour) }},
		{fleet.SessionReleased, func() { f.pass(3 * time.Hour) }},
		{fleet.SessionLost, func() {
			must(t, f.Provider.Delete(t.Context(), f.session(b.ID).Sandbox))
			f.pass(0)
		}},
	} {
		c.happen()
		f.control.Get(b.path()).Want(http.StatusOK, `"state":"running"`)
		f.control.Get(b.path() + "/metrics").Want(http.StatusOK)
		b.envd.Get("/health").Want(http.StatusNoContent)
		testenv.Eventually(t, time.Minute, "the session to be "+string(c.want), func() bool { return f.session(b.ID).State() == c.want })
		b.envd.Get(files("a.txt")).Want(http.StatusOK, "kept")
	}

	// A command that still runs is not frozen behind its client's back.
	b.begin("sleep 600").Close()
	if f.pass(time.Hour); f.session(b.ID).State() != fleet.SessionRunning {
		t.Errorf("under a command, the session is %s", f.session(b.ID).State())
	}

	f.reclaim(b)
	b.envd.Get(files("a.txt")).Want(http.StatusConflict, "a new, empty one has taken its place")
	b.envd.Get(files("a.txt")).Want(http.StatusNotFound)
}

func TestKillAndTimeoutEndTheSessionWithAnArchive(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	killed, left, renewed := f.create("{}"), f.create("{}"), f.create("{}")
	killed.write("a.txt", "work")
	left.write("a.txt", "work")
	f.Admin.Get(own(left.ID)).Want(http.StatusOK, "Archived and ended", "its E2B timeout")
	f.control.Do(http.MethodDelete, killed.path(), "").Want(http.StatusNoContent)
	f.control.Do(http.MethodPost, renewed.path()+"/timeout", `{"timeout": 600}`).Want(http.StatusNoContent)
	f.control.Do(http.MethodPost, renewed.path()+"/connect", `{"timeout": 1}`).Want(http.StatusOK)
	f.pass(6 * time.Minute)
	f.control.Get(renewed.path()).Want(http.StatusOK)
	for _, b := range []box{killed, left} {
		f.control.Get(b.path()).Want(http.StatusNotFound, `"code":404`)
		b.run("true").Want(http.StatusBadGateway, "The sandbox was not found", b.ID)
		archives := servertest.Decode[struct{ Items []struct{ ID string } }](f.Admin.Get(own(b.ID) + "/archives"))
		f.Admin.Get(own(b.ID)+"/file?path=/workspace/a.txt&archive="+archives.Items[0].ID).Want(http.StatusOK, "work")
	}
}

func TestANamedSessionGoesOnAfterItsTimeoutOrAKillButNotAfterItsEnd(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	first := f.create(chat)
	first.write("a.txt", "saved automatically")
	f.pass(time.Minute)
	first.wantOutput("echo -n only in the archive > a.txt", "")
	f.control.Do(http.MethodPost, first.path()+"/timeout", `{"timeout": 1}`).Want(http.StatusNoContent)
	if f.pass(2 * time.Second); !f.session("Chat:1").IsEnded() {
		t.Fatal("its timeout did not end the session")
	}
	second := f.create(chat)
	second.wantOutput("cat a.txt", "only in the archive")
	f.control.Get(first.path()).Want(http.StatusNotFound)
	second.wantOutput("echo -n before the kill > a.txt", "")
	f.control.Do(http.MethodDelete, second.path(), "").Want(http.StatusNoContent)
	third := f.create(chat)
	third.wantOutput("cat a.txt", "before the kill")
	f.control.Do(http.MethodDelete, third.path(), "").Want(http.StatusNoContent)
	f.Admin.Do(http.MethodDelete, own("Chat:1"), "").Want(http.StatusOK)
	f.control.Do(http.MethodPost, "/sandboxes", chat).Want(http.StatusConflict, "has ended", "a new id")
}

func TestASandboxIsRecoveredWithItsIdAfterTheDatabaseIsLost(t *testing.T) {
	t.Parallel()
	store, err := archive.New(archive.Options{Dir: t.TempDir()})
	must(t, err)
	opts := servertest.Options{Archiver: store, Providers: named(onLocal(t)), SecretKey: strings.Repeat("k", 32)}
	f := start(t, opts)
	b := f.create(chat)
	b.write("a.txt", "kept ")
	f.pass(time.Minute)
	must(t, f.Provider.Delete(t.Context(), f.session("Chat:1").Sandbox))

	f = start(t, opts)
	must(t, f.Core.Reviews.CheckAtStart(t.Context()))
	plan := servertest.Decode[struct{ ID string }](f.Admin.Do(http.MethodPost, "/api/v1/plans", `{"action": "recover"}`).Want(http.StatusCreated, "Chat:1"))
	f.Admin.Do(http.MethodPost, "/api/v1/plans/"+plan.ID+"/apply", `{"reason": "test"}`).Want(http.StatusAccepted)
	testenv.Eventually(t, time.Minute, "the session", func() bool { return f.control.Get(b.path()).Status == http.StatusOK })
	f.boxOf(f.control.Do(http.MethodPost, b.path()+"/connect", "").Want(http.StatusOK)).wantOutput("cat a.txt; echo $TOKEN", "kept hush-hush\n")
}

func TestCredentialsOpenOnlyWhatIsTheirs(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	b, sibling := f.create("{}"), f.create("{}")
	b.write("a.txt", "private")
	snapshot := servertest.Decode[struct{ SnapshotID string }](f.control.Do(http.MethodPost, b.path()+"/snapshots", "").Want(http.StatusCreated)).SnapshotID
	_, key := f.E2BKey("globex")
	stranger := f.withKey(key)
	theirs := f.boxOf(stranger.Do(http.MethodPost, "/sandboxes", "{}").Want(http.StatusCreated))

	stranger.Get("/v2/sandboxes").Want(http.StatusOK, theirs.ID).Without(b.ID)
	stranger.Get("/snapshots?sandboxID="+b.ID).Want(http.StatusOK, "[]")
	stranger.Do(http.MethodPost, "/sandboxes", `{"templateID": "`+snapshot+`"}`).Want(http.StatusNotFound)
	stranger.Do(http.MethodDelete, "/templates/"+snapshot, "").Want(http.StatusNotFound)
	b.envd.With("X-Access-Token", theirs.Token).Get(files("a.txt")).Want(http.StatusBadGateway)
	for _, token := range []string{"", sibling.Token, f.key, string(f.keyID) + "."} {
		b.envd.With("X-Access-Token", token).With("X-API-Key", f.key).Get(files("a.txt")).Want(http.StatusUnauthorized)
	}
	b.envd.Get(b.path()).Want(http.StatusUnauthorized)
	f.withKey(b.Token).Get(b.path()).Want(http.StatusUnauthorized)

	// The dashboard and its API stay within the workspace.
	b.write("/tmp/outside", "private")
	b.wantOutput("ln -s /tmp/outside link", "")
	f.Admin.Get(own(b.ID) + "/file?path=/workspace/link").Want(http.StatusBadRequest).Without("private")
	f.Admin.Get("/sessions/acme/"+b.ID).Want(http.StatusOK, "/tmp/outside", "Write a.txt").Without("path=%2Ftmp")

	// The database alone does not give the token.
	b.envd.At(start(t, servertest.Options{DB: f.DB}).E2BURL).Get(files("a.txt")).Want(http.StatusUnauthorized)

	stream := b.begin("sleep 600")
	_, second := f.E2BKey("acme")
	f.Admin.Do(http.MethodDelete, "/api/v1/tokens/"+string(f.keyID), "").Want(http.StatusNoContent)
	if rest, _ := io.ReadAll(stream); strings.Contains(string(rest), "exit status") {
		t.Errorf("after the key was revoked, its stream gave %q", rest)
	}
	b.envd.Get(files("a.txt")).Want(http.StatusUnauthorized)
	b.run("true").Want(http.StatusUnauthorized, `"unauthenticated"`)
	f.boxOf(f.withKey(second).Do(http.MethodPost, b.path()+"/connect", "").Want(http.StatusOK)).wantOutput("cat a.txt", "private")
	if written := f.Audit(auth.Filter{Action: fleet.EventFileWritten}); len(written) != 2 || written[0].Actor.Name != "e2b-app" {
		t.Errorf("the audit has %+v", written)
	}
}

func TestAHostNamesASandboxAsWellAsHeadersDo(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	f := start(t, servertest.Options{})
	b := f.create(`{"timeout": 86400}`)
	b.write("a.txt", "by host")
	b.wantOutput("busybox httpd -p 127.0.0.1:3000", "")
	get := func(port int, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, f.E2BURL+path, nil)
		must(t, err)
		request.Host = fmt.Sprintf("%d-%s.sandboxes.example.com", port, b.ID)
		request.Header.Set("X-Access-Token", b.Token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	if f.pass(time.Hour); f.session(b.ID).State() != fleet.SessionPaused {
		t.Fatal("the sandbox was not paused for idleness")
	}
	if page, file := get(3000, "/a.txt"), get(49983, files("a.txt")); page != "by host" || file != "by host" {
		t.Errorf("the page is %q, and the file %q", page, file)
	}
	f.Anonymous().At(f.E2BURL).With("E2b-Sandbox-Id", b.ID).With("E2b-Sandbox-Port", "3000").Get("/a.txt").Want(http.StatusOK, "by host")
}

func TestAWatcherCanBePolled(t *testing.T) {
	t.Parallel()
	b := start(t, servertest.Options{}).create("{}")
	watcher := b.rpc("/filesystem.Filesystem/CreateWatcher", `{"path": "/tmp"}`).Want(http.StatusOK, "watcherId").Body
	b.wantOutput("touch /tmp/new", "")
	testenv.Eventually(t, time.Minute, "the event", func() bool {
		return strings.Contains(b.rpc("/filesystem.Filesystem/GetWatcherEvents", watcher).Want(http.StatusOK).Body, `{"name":"new","type":"EVENT_TYPE_CREATE"}`)
	})
	b.rpc("/filesystem.Filesystem/RemoveWatcher", watcher).Want(http.StatusOK)
	b.rpc("/filesystem.Filesystem/GetWatcherEvents", watcher).Want(http.StatusNotFound, "not_found")
}

func TestAnOpenWatchUndoesNoPauseOrReclaim(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	b := f.create(`{"timeout": 86400}`)
	// watchThrough returns once the server has ended the watch.
	watchThrough := func(happen func()) {
		t.Helper()
		stream := b.open("/filesystem.Filesystem/WatchDir", framed(`{"path": "/tmp"}`))
		defer time.AfterFunc(2*time.Minute, func() { stream.Close() }).Stop()
		happen()
		if rest, err := io.ReadAll(stream); err != nil || !strings.Contains(string(rest), `"error"`) {
			t.Errorf("the watch ended with %q, %v", rest, err)
		}
	}

	watchThrough(func() { f.Admin.Do(http.MethodPost, own(b.ID)+"/pause", `{"reason": "test"}`).Want(http.StatusOK) })
	if state := f.session(b.ID).State(); state != fleet.SessionPaused {
		t.Errorf("after a pause, the session is %s", state)
	}

	watchThrough(func() { f.reclaim(b) })
	if f.session(b.ID).IsBound() {
		t.Error("after a reclaim, the session has a sandbox")
	}
	b.envd.Get(files("a.txt")).Want(http.StatusConflict, "a new, empty one has taken its place")
}

func TestBadRequestsAreRefusedByNameAndLeaveNothing(t *testing.T) {
	t.Parallel()
	policy := fleet.DefaultPolicy()
	policy.MaxLive = 1
	f := start(t, servertest.Options{Policy: &policy, Profiles: []fleet.Profile{{Name: "broken", Provider: "main", Setup: "exit 7"}}})
	for body, want := range map[string]string{
		`{"timeout": 0}`: "timeout", `{"timeout": 1e30}`: "timeout", `{"gpu": 1}`: "gpu", `{"timeout": "5"}`: "timeout", `[`: "body",
		`{"iam": {"tokens": {}}}`: "iam", `{"network": {"httpsPorts": [443]}}`: "httpsPorts",
		`{"network": {"allowOut": ["example.com"]}}`: "can only narrow", `{"network": {"maskRequestHost": "a b"}}`: "maskRequestHost",
		`{"network": {"rules": {"*.example.com": [{"transform": {"headers": {"A": "b"}}}]}}}`: "one name",
		`{"metadata": {"sandboard.session": "a/b"}}`:                                          "session id", `{"metadata": {"sandboard.session": ""}}`: "session id", `{"envVars": {"A=B": ""}}`: "env",
	} {
		f.control.Do(http.MethodPost, "/sandboxes", body).Want(http.StatusBadRequest, want)
	}
	f.control.Do(http.MethodPost, "/sandboxes", `{"templateID": "broken"}`).Want(http.StatusFailedDependency, "exit code 7")
	b := f.create(`{"allow_internet_access": false, "network": {"allowPublicTraffic": true}}`)
	f.control.Do(http.MethodPost, "/sandboxes", "").Want(http.StatusTooManyRequests, "max_live")
	if all := servertest.Decode[struct{ Items []struct{} }](f.Admin.Get("/api/v1/sessions")); len(all.Items) != 2 {
		t.Errorf("there are %d sessions, want the live one and the one whose setup failed", len(all.Items))
	}
	if live := servertest.Decode[[]box](f.control.Get("/sandboxes")); len(live) != 1 {
		t.Errorf("the list has %v", live)
	}
	for _, query := range []string{"limit=101", "state=dead", "metadata=a", "metadata=a%3D%25", "nextToken=x", "order=up", "startedAfter=today"} {
		f.control.Get("/v2/sandboxes?" + query).Want(http.StatusBadRequest)
	}

	b.write("a.txt", "whole")
	b.envd.With("Content-Encoding", "gzip").Do(http.MethodPost, files("a.txt"), "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x00\x01\x09\x00\xf6\xffcut").Want(http.StatusBadRequest)
	b.envd.With("X-Metadata-Kind", "é").Do(http.MethodPost, files("a.txt"), "x").Want(http.StatusBadRequest, "printable ASCII")
	b.envd.With("X-Metadata-Kind", strings.Repeat("x", 4090)).Do(http.MethodPost, files("a.txt"), "x").Want(http.StatusBadRequest, "4096")
	b.envd.With("Content-Type", "multipart/form-data; boundary=b").Do(http.MethodPost, files("a.txt"), "--b--\r\n").Want(http.StatusBadRequest, "no field named file")
	b.envd.With("Range", "bytes=1-2").Get(files("a.txt")).Want(http.StatusPartialContent, "ho")
	b.wantOutput("mkfifo /tmp/pipe; cat a.txt", "whole")
	b.envd.Get(files("/tmp/pipe")).Want(http.StatusBadRequest, "not a regular file")
	b.envd.Do(http.MethodPost, files("/tmp/pipe"), "x").Want(http.StatusBadRequest)
	b.envd.With("Content-Type", "application/proto").Do(http.MethodPost, "/process.Process/List", "\x00").Want(http.StatusBadRequest, "invalid_argument")
}

func TestACreateWhoseCallerLeavesEndsByItself(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{Profiles: []fleet.Profile{{Name: "base", Provider: "main", Setup: "touch begun; sleep 600"}}})
	ctx, hangUp := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.E2BURL+"/sandboxes", strings.NewReader(chat))
	must(t, err)
	request.Header.Set("X-API-Key", f.key)
	go http.DefaultClient.Do(request) //nolint:errcheck // It is cancelled.
	testenv.Eventually(t, time.Minute, "the setup", func() bool {
		return f.Admin.Get(own("Chat:1")+"/stat?path=/workspace/begun").Status == http.StatusOK
	})
	hangUp()
	testenv.Eventually(t, time.Minute, "the session to end", func() bool {
		f.ahead.Store(int64(25 * time.Hour))
		_ = f.Core.ResumeUnfinished(t.Context()) // The create may still hold the timeout back.
		left := 0
		must(t, f.Provider.Features().Lister.List(t.Context(), "", func(sandbox.Remote) { left++ }))
		return f.session("Chat:1").IsEnded() && left == 0
	})
}
