package server_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/server/servertest"
)

func apiSize(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// apiTransfers measures one side of a comparison.
type apiTransfers struct {
	bytes int64
	took  time.Duration
	// added is the most memory that the process, client included, took from the system for one.
	added uint64
}

func (m *apiTransfers) measure(size int64, transfer func()) {
	held := func() uint64 {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() - samples[1].Value.Uint64()
	}
	debug.FreeOSMemory()
	before, done := held(), make(chan struct{})
	var sampler sync.WaitGroup
	defer sampler.Wait()
	defer close(done)
	sampler.Go(func() {
		for more := true; more; m.added = max(m.added, max(held(), before)-before) {
			select {
			case <-done:
				more = false
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	began := time.Now()
	transfer()
	m.bytes, m.took = m.bytes+size, m.took+time.Since(began)
}

func (m *apiTransfers) rate() float64 { return float64(m.bytes>>20) / m.took.Seconds() }

func (m *apiTransfers) report(b *testing.B, baseline *apiTransfers) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(m.rate(), "MiB/s")
	b.ReportMetric(baseline.rate(), "baseline-MiB/s")
	b.ReportMetric(100*m.rate()/baseline.rate(), "%-of-baseline")
	b.ReportMetric(float64(m.added)/(1<<20), "added-MiB")
}

// apiTransferRig is the application and a bare server beside it.
type apiTransferRig struct {
	b          *testing.B
	size       int64
	ours, bare *servertest.Client
}

func apiStartTransfers(b *testing.B) apiTransferRig {
	app, path := filesStart(b, servertest.Options{}), filepath.Join(b.TempDir(), "big")
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			// The sandbox's own file, so that both sides find the same page cache.
			http.ServeFile(w, r, filepath.Join(app.dir, "report.txt"))
		} else if err := apiStore(path, r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	b.Cleanup(bare.Close)
	return apiTransferRig{b, int64(apiSize(2048, 128)) << 20, app.Admin, app.Anonymous().At(bare.URL)}
}

// apiStore is the least that a durable upload does.
func apiStore(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Sync()
}

// send returns the size of the answer.
func (r apiTransferRig) send(to *servertest.Client, method string, body io.Reader) (size int64) {
	response, err := to.Stream(method, apiRoot+apiReport, body)
	apiMust(r.b, err)
	defer response.Body.Close()
	apiEqual(r.b, "status", response.StatusCode, http.StatusOK)
	// io.Discard would read 8 KiB at a time, and so hide a slow server behind a slow client.
	size, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 1<<20))
	apiMust(r.b, err)
	return size
}

func (r apiTransferRig) upload(to *servertest.Client) {
	r.send(to, http.MethodPut, io.LimitReader(rand.NewChaCha8([32]byte{}), r.size))
}

func (r apiTransferRig) download(from *servertest.Client) {
	apiEqual(r.b, "bytes received", r.send(from, http.MethodGet, nil), r.size)
}

// BenchmarkDownload compares 2 GiB from the local provider with http.ServeFile.
// The target is 80% of its throughput, with under 64 MiB added.
func BenchmarkDownload(b *testing.B) {
	rig := apiStartTransfers(b)
	rig.upload(rig.ours)
	rig.download(rig.bare)
	var ours, baseline apiTransfers
	for b.Loop() {
		for range 5 {
			ours.measure(rig.size, func() { rig.download(rig.ours) })
			baseline.measure(rig.size, func() { rig.download(rig.bare) })
		}
	}
	ours.report(b, &baseline)
}

// BenchmarkUpload compares 2 GiB to the local provider with a handler that copies
// the body to a file and syncs it. The target is under 64 MiB added.
func BenchmarkUpload(b *testing.B) {
	rig := apiStartTransfers(b)
	var ours, baseline apiTransfers
	for b.Loop() {
		ours.measure(rig.size, func() { rig.upload(rig.ours) })
		baseline.measure(rig.size, func() { rig.upload(rig.bare) })
	}
	rig.download(rig.ours)
	ours.report(b, &baseline)
}
