package dockertest

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// Listen opens a loopback port in the engine's private network, the only place
// that the engine can reach, such as for a registry.
func (e *Engine) Listen(t testing.TB) net.Listener {
	t.Helper()
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", e.daemon.Process.Pid))
	must(t, err)
	defer network.Close()
	var listener net.Listener
	done := make(chan error)
	go func() {
		// Never unlocked, so that the thread ends with this goroutine.
		runtime.LockOSThread()
		err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			listener, err = net.Listen("tcp", "127.0.0.1:0")
		}
		done <- err
	}()
	must(t, <-done)
	t.Cleanup(func() { listener.Close() })
	return listener
}
