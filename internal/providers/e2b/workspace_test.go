package e2b_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestWarmStatIsOneCallAndWarmReadSkipsTheControlPlane(t *testing.T) {
	t.Parallel()
	eachDialect(t, func(t *testing.T, f fixture) {
		b := f.create()
		b.write("top.txt", "top")
		b.write("a/b/deep.txt", "deep")
		b = f.restarted().box(b.id)
		f.TakeCalls()
		must(t, errOf(b.Stat(t.Context(), workspace.Root)))
		f.wantCalls(calls{e2btest.Get: 1, e2btest.ControlPlane: 1, e2btest.Envd: 1})
		for _, rel := range []string{"top.txt", "a/b/deep.txt", "missing", "a/b/missing"} {
			if _, err := b.Stat(t.Context(), at(rel)); errors.Is(err, fs.ErrNotExist) != strings.HasSuffix(rel, "missing") {
				t.Errorf("Stat of %s: %v", rel, err)
			}
			f.wantCalls(calls{e2btest.ControlPlane: 0, e2btest.Envd: 1})
		}
		b.wantFile("top.txt", "top")
		b.wantFile("a/b/deep.txt", "deep")
		f.wantCalls(calls{e2btest.ControlPlane: 0, e2btest.Envd: 4})
	})
}

// BenchmarkWarmStat compares a Stat with what the official clients do for one.
func BenchmarkWarmStat(b *testing.B) {
	for name, rel := range map[string]string{"top": "report.txt", "deep": "a/b/report.txt"} {
		b.Run(name, func(b *testing.B) {
			f := newFleet(b, e2btest.Options{})
			box := f.create()
			box.write(rel, "report")
			f.SetQuirks(e2btest.Quirks{Latency: 20 * time.Millisecond})
			var took, baseline time.Duration
			var made, baselineMade int
			timed := func(took *time.Duration, made *int, run func()) {
				f.TakeCalls()
				began := time.Now()
				run()
				*took += time.Since(began)
				*made += f.TakeCalls().To("")
			}
			for b.Loop() {
				timed(&took, &made, func() { must(b, errOf(box.Stat(b.Context(), at(rel)))) })
				timed(&baseline, &baselineMade, func() {
					post(b, f.APIURL+"/sandboxes/"+string(box.id)+"/connect", `{"timeout":300}`, http.Header{"X-Api-Key": {e2btest.APIKey}})
					post(b, f.GatewayURL+"/filesystem.Filesystem/Stat", fmt.Sprintf(`{"path":%q}`, at(rel)), http.Header{
						"E2b-Sandbox-Id": {string(box.id)}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {f.seen(box).Token},
					})
				})
			}
			b.ReportMetric(float64(took.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(made)/float64(b.N), "calls/op")
			b.ReportMetric(float64(baselineMade)/float64(b.N), "baseline-calls/op")
			b.ReportMetric(baseline.Seconds()/took.Seconds(), "x-faster")
		})
	}
}

func post(t testing.TB, url, body string, header http.Header) {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(t, err)
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	if reply, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", resp.Status, reply, err)
	}
}

