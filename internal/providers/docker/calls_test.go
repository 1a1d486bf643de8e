package docker_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
)

// counted returns the engine behind a proxy that counts its requests.
func counted(t *testing.T, engine *dockertest.Engine, requests *atomic.Int64) *dockertest.Engine {
	// Beside the engine's own socket, where other users cannot reach it.
	socket := strings.TrimPrefix(engine.Host, "unix://")
	listener, err := net.Listen("unix", socket+".counted")
	must(t, err)
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			requests.Add(1)
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"
		},
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	}}}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return &dockertest.Engine{Host: engine.Host + ".counted", Client: engine.Client}
}

func TestArchivingAndRestoringMakeNoCallPerFile(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	b := create(t, counted(t, dockertest.Start(t), &requests), docker.Options{})
	var items []providertest.Item
	for folder := range 100 {
		items = append(items, providertest.Dir(fmt.Sprint(folder)))
		for file := range 10 {
			items = append(items, providertest.File(fmt.Sprintf("%d/%d.txt", folder, file), "x"))
		}
	}
	requests.Store(0)
	must(t, b.Import(t.Context(), providertest.TreeOf(items...)))
	providertest.WantTree(t, b.Export(t.Context()), items)
	if n := requests.Load(); n == 0 || n > 30 {
		t.Errorf("1,000 files in 100 folders took %d requests", n)
	}
}
