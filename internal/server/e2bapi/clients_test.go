package e2bapi_test

import (
	"cmp"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/e2b"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func onLocal(t testing.TB) sandbox.Provider {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	return localtest.New(t, local.Options{})
}

const (
	gnuImage    = "sandboard.invalid/gnu"
	pythonImage = "sandboard.invalid/python"
)

func onDocker(t testing.TB, opts docker.Options) sandbox.Provider {
	return onEngine(t, dockertest.Start(t), opts)
}

func onEngine(t testing.TB, engine *dockertest.Engine, opts docker.Options) sandbox.Provider {
	if opts.Image == gnuImage {
		engine.Import(t, gnuImage, dockertest.GNULayer(t))
	}
	if opts.Image == pythonImage {
		engine.Import(t, pythonImage, dockertest.PythonLayer(t))
	}
	opts.Host, opts.Image, opts.Guest = engine.Host, cmp.Or(opts.Image, dockertest.Image), guesttest.Binaries(t)
	provider, err := docker.New(opts)
	must(t, err)
	t.Cleanup(func() { provider.Close() })
	return provider
}

func named(provider sandbox.Provider) []sandbox.NamedProvider {
	return []sandbox.NamedProvider{{Name: "main", Provider: provider}}
}

func (f *fixture) runNode(t *testing.T, script string, args ...string) {
	t.Helper()
	if output, err := testenv.Node(t, testenv.E2BEnv(f.E2BURL, f.key), script, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestTheOfficialClients(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "busybox", "apt-get install busybox-static")
	for name, open := range map[string]func(testing.TB) sandbox.Provider{
		"local":  onLocal,
		"docker": func(t testing.TB) sandbox.Provider { return onDocker(t, docker.Options{User: "agent"}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, servertest.Options{Providers: named(open(t)), Background: true, Profiles: []fleet.Profile{
				{Name: "ready", Provider: "main", Env: map[string]string{"FLAVOUR": "plain"}, Setup: "echo once >> /tmp/set-up"},
			}})
			for _, client := range []string{"e2b", "e2b-2.52", "e2b-newest"} {
				t.Run(client, func(t *testing.T) { f.runNode(t, "served.js", client) })
			}
			t.Run("mastra", func(t *testing.T) { f.runNode(t, "mastra.js", "base") })
			t.Run("openai", func(t *testing.T) { f.runNode(t, "openai.js") })
		})
	}
}

// The provider expects what E2B's templates have: GNU tar, and a root who may read any file.
func TestOurOwnProviderConformsOnIt(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Options{Providers: named(onDocker(t, docker.Options{Image: gnuImage, CapAdd: []string{"DAC_OVERRIDE"}})), Background: true})
	open := func() sandbox.Provider {
		provider, err := e2b.New(e2b.Options{Template: "base", APIKey: f.key, APIURL: f.E2BURL, GatewayURL: f.E2BURL, Domain: "localhost", Guest: guesttest.Binaries(t)})
		must(t, err)
		return provider
	}
	providertest.Run(t, providertest.Suite{Provider: open(), Reconnect: open})
}

func TestHomeIsSavedOnAnE2BProviderToo(t *testing.T) {
	t.Parallel()
	opts := e2btest.Start(t, e2btest.Options{}).ProviderOptions()
	opts.Guest = guesttest.Binaries(t)
	provider, err := e2b.New(opts)
	must(t, err)
	f := start(t, servertest.Options{Providers: named(provider)})
	s := f.create(`{}`)
	s.wantOutput("echo kept > /home/user/a.txt; cat /workspace/a.txt", "kept\n")
	s.write("b.txt", "written")
	s.wantOutput("cat ~/b.txt", "written")
}
