package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
)

// dockerProvider starts a private engine, and returns an entry of the providers list.
func dockerProvider(t testing.TB, name string) string { return dockerEntry(name, dockertest.Start(t)) }

func dockerEntry(name string, engine *dockertest.Engine) string {
	return fmt.Sprintf("  - {name: %s, type: docker, image: %q, host: %q}\n", name, dockertest.Image, engine.Host)
}

// cloud is an E2B-protocol service, reached through a tripwire.
type cloud struct {
	*e2btest.Server
	tripwire
	t testing.TB
}

func startCloud(t testing.TB) *cloud {
	return &cloud{Server: e2btest.Start(t, e2btest.Options{}), t: t}
}

// provider returns an entry of the providers list.
func (c *cloud) provider() string {
	return fmt.Sprintf("  - {name: cloud, type: e2b, template: %q, api_key: %q, api_url: %q, gateway_url: %q, domain: %q}\n",
		e2btest.Template, e2btest.APIKey, c.before(c.t, c.APIURL), c.before(c.t, c.GatewayURL), e2btest.Domain)
}

// withBucket returns the configuration of a server that keeps no files of its own.
func (c *cloud) withBucket(s3 archive.S3) string {
	return bucket(s3, c.before(c.t, s3.Endpoint)) + "providers:\n" + c.provider()
}

// bucket returns the setting that keeps checkpoints in S3.
func bucket(s3 archive.S3, endpoint string) string {
	return fmt.Sprintf("archives: {s3: {endpoint: %q, bucket: %q, region: %q, access_key: %q, secret_key: %q}}\n", endpoint, s3.Bucket, s3.Region, s3.AccessKey, s3.SecretKey)
}

// holds counts the sandboxes that are labelled for a session's id.
func (c *cloud) holds(id string) int {
	return count(c.Sandboxes(), func(s e2btest.Sandbox) bool { return s.Metadata["sandboard.session"] == id })
}

// A tripwire stands between the binary and the services that it calls. Each call
// is two steps: its request, and its answer.
type tripwire struct {
	mu   sync.Mutex
	trap trap
}

// A trap sees each step before it happens, and says whether it may.
type trap func(step string) (passes bool)

func (w *tripwire) set(t trap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trap = t
}

func (w *tripwire) passes(kind string, r *http.Request) bool {
	w.mu.Lock()
	t := w.trap
	w.mu.Unlock()
	return t == nil || t(kind+" "+r.Method+" "+r.URL.Path)
}

// before returns an address that leads to target through the wire.
func (w *tripwire) before(t testing.TB, target string) string {
	to, err := url.Parse(target)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(to)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(answer *http.Response) error {
		if !w.passes("answer to", answer.Request) {
			return errors.New("tripped")
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if !w.passes("request", r) {
			panic(http.ErrAbortHandler)
		}
		_ = http.NewResponseController(rw).EnableFullDuplex() // Answers may start while input flows.
		proxy.ServeHTTP(rw, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}
