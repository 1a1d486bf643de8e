// Package testenv finds the real programs that tests run against, and waits on them.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program. Without it the test is [Missing].
func Program(t testing.TB, name, install string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH: "+install)
	}
	return path
}

// Missing skips a test that cannot run on this machine. Under CI=true it
// fails instead, so that CI never passes by skipping.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}
