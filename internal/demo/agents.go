package demo

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The chats whose agents are at work while the demo runs.
var (
	hung    = chat{acme, "noah", "Upgrade the checkout service", coding, 12 * time.Minute, idles}
	starved = chat{acme, "elena", "Join all orders with all clicks", analysis, 9 * time.Minute, idles}
	webApp  = chat{acme, "omar", "Landing page for the spring sale", writing, 6 * time.Minute, idles}
)

// The scripts are finite, so that a demo that is killed leaves nothing for long.
const (
	buildScript = `# Sample data: a build that hangs, and leaks memory while it does.
ok() { printf '\033[32m✓\033[0m %s\n' "$1"; }
printf '\033[1mcheckout-service 4.2.0\033[0m\n'
ok 'Resolved 214 packages'; ok 'Compiled 38 modules'; ok 'Unit tests: 112 passed'; sleep 0.2
printf '\033[33mwarning:\033[0m the lock on the sample database is held by another build\n' >&2
for try in $(seq 4000); do
  printf '\033[2mWaiting for the lock (try %d)\033[0m\n' "$try" >&2
  [ "$try" -gt 30 ] || head -c 4000000 /dev/zero
  sleep 5
done | tail -n 1
`
	joinScript = `# Sample data: a job that needs more memory than its sandbox has.
echo 'Loading orders... 1,204,331 rows'
echo 'Loading clicks... 88,410,920 rows'
echo 'Joining them in memory'
head -c 400000000 /dev/zero | tail -n 1 >/dev/null
`
	serveScript = `# Sample data: a web server on the sandbox's loopback.
cd site && echo 'Serving on port 3000'
command -v python3 >/dev/null && exec timeout 6h python3 -u -m http.server --bind 127.0.0.1 3000
exec timeout 6h busybox httpd -f -p 127.0.0.1:3000
`
	landingPage = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Spring sale (sample)</title>
<link rel="icon" href="data:,">
<body style="font: 1.1rem/1.5 system-ui; max-width: 34rem; margin: 20vh auto; padding: 1rem; text-align: center">
<h1>The spring sale</h1>
<p>This sample page is served from inside a sandbox that has no network, through a link that expires.</p>
`
)

// startAgents does nothing where commands cannot run.
func (d *Demo) startAgents(ctx context.Context) (err error) {
	if !d.canRun(hung) {
		return nil
	}
	start := func(c chat, title string, command sandbox.Command, files ...samples.File) {
		command.Line = "sh " + files[0].Path
		failed := errors.Join(d.beginTurn(ctx, c, title), d.upload(ctx, c, files...))
		if failed == nil {
			_, _, failed = d.core.Commands.Start(ctx, c.key(), command, backend)
		}
		err = errors.Join(err, failed)
	}
	start(hung, "Build it", sandbox.Command{Timeout: sandbox.MaxCommandTimeout}, text("build.sh", "%s", buildScript))
	start(starved, "Now join the full tables", sandbox.Command{}, text("join.sh", "%s", joinScript))
	start(webApp, "Show me the page", sandbox.Command{Background: true}, text("serve.sh", "%s", serveScript), text("site/index.html", "%s", landingPage))
	return err
}

// deleteSandboxes ends their processes, which would outlive the demo.
func (d *Demo) deleteSandboxes(ctx context.Context) {
	d.providers[large].outage.begin(0)
	for _, named := range d.core.Config.InForce().Providers {
		// Any other is a real one that the presenter has added, and may hold what is not ours.
		if provider := named.Provider; provider.Capabilities().Type == "local" {
			if err := provider.Features().Lister.List(ctx, "", func(found sandbox.Remote) { _ = provider.Delete(ctx, found.ID) }); err != nil {
				d.log.Warn("the demo's sandboxes could not be listed", "error", err)
			}
		}
	}
}
