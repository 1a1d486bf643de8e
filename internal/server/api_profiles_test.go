package server_test

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const profiled = apiRoot + apiChat

func execIn(app *servertest.App, session, line string) *servertest.Reply {
	return app.Admin.Do(http.MethodPost, session+"/exec", `{"command": "`+line+`"}`)
}

func TestAProfileShapesAndSetsUpEachNewSandbox(t *testing.T) {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	const image = "sandboard.invalid/gnu"
	engine := dockertest.Start(t)
	engine.Import(t, image, dockertest.GNULayer(t))
	box, err := docker.New(docker.Options{Host: engine.Host, Image: dockertest.Image, Guest: guesttest.Binaries(t)})
	apiMust(t, err)
	t.Cleanup(func() { box.Close() })
	policy := fleet.DefaultPolicy()
	policy.Profile = "small"
	app := servertest.Start(t, servertest.Options{
		Policy: &policy, Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{})}, {Name: "box", Provider: box}},
		Profiles: []fleet.Profile{
			{Name: "small", Provider: "local", Shape: sandbox.Shape{Memory: 200 << 20}},
			{Name: "gnu", Provider: "box", Shape: sandbox.Shape{Image: image, Memory: 300 << 20}, Env: map[string]string{"A": "1", "B": "1"}, Setup: "echo installing; echo $A$B >> /tmp/runs"},
		},
	})
	app.Admin.Do(http.MethodPut, profiled+"-default", "").Want(http.StatusCreated, `"profile":"small"`)
	execIn(app, profiled+"-default", "true").Want(http.StatusOK)
	app.Admin.Get(profiled+"-default/resources").Want(http.StatusOK, `"memory_limit":209715200`)
	app.Admin.Do(http.MethodPut, profiled+"-default", `{"profile": "gnu"}`).Want(http.StatusBadRequest, "has a sandbox")
	app.Admin.Do(http.MethodPut, profiled, `{"profile": "absent"}`).Want(http.StatusBadRequest, "not configured")
	app.Admin.Do(http.MethodPut, profiled, `{"profile": "gnu", "provider": "local"}`).Want(http.StatusBadRequest, "is for provider")

	app.Admin.Do(http.MethodPut, profiled, `{"profile": "gnu", "env": {"B": "2"}}`).Want(http.StatusCreated, `"provider":"box"`)
	const check = "cat /tmp/runs; readlink /bin/sh"
	for range 2 {
		execIn(app, profiled, check).Want(http.StatusOK, `"stdout":"12\ndash\n"`)
	}
	app.Admin.Get(profiled+"/resources").Want(http.StatusOK, `"memory_limit":314572800`)
	saved := servertest.Decode[struct{ ID string }](app.Admin.Do(http.MethodPost, profiled+"/checkpoints", ""))
	app.Admin.Do(http.MethodPost, profiled+"/restore", `{"archive_id": "`+saved.ID+`"}`).Want(http.StatusOK)
	setup := servertest.Decode[struct{ Items []struct{ ID string } }](app.Admin.Get(profiled + "/commands")).Items[0]
	app.Admin.Get(profiled+"/commands/"+setup.ID+"/output").Want(http.StatusOK, "installing")
	execIn(app, profiled, check).Want(http.StatusOK, `"stdout":"12\ndash\n"`)
}

func TestASetupThatFailsIsToldAndRunAgainAndOneThatIsCutOffIsAwaited(t *testing.T) {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	opts := servertest.Options{
		Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{})}},
		Profiles: []fleet.Profile{{Name: "base", Provider: "local", SetupTimeout: time.Minute,
			Setup: `echo run >> runs; [ -e again ] || { touch again; exit 3; }; touch waiting; until [ -e go ]; do sleep 0.05; done`}},
	}
	app := servertest.Start(t, opts)
	key := app.Session("acme", "chat-1", "", "")
	execIn(app, profiled, "touch ran").Want(http.StatusFailedDependency, "setup_failed", "exit code 3")
	app.Admin.Get("/sessions/acme/chat-1").Want(http.StatusOK, "The setup of sandbox", "failed")

	go app.Core.Sessions.Resolve(t.Context(), key, servertest.Tester) //nolint:errcheck // Its server stops.
	testenv.Eventually(t, apiPatience, "the second run", func() bool { return app.Admin.Get(profiled+"/stat?path=/workspace/waiting").Status == http.StatusOK })
	session, err := app.Core.Sessions.Get(t.Context(), key)
	apiMust(t, err)
	app.Core.Close()
	_, err = app.Provider.Workspace(session.Sandbox).Write(t.Context(), "/workspace/go", strings.NewReader(""))
	apiMust(t, err)
	opts.DB = app.DB
	execIn(servertest.Start(t, opts), profiled, "cat runs; ls ran").Want(http.StatusOK, `"stdout":"run\nrun\n"`)
}

func TestASessionsEnvReachesItsCommandsAndNobodyElse(t *testing.T) {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	const value = "sample-secret-value"
	dir := t.TempDir()
	store, err := archive.New(archive.Options{Dir: filepath.Join(dir, "archives")})
	apiMust(t, err)
	opts := servertest.Options{DB: dbtest.Open(t, db.Options{Database: filepath.Join(dir, "sandboard.db"), Deployment: "test"}), Archiver: store, Providers: []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{})}}}
	app := servertest.Start(t, opts)
	for _, status := range []int{http.StatusCreated, http.StatusOK} {
		app.Admin.Do(http.MethodPut, profiled, `{"env": {"KEY": "`+value+`", "OTHER": "x"}}`).Want(status).Without(value)
	}
	app.Admin.Do(http.MethodPut, profiled, `{"env": {"": "x"}}`).Want(http.StatusBadRequest)
	app.Admin.Do(http.MethodPost, profiled+"/exec", `{"command": "echo $KEY $OTHER", "env": {"OTHER": "y"}}`).Want(http.StatusOK, value+" y")
	run := servertest.Decode[struct{ Items []struct{ ID string } }](app.Admin.Get(profiled + "/commands")).Items[0]
	app.Admin.Do(http.MethodPost, profiled+"/fork", `{"id": "fork"}`).Want(http.StatusCreated)
	execIn(app, apiRoot+"/tenants/acme/sessions/fork", "echo $KEY").Want(http.StatusOK, value)
	person := app.Person("sam", "admin")
	for _, path := range []string{profiled, apiRoot + "/audit", "/sessions/acme/chat-1", "/sessions/acme/chat-1/commands/" + run.ID} {
		person.Get(path).Want(http.StatusOK).Without(value)
	}
	person.Get(apiRoot+"/events").Want(http.StatusOK).Without(value, "session.updated")
	apiMust(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if stored, _ := os.ReadFile(path); strings.Contains(string(stored), value) {
			t.Errorf("%s holds the value", path)
		}
		return err
	}))

	withoutKey := servertest.Start(t, opts)
	execIn(withoutKey, profiled, "true").Want(http.StatusConflict, "a key that this server does not have", "SANDBOARD_SECRET_KEY")
	withoutKey.Admin.Do(http.MethodPut, profiled, `{"env": {}}`).Want(http.StatusOK)
	execIn(withoutKey, profiled, "echo -$KEY-").Want(http.StatusOK, `"--\n"`)
}
