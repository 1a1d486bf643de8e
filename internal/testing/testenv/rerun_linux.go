package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

const (
	rerunVariable = "SANDBOARD_TEST_RERUN"
	self          = "/proc/self/exe"
)

// AsOrdinaryUser runs the body of a top-level test as a user whom permissions
// bind. Under root that takes a second process.
func AsOrdinaryUser(t *testing.T, body func()) {
	t.Helper()
	if os.Geteuid() != 0 {
		body()
		return
	}
	// The user may not enter the binary's own folder, and a sandbox's guest is found by its path.
	dir, err := os.MkdirTemp("/tmp", "sandboard-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "test")
	content, err := os.ReadFile(self)
	syscall.ForkLock.RLock() // A child that inherited the open file would make it too busy to run.
	err = cmp.Or(err, os.WriteFile(program, content, 0o755), os.Chmod(dir, 0o755))
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	const user = 65533
	rerun(t, program, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}})
}

// OnSmallDisk runs the body of a top-level test with a real file system of the
// given size, mounted in a second process that has mounts of its own.
func OnSmallDisk(t *testing.T, size int, body func(dir string)) {
	t.Helper()
	if os.Getenv(rerunVariable) != t.Name() {
		attr := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if os.Geteuid() != 0 {
			attr.Cloneflags = syscall.CLONE_NEWUSER
			attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
			attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
		}
		rerun(t, self, attr)
		return
	}
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", size)); err != nil {
		Missing(t, "this test needs to mount a tmpfs: "+err.Error())
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	body(dir)
}

// InOwnNetwork runs the body of a top-level test in a second process, whose network
// has no link to this machine's. It needs root.
func InOwnNetwork(t *testing.T, body func()) {
	t.Helper()
	if os.Getenv(rerunVariable) != t.Name() {
		rerun(t, self, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET})
		return
	}
	body()
}

func rerun(t *testing.T, program string, attr *syscall.SysProcAttr) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), rerunVariable+"="+t.Name(), "TMPDIR=/tmp")
	cmd.Dir, cmd.SysProcAttr = "/", attr
	out, err := cmd.CombinedOutput()
	switch {
	case cmd.Process == nil:
		Missing(t, "this test needs root or user namespaces: "+err.Error())
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("%v\n%s", err, out)
	}
}
