//go:build !linux

package testenv

import (
	"os"
	"testing"
)

// AsOrdinaryUser runs the body of a test as a user whom permissions bind.
func AsOrdinaryUser(t *testing.T, body func()) {
	t.Helper()
	if os.Geteuid() == 0 {
		Missing(t, "run this test as an ordinary user")
	}
	body()
}

// OnSmallDisk needs Linux.
func OnSmallDisk(t *testing.T, _ int, _ func(dir string)) {
	t.Helper()
	Missing(t, "this test mounts a small file system, which needs Linux")
}

// InOwnNetwork needs Linux.
func InOwnNetwork(t *testing.T, _ func()) {
	t.Helper()
	Missing(t, "this test needs Linux")
}
