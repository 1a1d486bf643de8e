package lifecycle_test

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers/local"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	benchDeployment fleet.Deployment = "bench"
	callLatency                      = 20 * time.Millisecond
)

// benchCore runs on a database that syncs each commit, as the server's does.
func benchCore(b *testing.B, provider sandbox.Provider) (*Engine, *db.DB) {
	store, err := db.Open(b.Context(), db.Options{Database: filepath.Join(b.TempDir(), "sandboard.db")})
	must(b, err)
	b.Cleanup(func() { must(b, store.Close()) })
	policy := fleet.DefaultPolicy()
	policy.OrphanGrace = 0
	core, err := New(Options{
		Deployment: benchDeployment, Store: store, Archiver: folderArchiver(b, b.TempDir()), Policy: policy,
		Providers: []sandbox.NamedProvider{{Name: "cloud", Provider: provider, Concurrency: 32}},
	})
	must(b, err)
	b.Cleanup(core.Close)
	return core, store
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func size(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// timed makes n calls, so many at once, and returns how long they took.
func timed(b *testing.B, n, atOnce int, call func(i int) error) time.Duration {
	var group errgroup.Group
	group.SetLimit(atOnce)
	began := time.Now()
	for i := range n {
		group.Go(func() error { return call(i) })
	}
	must(b, group.Wait())
	return time.Since(began)
}

func milliseconds(total time.Duration, n int) float64 { return total.Seconds() * 1000 / float64(n) }

func nthKey(i int) fleet.SessionKey {
	return fleet.SessionKey{Tenant: "acme", ID: fleet.SessionID(fmt.Sprint("s", i))}
}

func createFor(ctx context.Context, provider sandbox.Provider, key fleet.SessionKey) (sandbox.Remote, error) {
	return provider.Create(ctx, sandbox.CreateRequest{Labels: benchDeployment.Labels(fleet.Session{Key: key}, "x")})
}

// Target: at most 3 calls, and 40 times faster than a lock and two calls each.
func BenchmarkWarmResolves(b *testing.B) {
	ctx, faults, key, callers := b.Context(), pt.NewFaulty(pt.NewMemory()), nthKey(0), size(100, 10)
	core, _ := benchCore(b, faults.Provider)
	_, _, err := core.Sessions.Put(ctx, key, fleet.SessionDetails{}, app)
	must(b, err)
	res, err := core.Sessions.Resolve(ctx, key, app)
	must(b, err)
	faults.Before(pt.AnyOp, pt.Delay(callLatency))
	var lock sync.Mutex
	baseline := timed(b, callers, callers, func(int) error {
		lock.Lock()
		defer lock.Unlock()
		if _, err := faults.Provider.Get(ctx, res.Sandbox.ID); err != nil {
			return err
		}
		_, err := faults.Provider.Get(ctx, res.Sandbox.ID)
		return err
	})
	faults.ResetCalls()
	var took time.Duration
	for b.Loop() {
		time.Sleep(time.Second) // Or the last round's check would still be trusted.
		took += timed(b, callers, callers, func(int) error {
			_, err := core.Sessions.Resolve(ctx, key, app)
			return err
		})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(took, b.N), "ms")
	b.ReportMetric(milliseconds(baseline, 1), "baseline-ms")
	b.ReportMetric(milliseconds(baseline, 1)/milliseconds(took, b.N), "times-faster")
	b.ReportMetric(float64(faults.Calls(pt.AnyOp))/float64(b.N), "calls")
}

// Target: 12 times faster than one delete at a time, the re-check of each included.
func BenchmarkReapOrphans(b *testing.B) {
	ctx, memory, orphans := b.Context(), pt.NewMemory(), size(1000, 100)
	faults := pt.NewFaulty(memory)
	core, _ := benchCore(b, faults.Provider)
	timed(b, orphans, 32, func(i int) error {
		if _, _, err := core.Sessions.Put(ctx, nthKey(i), fleet.SessionDetails{}, app); err != nil {
			return err
		}
		_, err := core.Sessions.End(ctx, nthKey(i), false, byAdmin)
		return err
	})
	faults.Before(pt.AnyOp, pt.Delay(callLatency))
	leak := func() []sandbox.Remote {
		timed(b, orphans, 1, func(i int) error {
			_, err := createFor(ctx, memory, nthKey(i))
			return err
		})
		return memory.Sandboxes()
	}
	leaked := leak()
	baseline := timed(b, orphans, 1, func(i int) error { return faults.Provider.Delete(ctx, leaked[i].ID) })
	var took time.Duration
	for b.Loop() {
		leak()
		plan, err := core.Plans.Preview(ctx, fleet.AllTenants(), fleet.ActionReap, fleet.Selection{}, byAdmin.Actor)
		must(b, err)
		began := time.Now()
		for plan, err = core.Plans.Apply(ctx, fleet.AllTenants(), plan.ID, false, byAdmin); err == nil && plan.State == fleet.PlanRunning; {
			time.Sleep(5 * time.Millisecond)
			plan, err = core.Plans.Get(ctx, fleet.AllTenants(), plan.ID)
		}
		took += time.Since(began)
		if must(b, err); plan.Tally.Done != orphans || len(memory.Sandboxes()) > 0 {
			b.Fatalf("the plan ended as %+v", plan.Tally)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(took, b.N), "ms")
	b.ReportMetric(milliseconds(baseline, 1), "baseline-ms")
	b.ReportMetric(milliseconds(baseline, 1)/milliseconds(took, b.N), "times-faster")
}

// Target: at most twice as long as just listing, no write per sandbox, under 256 MiB.
func BenchmarkScanUnchanged(b *testing.B) {
	ctx, all := b.Context(), size(100_000, 2000)
	provider, err := local.New(local.Options{Dir: b.TempDir()})
	must(b, err)
	core, store := benchCore(b, provider)
	timed(b, all, 64, func(i int) error {
		_, err := createFor(ctx, provider, nthKey(i))
		return err
	})
	scan := func(int) error {
		_, err := core.Scans.Run(ctx)
		return err
	}
	versions := func() (sum int64) {
		for row, err := range store.MatchingSandboxes(ctx, fleet.AllTenants(), fleet.SandboxFilter{}) {
			must(b, err)
			sum += row.Version
		}
		return sum
	}
	must(b, scan(0))
	before := versions()
	var took, baseline time.Duration
	var peak uint64
	for b.Loop() {
		baseline += timed(b, 1, 1, func(int) error { return provider.List(ctx, "", func(sandbox.Remote) {}) })
		peak = max(peak, peakHeap(func() { took += timed(b, 1, 1, scan) }))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(took, b.N), "ms")
	b.ReportMetric(milliseconds(baseline, b.N), "baseline-ms")
	b.ReportMetric(took.Seconds()/baseline.Seconds(), "times-as-long")
	b.ReportMetric(float64(versions()-before), "rows-written")
	b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
}

// peakHeap samples the whole heap, garbage included, while work runs.
func peakHeap(work func()) (peak uint64) {
	runtime.GC()
	var done atomic.Bool
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; !done.Load(); time.Sleep(5 * time.Millisecond) {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
		}
	})
	work()
	done.Store(true)
	sampler.Wait()
	return peak
}
