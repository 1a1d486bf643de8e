package e2e

import "testing"

// briskPolicy finds and reaps leaks within a test's patience.
const briskPolicy = "policy: {scan_every: 500ms, orphan_grace: 1s}\n"

func TestKilledUnderLoadAgainAndAgainLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	in := install(t, briskPolicy)
	server := in.start()
	load := startLoad(t, server)
	for round := range 12 {
		load.progress(10 + 3*round)
		load.kill(server)
		server = in.start()
		load.add(server)
	}
	load.progress(20)
	load.stop()
	load.verify(server.api)
}

func TestStoppedUnderLoadLeavesSandboxesAlone(t *testing.T) {
	t.Parallel()
	in := install(t, briskPolicy)
	server := in.start()
	load := startLoad(t, server)
	load.progress(40)
	server.stop()
	load.kill(server)
	load.stop()
	load.verify(in.start().api)
}