func TestGatewaysErrorIsNeverAMissingFile(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]e2btest.Fault{
		"502":             {Status: http.StatusBadGateway, Body: `{"sandboxId":"x","message":"The sandbox was not found","code":502}`},
		"404 as Cube's":   {Status: http.StatusNotFound, Body: `{"error":"not found"}`},
		"404 like envd's": {Status: http.StatusNotFound, Body: `{"code":404,"message":"not found"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, e2btest.Options{})
			ctx, b := t.Context(), f.create()
			b.write("a.txt", "a")
			file, err := b.Open(ctx, at("a.txt"))
			must(t, err)
			fault.Route = e2btest.Envd
			f.Inject(fault)
			wantUnknown(t, errOf(b.Stat(ctx, at("a.txt"))))
			wantUnknown(t, errOf(file.Read(ctx, 0, 1)))
			wantUnknown(t, errOf(providertest.Collect(b.Export(ctx))))
			f.Expire(string(b.id))
			wantErr(t, errOf(file.Read(ctx, 0, 1)), sandbox.ErrPaused)
			f.Kill(string(b.id))
			wantErr(t, errOf(file.Read(ctx, 0, 1)), sandbox.ErrGone)
		})
	}
}

func TestFileRemovedAfterOpeningIsMissing(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	b.write("a.txt", "a")
	file, err := b.Open(t.Context(), at("a.txt"))
	must(t, err)
	must(t, b.Remove(t.Context(), at("a.txt")))
	wantErr(t, errOf(file.Read(t.Context(), 0, 1)), fs.ErrNotExist)
}

func TestChangedTokenIsFetchedAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	b.write("a.txt", "a")
	f.RotateToken(string(b.id))
	b.wantFile("a.txt", "a")
	f.RotateToken(string(b.id))
	b.sh("true")
}

func TestCutStreamNeverLooksComplete(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	ctx, b := t.Context(), f.create()
	b.sh("head -c 500000 /dev/zero > big.bin; mkdir many; cd many; touch $(seq 2000)")
	f.Inject(e2btest.Fault{Route: e2btest.Download, CutAfter: 50_000})
	f.Inject(e2btest.Fault{Route: e2btest.Process, CutAfter: 50_000})
	wantErr(t, errOf(b.read("big.bin")), io.ErrUnexpectedEOF)
	wantUnknown(t, b.List(ctx, at("many"), func(workspace.Entry) error { return nil }))
	wantUnknown(t, errOf(providertest.Collect(b.Export(ctx))))
	wantUnknown(t, errOf(f.restarted().box(b.id).Exec(ctx, sandbox.Command{Line: "cat big.bin"})))
}

func TestFailedUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{WorkspaceSize: 1 << 20})
	b := f.create()
	b.write("a.txt", "whole")
	write := func(content io.Reader) error { return errOf(b.Write(t.Context(), at("a.txt"), content)) }
	if err := write(strings.NewReader(strings.Repeat("x", 2<<20))); errs.CodeOf(err) != errs.CodeDiskFull {
		t.Errorf("on a full disk: %v", err)
	}
	wantErr(t, write(io.MultiReader(strings.NewReader(strings.Repeat("x", 200<<10)), iotest.ErrReader(io.ErrClosedPipe))), io.ErrClosedPipe)
	f.Inject(e2btest.Fault{Route: e2btest.Upload, Times: 1, AfterEffect: true})
	wantUnknown(t, write(strings.NewReader("lost")))
	f.Inject(e2btest.Fault{Route: e2btest.Upload, Times: 1, Status: http.StatusRequestEntityTooLarge})
	if err := write(strings.NewReader("big")); errs.CodeOf(err) != errs.CodeTooLarge {
		t.Errorf("over the gateway's limit: %v", err)
	}
	b.wantFile("a.txt", "whole")

	// What a crash leaves is hidden at once, and swept by a later write.
	b.sh("touch .sandboard-upload-1; touch -t 200001010000 .sandboard-upload-*")
	if items, err := providertest.Collect(b.Export(t.Context())); err != nil || len(items) != 1 {
		t.Errorf("exported %v, %v", items, err)
	}
	b.write("a.txt", "new")
	if got := b.sh("ls -A"); got != "a.txt\n" {
		t.Errorf("the workspace holds %q", got)
	}
}

func TestArchivingAndRestoringMakeNoCallPerFile(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	var items []providertest.Item
	for i := range 500 {
		items = append(items, providertest.File(fmt.Sprint(i), "x"))
	}
	f.TakeCalls()
	must(t, b.Import(t.Context(), providertest.TreeOf(items...)))
	f.wantCalls(calls{"": 2})
	providertest.WantTree(t, b.Export(t.Context()), items)
	f.wantCalls(calls{"": 2})
	providertest.WantTree(t, b.Pack(t.Context(), workspace.Root), items)
	must(t, b.Walk(t.Context(), workspace.WalkRequest{Dir: workspace.Root}, func(workspace.Entry) error { return nil }))
	f.wantCalls(calls{"": 2})
}

func TestExportOfAFullDiskWithHardLinksAndASocket(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{WorkspaceSize: 1 << 20})
	b := f.create()
	b.sh(`echo same > a; ln a b; perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); bind(S, sockaddr_un("sock")) or die'; ! cat /dev/zero > filler`)
	items, err := providertest.Collect(b.Export(t.Context()))
	must(t, err)
	got := map[string]providertest.Item{}
	for _, item := range items {
		got[item.Path.Name()] = item
	}
	if len(got) != 4 || got["a"].Content != "same\n" || got["b"].Content != "same\n" || got["sock"].Type != workspace.TypeOther {
		t.Errorf("got %d entries: a = %+v, b = %+v, sock = %+v", len(got), got["a"], got["b"], got["sock"])
	}
	if _, err := b.Open(t.Context(), at("sock")); errs.CodeOf(err) != errs.CodeInvalid {
		t.Errorf("opening a socket: %v", err)
	}
}

func TestAbandonedExportStopsInTheSandbox(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	b.sh("truncate -s 500G endless")
	ctx, cancel := context.WithCancel(t.Context())
	wantErr(t, b.Export(ctx)(func(_ workspace.Entry, content io.Reader) error {
		cancel()
		return errOf(io.Copy(io.Discard, content))
	}), context.Canceled)
	testenv.Eventually(t, time.Minute, "tar to end", func() bool { return !b.runs("tar") })
}

// runs reports whether the sandbox has a process of a name.
func (b box) runs(name string) bool {
	return strings.Contains("\n"+b.sh("cat /proc/[0-9]*/comm 2>/dev/null; true"), "\n"+name+"\n")
}
