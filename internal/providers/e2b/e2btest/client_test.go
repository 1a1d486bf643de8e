package e2btest_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/testenv"
)

const clientDir = "../../../../tools/e2b-client"

// TestOfficialClient keeps the server honest: a provider that passes against it
// has not merely been tested against its author's own reading of the protocol.
func TestOfficialClient(t *testing.T) {
	node := testenv.Program(t, "node", "install Node.js 20.18 or later")
	if _, err := os.Stat(filepath.Join(clientDir, "node_modules", "e2b")); err != nil {
		testenv.Missing(t, "the official E2B client is not installed: run `npm ci --ignore-scripts` in tools/e2b-client")
	}
	// Go's test cache notices only the files that the test itself looks at.
	if _, err := os.Stat(filepath.Join(clientDir, "drive.js")); err != nil {
		t.Fatal(err)
	}
	server := e2btest.Start(t, e2btest.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, "drive.js")
	cmd.Dir = clientDir
	// Nothing is inherited, so no real key, proxy or address can reach the client.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "E2B_API_KEY=" + e2btest.APIKey, "E2B_DOMAIN=" + e2btest.Domain,
		"E2B_API_URL=" + server.APIURL, "E2B_VOLUME_API_URL=" + server.APIURL, "E2B_SANDBOX_URL=" + server.GatewayURL,
	}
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
