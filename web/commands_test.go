package web_test

import (
	"testing"

	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/web/templates"
)

func TestCommandPagesFromEmptyThroughNearALimitToLost(t *testing.T) {
	f := start(t, func(opts *servertest.Options) {
		opts.Providers[0].Provider = localtest.New(t, local.Options{Memory: 256 << 20})
	})
	f.needCommands()
	key := f.working("acme", "mine")
	page := templates.SessionPath(key)
	b := f.browse(page + "?kind=trouble")
	shows := func(name, selector, text string) {
		t.Helper()
		b.WaitText(selector, text)
		b.CheckAccessible()
		b.Screenshots(name)
	}
	shows("story-empty", "#history", "Nothing to tell")

	line := "{ head -c 245000000 /dev/zero; sleep 300; } | tail -n 1"
	run, _, err := f.Core.Commands.Start(t.Context(), key, sandbox.Command{Line: line, Background: true}, servertest.Tester)
	f.must(err)
	f.visit(b, templates.CommandPath(key, run.ID))
	b.WaitText("#command-output", "No output to show")
	shows("command-near-limit", "#meter-memory", "Near its limit")
	f.visit(b, "/sessions")
	b.WaitText(row(key), "Near a limit")
	f.visit(b, "/")
	shows("overview-near-limit", "main", "acme/mine is near its memory limit")

	f.must(errorOf(f.Core.Sessions.Pause(t.Context(), key, byTester)))
	f.visit(b, page+"/terminal")
	shows("terminal-paused", "#results", "The sandbox is paused")
	f.visit(b, templates.CommandPath(key, run.ID))
	b.WaitText("#command", "frozen while the sandbox is paused")

	f.must(errorOf(f.Core.Sessions.Resume(t.Context(), key, byTester)))
	f.must(f.Provider.Delete(t.Context(), f.session(key).Sandbox))
	shows("command-lost", "#command", "It has no result")
	f.visit(b, page+"/commands")
	shows("story-lost", "#story", "It has no result")
	b.WaitText("#story", "Lost")
}
