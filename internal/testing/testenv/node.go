package testenv

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Node prepares a script of tools/e2b-client, or one that is given by its absolute path. It
// inherits nothing but PATH, so that no real key, proxy or address can reach a client.
func Node(t testing.TB, env []string, script string, args ...string) *exec.Cmd {
	t.Helper()
	const install = "install Node.js 22.19 or later"
	node := Program(t, "node", install)
	if exec.CommandContext(t.Context(), node, "-e", `process.exit(process.versions.node.localeCompare("22.19", "en", {numeric: true}) < 0 ? 1 : 0)`).Run() != nil {
		Missing(t, "node is too old: "+install)
	}
	if !filepath.IsAbs(script) {
		script = filepath.Join(E2BClients(t), script)
	}
	// Go's test cache notices only the files that the test itself looks at.
	if _, err := os.Stat(script); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, node, append([]string{script}, args...)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	return cmd
}

// E2BClients returns the folder in which the official clients are installed.
func E2BClients(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		clients := filepath.Join(dir, "tools", "e2b-client")
		if _, err := os.Stat(filepath.Join(clients, "node_modules", "e2b-newest")); err == nil {
			return clients
		}
	}
	Missing(t, "the official E2B clients are not installed: run `task tools`")
	return ""
}

// E2BEnv points every address of an official client at one server.
func E2BEnv(url, key string) []string {
	return []string{"E2B_API_KEY=" + key, "E2B_DOMAIN=localhost", "E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_VOLUME_API_URL=" + url}
}
