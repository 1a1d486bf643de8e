package e2bapi_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

type pools struct {
	*reach
	profiles []fleet.Profile
}

func startPools(b *testing.B, provider sandbox.Provider, profiles ...fleet.Profile) pools {
	for i := range profiles {
		profiles[i].Provider = "main"
	}
	f := start(b, servertest.Options{Providers: named(provider), Profiles: profiles, Background: true})
	return pools{&reach{fixture: f, ours: f.Bearer(f.key)}, profiles}
}

// rest waits until the pools are full, so that no turn pays for the one before it.
func (p pools) rest() {
	testenv.Eventually(p.t, 10*time.Minute, "full pools", func() bool {
		waiting, err := p.Core.Pools.Waiting(p.t.Context())
		must(p.t, err)
		for _, profile := range p.profiles {
			if waiting[profile.Name] < profile.Warm {
				return false
			}
		}
		return true
	})
}

// first times new sandboxes, from their creates until the last has answered.
func (p pools) first(template string, atOnce int, use func(box)) work {
	return func() time.Duration {
		p.rest()
		boxes := make([]box, atOnce)
		took := timed(func() {
			var users sync.WaitGroup
			for i := range boxes {
				users.Go(func() {
					boxes[i] = p.create(fmt.Sprintf(`{"templateID": %q}`, template))
					use(boxes[i])
				})
			}
			users.Wait()
		})
		for _, s := range boxes {
			p.ours.Do(http.MethodDelete, own(string(p.session(s.ID).Key.ID))+"?purge=true", "").Want(http.StatusOK)
		}
		p.rest()
		return took
	}
}

func echo(s box) { s.run("echo first").Want(http.StatusOK, "exit status 0") }

func firstCell(s box) {
	s.interpreter().Do(http.MethodPost, "/execute", `{"code": "6 * 7"}`).Want(http.StatusOK, "42")
}

// BenchmarkPoolDocker times E2B's create until the first output.
func BenchmarkPoolDocker(b *testing.B) {
	engine := dockertest.Start(b)
	b.Run("One", func(b *testing.B) {
		p := startPools(b, onEngine(b, engine, docker.Options{}), fleet.Profile{Name: "warm", Warm: 2})
		bare := func() time.Duration { return engine.TimeBareRun(b) }
		p.compare(b, "FirstOutput", 21, 1, bare, map[string]work{"pool": p.first("warm", 1, echo)})
	})
	b.Run("Setup", func(b *testing.B) {
		p := startPools(b, onEngine(b, engine, docker.Options{Image: pythonImage}),
			fleet.Profile{Name: "plain", Warm: 1},
			fleet.Profile{Name: "slow", Warm: 1, Setup: "sleep 5"},
		)
		p.compare(b, "FirstCell", 9, 1, p.first("plain", 1, firstCell), map[string]work{"setup": p.first("slow", 1, firstCell)})
	})
	b.Run("Fifty", func(b *testing.B) {
		p := startPools(b, onEngine(b, engine, docker.Options{}), fleet.Profile{Name: "cold"}, fleet.Profile{Name: "warm", Warm: 50})
		p.compare(b, "LastOutput", 3, 1, p.first("cold", 50, echo), map[string]work{"pool": p.first("warm", 50, echo)})
	})
}

func BenchmarkPoolKubernetes(b *testing.B) {
	cluster := kubetest.Start(b)
	provider, err := kubernetes.New(kubernetes.Options{
		Kubeconfig: cluster.Namespace(b).Kubeconfig,
		Image:      kubetest.Image,
		Guest:      guesttest.Binaries(b),
	})
	must(b, err)
	b.Cleanup(func() { provider.Close() })
	p := startPools(b, provider, fleet.Profile{Name: "warm", Warm: 1})
	bare := func() time.Duration { return cluster.TimeBarePod(b) }
	p.compare(b, "FirstOutput", 9, 1, bare, map[string]work{"pool": p.first("warm", 1, echo)})
}

func BenchmarkPoolLocal(b *testing.B) {
	p := startPools(b, onLocal(b), fleet.Profile{Name: "cold"}, fleet.Profile{Name: "warm", Warm: 1})
	p.compare(b, "FirstOutput", 15, 1, p.first("cold", 1, echo), map[string]work{"pool": p.first("warm", 1, echo)})
}
