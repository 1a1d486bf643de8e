package demo

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The chats that meet the bounds of a sandbox.
var (
	walledIn = chat{acme, "ines", "Map the depots", analysis, 28 * time.Minute, idles}
	miner    = chat{initech, "trial-4471", "Benchmark my hashing code", coding, 16 * time.Minute, idles}
)

const (
	// The host is refused before its name is looked up, so nothing leaves this machine.
	fetchScript = `# Sample data: a download from a host that the profile does not allow.
url=http://tiles.example.net/europe.zip
curl -fsO "$url" 2>/dev/null || busybox wget -q "$url" 2>/dev/null || { echo 'Could not find a version of the map data' >&2; exit 1; }
`
	minerScript = `# Sample data: it only sleeps, and the demo reports it as busy.
echo 'Connected to pool.example.net. New job, difficulty 120000'
for _ in $(seq 360); do sleep 60; done
`
)

func (d *Demo) strangerEvents() []pastEvent {
	events := []pastEvent{
		d.chatEvent(walledIn, walledIn.began-2*time.Minute, d.fetchRefused),
		d.chatEvent(miner, miner.began-2*time.Minute, d.startMiner),
	}
	measure := func(ctx context.Context) error {
		if !d.canRun(miner) {
			return nil
		}
		_, err := d.core.Monitor.Measure(ctx, miner.key())
		return err
	}
	for ago := fleet.MiningAfter + 3*time.Minute; ago >= 0; ago -= 20 * time.Second {
		events = append(events, pastEvent{ago, measure})
	}
	return events
}

func (d *Demo) fetchRefused(ctx context.Context, c chat) error {
	if _, _, err := d.core.Sessions.Put(ctx, c.key(), fleet.SessionDetails{Profile: "installs"}, backend); err != nil {
		return err
	}
	if err := d.beginTurn(ctx, c, "Put them on a real map"); err != nil {
		return err
	}
	if err := d.upload(ctx, c, text("fetch.sh", "%s", fetchScript)); err != nil {
		return err
	}
	return d.run(ctx, c, "sh fetch.sh")
}

func (d *Demo) startMiner(ctx context.Context, c chat) error {
	if !d.canRun(c) {
		return nil
	}
	if err := d.upload(ctx, c, text("xmr-bench.sh", "%s", minerScript)); err != nil {
		return err
	}
	run, _, err := d.core.Commands.Start(ctx, c.key(), sandbox.Command{Line: "sh xmr-bench.sh --threads 1", Background: true}, backend)
	began := d.now()
	d.providers[c.provider()].miner.Store(&mining{run.Sandbox.ID, func() time.Duration { return d.now().Sub(began) }})
	return err
}

// stagedMiner makes one sandbox look busy, since a real miner would take a core of the presenter's.
type stagedMiner = atomic.Pointer[mining]

type mining struct {
	in  sandbox.ID
	cpu func() time.Duration
}

type minerHosts struct {
	sandbox.Hosts
	miner *stagedMiner
}

func (h minerHosts) Host(id sandbox.ID) sandbox.Host {
	if staged := h.miner.Load(); staged != nil && staged.in == id {
		return minerHost{h.Hosts.Host(id), staged}
	}
	return h.Hosts.Host(id)
}

type minerHost struct {
	sandbox.Host
	*mining
}

func (h minerHost) Resources(ctx context.Context, start bool) (process.Resources, error) {
	used, err := h.Host.Resources(ctx, start)
	if len(used.Processes) > 0 {
		used.CPUTime += h.cpu()
		used.Processes[0].CPUTime += h.cpu()
	}
	return used, err
}
