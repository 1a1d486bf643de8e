package e2e

import (
	"os"
	"testing"
)

func TestADrainNeedsADestinationThatCanTakeOver(t *testing.T) {
	t.Parallel()
	const only = "providers:\n  - {name: local, type: local}\n"
	in := install(t, only+"  - {name: spare, type: local}\n  - {name: theirs, type: local, tenants: [globex]}\n")
	server := in.start()
	admin := signIn(t, server)
	drainInto := func(to string) {
		admin.visit("/providers")
		admin.ClickText("Drain…")
		admin.Choose(`dialog[open] [name="to"]`, to)
		admin.ClickText("Cordon and preview")
	}
	admin.ExpectError("409")
	drainInto("theirs")
	admin.WaitText("body", "is for only some of the tenants")
	admin.Screenshots("drain-refused")
	server.begin("acme/chat", "{}", "a.txt", "nothing was cordoned")

	drainInto("spare")
	admin.WaitText("main", "Only /workspace travels")
	server.kill()
	must(t, os.WriteFile(in.path("sandboard.yaml"), []byte(only), 0o600))
	admin.ExpectError("WebSocket")
	admin.follow(in.start())
	admin.WaitText("main", "Provider local is cordoned, and spare cannot take over")
	admin.Screenshots("cordon-dead-end")
}
