package e2bapi_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/sampleweb"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// withApt stands in for an image of Debian, whose mirrors a test cannot reach. Like apt-get, it needs root.
func withApt(t *testing.T) []byte {
	return dockertest.LayerWith(t, fstest.MapFS{"bin/apt-get": {Mode: 0o755, Data: []byte("#!/bin/sh\necho \"$@\" >> /etc/apt.log\n")}})
}

func (f *fixture) beginBuild(name, request string) (status string) {
	f.t.Helper()
	reply := f.control.Do(http.MethodPost, "/v3/templates", `{"name": "`+name+`"}`).Want(http.StatusAccepted)
	path := "/templates/" + name + "/builds/" + servertest.Decode[struct{ BuildID string }](reply).BuildID
	f.control.Do(http.MethodPost, "/v2"+path, request).Want(http.StatusAccepted)
	return path + "/status"
}

func (f *fixture) awaitBuild(status, text string) *servertest.Reply {
	f.t.Helper()
	testenv.Eventually(f.t, 2*time.Minute, "the build to say "+text, func() bool { return strings.Contains(f.control.Get(status).Body, text) })
	return f.control.Get(status)
}

func TestTemplatesAreBuiltOnDocker(t *testing.T) {
	t.Parallel()
	const image, permitted = "sandboard.invalid/apt", "sandboard.invalid/busybox:*"
	engine, web := dockertest.Start(t), sampleweb.Start(t)
	engine.Import(t, image, withApt(t))
	policy := fleet.DefaultPolicy()
	policy.TemplateImages = []string{permitted}
	f := start(t, servertest.Options{
		Providers:  named(onEngine(t, engine, docker.Options{Image: image, User: "agent"})),
		Profiles:   reaching(t, web),
		Policy:     &policy,
		Background: true,
	})

	t.Run("with the SDK", func(t *testing.T) {
		_, othersKey := f.E2BKey("globex")
		f.runNode(t, "templates.js", "e2b-newest", t.TempDir(), dockertest.Image, web.Plain.String(), othersKey)
		f.As("viewer", "acme").Get("/api/v1/profiles").Want(http.StatusOK, `"acme/app:stable"`)
		f.As("viewer", "globex").Get("/api/v1/profiles").Want(http.StatusOK).Without("acme")
	})

	t.Run("by Mastra's adapter on its defaults", func(t *testing.T) { f.runNode(t, "mastra.js") })

	t.Run("until the tenant is suspended", func(*testing.T) {
		status := f.beginBuild("miner", `{"steps": [{"type": "RUN", "args": ["echo min$0; sleep 600"]}]}`)
		f.awaitBuild(status, "min/bin")
		f.Admin.With("Content-Type", "application/json").
			Do(http.MethodPost, "/api/v1/suspensions", `{"tenant": "acme", "reason": "mining"}`).Want(http.StatusCreated)
		f.awaitBuild(status, `"status":"error"`).Want(http.StatusOK, "suspended")
		testenv.Eventually(t, time.Minute, "the builds' containers to go", func() bool {
			return !strings.Contains(strings.Join(engine.Contents(t), " "), "-waiting")
		})
	})

	t.Run("and collected once nothing needs them", func(t *testing.T) {
		names := func() (n int) {
			images, err := engine.Client.ImageList(t.Context(), client.ImageListOptions{Filters: client.Filters{}.Add("reference", "built.sandboard.invalid/*")})
			must(t, err)
			for _, image := range images.Items {
				n += len(image.RepoTags)
			}
			return n
		}
		before := names()
		must(t, f.Core.Builds.Collect(t.Context()))
		if names() != before {
			t.Fatal("young images were collected")
		}
		f.ahead.Add(int64(8 * 24 * time.Hour))
		must(t, f.Core.Builds.Collect(t.Context()))
		// They are app's two tags, and Mastra's template.
		if left := names(); left != 3 {
			t.Errorf("%d of %d images are left, want 3", left, before)
		}
	})
}

func TestOtherProvidersRefuseABuildByName(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{})
	f.control.Do(http.MethodPost, "/v3/templates", `{"name": "app"}`).Want(http.StatusNotImplemented, `provider \"main\" does not support template builds`)
	f.Anonymous().At(f.E2BURL).Do(http.MethodPut, "/templates/uploads?tenant=acme&ticket=guessed", "files").Want(http.StatusForbidden)
}
