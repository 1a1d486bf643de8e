package e2btest_test

import (
	"testing"

	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// TestOfficialClient keeps the server honest: a provider that passes against it
// has not merely been tested against its author's own reading of the protocol.
func TestOfficialClient(t *testing.T) {
	server := e2btest.Start(t, e2btest.Options{})
	cmd := testenv.Node(t, []string{
		"E2B_API_KEY=" + e2btest.APIKey, "E2B_DOMAIN=" + e2btest.Domain,
		"E2B_API_URL=" + server.APIURL, "E2B_VOLUME_API_URL=" + server.APIURL, "E2B_SANDBOX_URL=" + server.GatewayURL,
	}, "drive.js")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	calls := server.TakeCalls()
	for _, route := range []e2btest.Route{
		e2btest.Create, e2btest.Get, e2btest.List, e2btest.Connect, e2btest.Pause, e2btest.SetTimeout, e2btest.Delete,
		e2btest.Download, e2btest.Upload, e2btest.Stat, e2btest.Process, e2btest.SendInput,
	} {
		if calls[route] == 0 {
			t.Errorf("the client never called %s, which the provider relies on", route)
		}
	}
}
