package kubetest

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Forward returns an address on the test's loopback that leads to one in the cluster, such as a Pod's.
func (c *Cluster) Forward(t testing.TB, address string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return relay(t, listener, func() (net.Conn, error) {
		return testenv.InNetwork(c.pid, func() (net.Conn, error) { return net.Dial("tcp", address) })
	})
}

// Expose returns an address at which Pods reach a server of the test's.
func (c *Cluster) Expose(t testing.TB, network, address string) string {
	t.Helper()
	listener, err := testenv.InNetwork(c.pid, func() (net.Listener, error) { return net.Listen("tcp", nodeIP+":0") })
	must(t, err)
	return relay(t, listener, func() (net.Conn, error) { return net.Dial(network, address) })
}

// relay joins each connection to a new one from dial, until the test ends.
func relay(t testing.TB, listener net.Listener, dial func() (net.Conn, error)) string {
	life, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		end()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer near.Close()
				if far, err := dial(); err == nil {
					defer far.Close()
					join(life, near, far)
				}
			})
		}
	})
	return listener.Addr().String()
}

// join returns when either side has no more to say.
func join(ctx context.Context, near, far net.Conn) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		go func() {
			defer done()
			_, _ = io.Copy(to, from)
		}()
	}
	<-ctx.Done()
}
