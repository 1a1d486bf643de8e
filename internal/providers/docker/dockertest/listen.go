package dockertest

import (
	"net"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Listen opens a loopback port in the engine's private network, the only place
// that the engine can reach, such as for a registry.
func (e *Engine) Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := testenv.InNetwork(e.daemon.Process.Pid, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}
