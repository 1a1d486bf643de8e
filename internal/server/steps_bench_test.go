package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// stepsRig is one server with two large sessions. One saves each step, and the other nothing.
type stepsRig struct{ on, off *benchSession }

func startStepsRig(b *testing.B, provider sandbox.Provider, w largeWorkspace) stepsRig {
	policy := fleet.DefaultPolicy()
	off := policy.Rules
	off.CheckpointAfter = 0
	policy.Tenants = map[fleet.Tenant]fleet.Rules{"off": off}
	providers := []sandbox.NamedProvider{{Name: "bench", Provider: provider}}
	app := servertest.Start(b, servertest.Options{Providers: providers, Policy: &policy, Background: true})
	open := func(tenant string) *benchSession {
		s := &benchSession{App: app, b: b, path: apiRoot + "/tenants/" + tenant + "/sessions/chat"}
		s.resolve()
		apiMust(b, s.Provider.Workspace(s.box).Import(b.Context(), w.tree))
		s.exec("sync")
		return s
	}
	rig := stepsRig{on: open("on"), off: open("off")}
	rig.on.checkpoint()
	return rig
}

// awaitSaved returns once the latest step's checkpoint is durable.
func (s *benchSession) awaitSaved() {
	for {
		steps := servertest.Decode[struct {
			Items []struct{ Files fleet.StepFiles }
		}](s.Admin.Get(s.path + "/steps?limit=1"))
		if steps.Items[0].Files == fleet.FilesSaved {
			return
		}
		time.Sleep(500 * time.Microsecond)
	}
}

func percentile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(share*float64(len(samples)))]
}

// BenchmarkSteps measures what saving each step costs, through the API, beside git and beside a tenant that saves nothing.
func BenchmarkSteps(b *testing.B) {
	testenv.Program(b, "git", "apt-get install git")
	testenv.Program(b, "bwrap", "apt-get install bubblewrap")
	w := newLargeWorkspace()
	copied := w.onDisk(b)
	runIn(b, copied, firstCommit)
	for name, open := range benchProviders {
		b.Run(name, func(b *testing.B) {
			rig := startStepsRig(b, open(b), w)
			measure := func(name string, work func(*testing.B)) {
				b.Run(name, func(b *testing.B) {
					rig.on.b, rig.off.b = b, b
					for b.Loop() {
						work(b)
					}
					b.ReportMetric(0, "ns/op")
				})
			}
			measure("durable", func(b *testing.B) { rig.measureDurable(b, w, copied) })
			measure("command", func(b *testing.B) { rig.measureCommands(b, w) })
			measure("history", func(b *testing.B) { rig.measureHistory(b, w) })
			measure("install", func(b *testing.B) { rig.measureInstall(b, w) })
		})
	}
}

// measureDurable counts from the end of the command that changed the file, as it does for git.
func (rig stepsRig) measureDurable(b *testing.B, w largeWorkspace, copied string) {
	const rounds = 21
	var ours, gits []float64
	for i := range rounds {
		edit := fmt.Sprintf("echo %d >> %s", i, w.name(i*w.files/rounds))
		runIn(b, copied, edit)
		gits = append(gits, secondsFor(func() { runIn(b, copied, "git add -A && git commit -qm next") }))
		rig.on.exec(edit)
		ours = append(ours, secondsFor(rig.on.awaitSaved))
	}
	b.ReportMetric(1000*percentile(ours, 0.5), "durable-ms")
	b.ReportMetric(percentile(gits, 0.5)/percentile(ours, 0.5), "times-faster-than-git")
}

// measureCommands lets the two sessions take turns of 50 commands with no pause.
func (rig stepsRig) measureCommands(b *testing.B, w largeWorkspace) {
	const turns, steps = 20, 50
	took := map[*benchSession][]float64{}
	for turn := range turns {
		for _, s := range []*benchSession{rig.off, rig.on} {
			for step := range steps {
				edit := "echo more >> " + w.name((turn*steps+step)*37%w.files)
				took[s] = append(took[s], secondsFor(func() { s.exec(edit) }))
			}
		}
		rig.on.awaitSaved()
	}
	on, off := took[rig.on], took[rig.off]
	b.ReportMetric(1000*percentile(off, 0.5), "off-ms")
	b.ReportMetric(percentile(on, 0.5)/percentile(off, 0.5), "on/off")
	b.ReportMetric(percentile(on, 0.99)/percentile(off, 0.99), "p99-on/off")
}

// measureInstall unpacks 20,000 files of 1 KiB, in folders of 20.
func (rig stepsRig) measureInstall(b *testing.B, w largeWorkspace) {
	const rounds = 5
	pack := fmt.Sprintf(`mkdir /tmp/packages; cd /tmp/packages; for p in $(seq %d); do
		mkdir $p; head -c 20480 /dev/urandom | split -b 1024 - $p/f; done; tar cf ../packages.tar .`, w.files/50)
	took := map[*benchSession][]float64{}
	for round := range rounds {
		for _, s := range []*benchSession{rig.off, rig.on} {
			if round == 0 {
				s.exec(pack)
			}
			s.exec("sync")
			install := fmt.Sprintf("mkdir modules%d && tar xf /tmp/packages.tar -C modules%[1]d", round)
			took[s] = append(took[s], secondsFor(func() { s.exec(install) }))
			if s == rig.on {
				s.awaitSaved()
			}
		}
	}
	b.ReportMetric(percentile(took[rig.off], 0.5), "off-s")
	b.ReportMetric(percentile(took[rig.on], 0.5)/percentile(took[rig.off], 0.5), "on/off")
}

// measureHistory uses a session of its own, so that its 100th checkpoint is that.
func (rig stepsRig) measureHistory(b *testing.B, w largeWorkspace) {
	s := &benchSession{App: rig.on.App, b: b, path: apiRoot + "/tenants/on/sessions/long"}
	s.resolve()
	apiMust(b, s.Provider.Workspace(s.box).Import(b.Context(), w.tree))
	made := 0
	edit := func() {
		if made%50 == 0 {
			s.Admin.Do(http.MethodPut, fmt.Sprint(s.path, "/turns/", made), "").Want(http.StatusCreated)
		}
		made++
		s.exec(fmt.Sprintf("echo %d > notes; echo more >> %s", made, w.name(made*37%w.files)))
	}
	costsAt := func(count int) (costs [3]float64) {
		for made < count {
			edit()
		}
		s.awaitSaved()
		costs[0] = median(41, func() float64 {
			edit()
			return secondsFor(s.awaitSaved)
		})
		const page = "/sessions/on/long"
		for i, path := range []string{page, page + "/versions?path=/workspace/notes"} {
			costs[i+1] = median(21, func() float64 { return secondsFor(func() { s.Admin.Get(path).Want(http.StatusOK) }) })
		}
		return costs
	}
	early, late := costsAt(100), costsAt(w.files/5)
	for i, name := range []string{"checkpoint", "page", "versions"} {
		b.ReportMetric(1000*early[i], name+"-ms")
		b.ReportMetric(late[i]/early[i], name+"-late/early")
	}
}
