package e2bapi_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a server, and a client of its control plane in the tenant acme.
type fixture struct {
	*servertest.App
	t       testing.TB
	control *servertest.Client
	keyID   auth.ID
	key     string
	ahead   atomic.Int64
}

func start(t testing.TB, opts servertest.Options) *fixture {
	f := &fixture{t: t}
	if opts.Providers == nil {
		opts.Providers = named(onLocal(t))
	}
	opts.Now = func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
	f.App = servertest.Start(t, opts)
	f.keyID, f.key = f.E2BKey("acme")
	f.control = f.withKey(f.key)
	return f
}

func (f *fixture) withKey(key string) *servertest.Client {
	return f.Anonymous().At(f.E2BURL).With("X-API-Key", key)
}

// pass lets time go by, and does what the server's timers would.
func (f *fixture) pass(d time.Duration) {
	f.t.Helper()
	f.ahead.Add(int64(d))
	must(f.t, f.Core.ResumeUnfinished(f.t.Context()))
	f.Admin.Do(http.MethodPost, "/api/v1/scans", "").Want(http.StatusOK)
	must(f.t, f.Core.Policy.Enforce(f.t.Context()))
	must(f.t, f.Core.ResumeUnfinished(f.t.Context()))
}

func (f *fixture) reclaim(b box) {
	f.t.Helper()
	plan := servertest.Decode[struct{ ID string }](f.Admin.Do(http.MethodPost, "/api/v1/plans", `{"action": "reclaim"}`))
	f.Admin.Do(http.MethodPost, "/api/v1/plans/"+plan.ID+"/apply", `{"reason": "test"}`).Want(http.StatusAccepted)
	testenv.Eventually(f.t, time.Minute, "the reclaim", func() bool { return !f.session(b.ID).IsBound() })
}

func (f *fixture) session(id string) fleet.Session {
	f.t.Helper()
	session, err := f.Core.Sessions.Get(f.t.Context(), fleet.SessionKey{Tenant: "acme", ID: fleet.SessionID(fleet.E2BID(id).Stored())})
	must(f.t, err)
	return session
}

func own(session string) string { return "/api/v1/tenants/acme/sessions/" + session }

// box is a sandbox, and a client of its envd.
type box struct {
	ID    string `json:"sandboxID"`
	Token string `json:"envdAccessToken"`
	t     testing.TB
	envd  *servertest.Client
}

func (f *fixture) create(body string) box {
	f.t.Helper()
	return f.boxOf(f.control.Do(http.MethodPost, "/v2/sandboxes", body).Want(http.StatusCreated))
}

func (f *fixture) boxOf(reply *servertest.Reply) box {
	b := servertest.Decode[box](reply)
	b.t, b.envd = f.t, f.Anonymous().At(f.E2BURL).With("E2b-Sandbox-Id", b.ID).With("X-Access-Token", b.Token)
	return b
}

func (b box) path() string { return "/sandboxes/" + b.ID }

func files(path string) string { return "/files?path=" + url.QueryEscape(path) }

func (b box) write(path, content string) {
	b.t.Helper()
	b.envd.With("Content-Type", "application/octet-stream").Do(http.MethodPost, files(path), content).Want(http.StatusOK)
}

func (b box) rpc(procedure, body string) *servertest.Reply {
	b.t.Helper()
	return b.envd.With("Content-Type", "application/json").Do(http.MethodPost, procedure, body)
}

func framed(message string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

func startBody(shell, line string) string {
	return framed(fmt.Sprintf(`{"process": {"cmd": %q, "args": ["-c", %q]}, "stdin": false}`, shell, line))
}

func (b box) streams() *servertest.Client {
	return b.envd.With("Content-Type", "application/connect+json")
}

func (b box) run(line string) *servertest.Reply {
	b.t.Helper()
	return b.streams().Do(http.MethodPost, "/process.Process/Start", startBody("/bin/sh", line))
}

// begin returns once the command has started.
func (b box) begin(line string) io.ReadCloser {
	b.t.Helper()
	return b.open("/process.Process/Start", startBody("/bin/sh", line))
}

// open returns once the stream has its first message.
func (b box) open(procedure, body string) io.ReadCloser {
	b.t.Helper()
	response, err := b.streams().Stream(http.MethodPost, procedure, strings.NewReader(body))
	must(b.t, err)
	b.t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

func (b box) wantOutput(line, want string) {
	b.t.Helper()
	got := ""
	for rest := []byte(b.run(line).Want(http.StatusOK, `"exit status 0"`).Body); len(rest) > 0; {
		var message struct {
			Event struct{ Data struct{ Stdout []byte } }
		}
		end := 5 + binary.BigEndian.Uint32(rest[1:])
		must(b.t, json.Unmarshal(rest[5:end], &message))
		got, rest = got+string(message.Event.Data.Stdout), rest[end:]
	}
	if got != want {
		b.t.Errorf("%s printed %q, want %q", line, got, want)
	}
}
