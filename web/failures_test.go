package web_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest/guesttest"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

func (f *fixture) useImage(image string) {
	f.t.Helper()
	f.reconfigure(func(s *fleet.Settings) {
		s.Profiles = slices.Clone(s.Profiles)
		s.Profiles[0].Image = image
	})
}

func TestSupportLearnsThatANewImageBreaksAnImport(t *testing.T) {
	t.Parallel()
	const good, broken = "sandboard.invalid/python:3.12", "sandboard.invalid/python:3.13"
	engine := dockertest.Start(t)
	engine.Import(t, broken, dockertest.PythonLayer(t))
	engine.Import(t, good, dockertest.PythonLayerWith(t, fstest.MapFS{"packages/seaborn.py": {Mode: 0o644}}))
	provider, err := docker.New(docker.Options{Host: engine.Host, Image: good, Guest: guesttest.Binaries(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { provider.Close() })
	f := start(t, func(opts *servertest.Options) {
		opts.Providers = []sandbox.NamedProvider{{Name: "box", Provider: provider}}
		opts.Profiles = []fleet.Profile{{Name: fleet.BaseProfile, Provider: "box", Env: map[string]string{"PYTHONPATH": "/packages"}}}
		opts.Background = true
	})
	var keys []fleet.SessionKey
	for i := range 300 {
		tenant := []string{"acme", "globex", "initech"}[i%3]
		keys = append(keys, f.Session(tenant, fmt.Sprint("chat-", i), fmt.Sprintf("user%d@%s.example", i, tenant), fmt.Sprint("Chart ", i)))
	}
	plot := func(keys []fleet.SessionKey) (failed int) {
		for _, key := range keys {
			result, _, err := f.Core.Commands.Exec(t.Context(), key, sandbox.Command{Line: "python3 -c 'import seaborn'"}, servertest.Tester)
			f.must(err)
			failed += result.ExitCode
		}
		return failed
	}
	plot(keys[:1])
	f.useImage(broken)
	if failed := plot(keys[:5]); failed != 4 {
		t.Fatalf("%d users failed", failed)
	}

	support := browsertest.New(t)
	support.Open(f.Invite("sam", auth.Support))
	support.ClickText("Accept and sign in")
	support.WaitText("#concerns > :first-child", "No module named 'seaborn'")
	support.WaitText("#concerns", "4 users of 3 tenants")
	support.WaitText("#concerns", "all on "+broken)
	expect(t, support, `[...document.querySelectorAll(".sections a")].map(a => a.innerText).join()`, "Overview,Sessions,Failures")
	look := func(b *browsertest.Browser, name string) {
		b.CheckAccessible()
		b.Screenshots(name)
	}
	look(support, "desk")

	support.Type(`.top [name="q"]`, "user2@initech.example\r")
	support.WaitText("#sessions", "Last turn failed")
	support.ClickText("Chart 2")
	support.ClickText("3 other users hit this today")
	support.WaitText("#failure-summary", "4 users of 3 tenants, since ")
	support.WaitText("#failed-steps", "user4@globex.example")
	look(support, "failure")
	group := support.URL()
	f.visit(support, "/sessions?q=seaborn")
	support.WaitText("#found-commands", "user0@acme.example")
	look(support, "search-hits")
	f.visit(support, "/failures")
	support.WaitText("#results", "Spreading")
	look(support, "failures")

	f.useImage(good)
	admin := f.browse(group[len(f.PublicURL()):])
	admin.Click("#facts a")
	admin.ClickText("Renew…")
	admin.Type(`#apply [name="reason"]`, "seaborn is missing")
	admin.Click("#apply button")
	admin.WaitText("#facts", "4 of 4 done")
	f.ahead.Add(int64(fleet.QuietAfter + time.Minute))
	if failed := plot(keys[:5]); failed != 0 {
		t.Errorf("%d users still fail", failed)
	}
	support.WaitText("#results", "Quiet")
	f.visit(support, "/")
	support.WaitGone("#attention")

	support.Open(group)
	support.ClickText("Mute…")
	support.Type(`dialog[open] [name="reason"]`, "Mended")
	support.Click("dialog[open] button.primary")
	support.WaitText("#failure", "Muted since")
	f.visit(support, "/failures")
	support.WaitText("#results", "No failures in the last 24 hours")
	look(support, "failures-empty")
}
