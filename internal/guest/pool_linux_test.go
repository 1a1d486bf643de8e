package guest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestTheConnectionSurvivesAPause(t *testing.T) {
	b, ctx := start(t), t.Context()
	b.sh("echo before > a")
	b.begin("waiting", "read -r line; echo $line")
	for name, tell := range map[string]func(){"ours": func() { b.pool.Suspend(id) }, "another replica's": func() {}} {
		b.frozen.Lock()
		b.paused.Store(true)
		tell()
		for call, err := range map[string]error{
			"Stat":  errOf(b.Stat(ctx, at("a"))),
			"Write": errOf(b.Write(ctx, at("a"), strings.NewReader("refused"))),
		} {
			if !errors.Is(err, sandbox.ErrPaused) {
				t.Errorf("%s in a pause that is %s gave %v", call, name, err)
			}
		}
		b.paused.Store(false)
		b.frozen.Unlock()
		equal(t, "the file after the pause", b.sh("cat a"), "before")
	}
	must(t, b.host.Input(ctx, "waiting", strings.NewReader("still here\n"), true))
	equal(t, "the command's output", string(b.await("waiting").Stdout), "still here\n")
	equal(t, "connections", b.connections.Load(), 1)
}

func TestAPauseEndsTheWaitForACommand(t *testing.T) {
	b := start(t)
	b.begin("slow", "echo begun; sleep 600")
	_, err := b.host.Follow(t.Context(), "slow", process.Follow{}, func(process.Chunk) error {
		b.pool.Suspend(id)
		return nil
	})
	if !errors.Is(err, sandbox.ErrPaused) {
		t.Errorf("got %v", err)
	}
}

// zeros is endless input that counts what was taken of it.
type zeros struct{ taken *atomic.Int64 }

func (z zeros) Read(p []byte) (int, error) {
	z.taken.Add(int64(len(p)))
	clear(p)
	return len(p), nil
}

func TestStalledTransfersHoldUpNoCommandAndNoStop(t *testing.T) {
	b := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	var stalled sync.WaitGroup
	defer stalled.Wait()
	defer cancel()
	b.sh("truncate -s 1G big")
	b.begin("deaf", "sleep 600")
	for range 40 {
		file, err := b.Open(ctx, at("big"))
		must(t, err)
		unread, err := file.Read(ctx, 0, 1<<30)
		must(t, err)
		defer unread.Close()
	}
	// Together they offer more than the guest will hold for one connection.
	var taken atomic.Int64
	for range 80 {
		stalled.Go(func() { _ = b.host.Input(ctx, "deaf", io.LimitReader(zeros{&taken}, 1<<20), false) })
	}
	testenv.Eventually(t, patience, "the transfers to fill their stream", func() bool { return taken.Load() >= 32<<20 })

	equal(t, "a command", b.sh("echo free"), "free")
	must(t, errOf(b.Write(ctx, at("small"), bytes.NewReader(make([]byte, agent.SmallFile)))))
	must(t, b.host.Signal(ctx, "deaf", process.Kill, process.CauseSignal))
	equal(t, "the stopped command", b.await("deaf").ExitCode, process.KilledCode)
	equal(t, "connections", b.connections.Load(), 2)
}

func TestIdleStreamsAreRefusedBeforeTheyCrowdOutAStop(t *testing.T) {
	b := start(t)
	b.begin("watched", "echo begun; sleep 600")
	var followers sync.WaitGroup
	var refusal error
	for i := 0; i < agent.MaxStreams && refusal == nil; i++ {
		result := make(chan error, 2)
		followers.Go(func() {
			_, err := b.host.Follow(t.Context(), "watched", process.Follow{}, func(process.Chunk) error {
				result <- nil
				return nil
			})
			result <- err
		})
		refusal = <-result
	}
	equal(t, "one stream too many", errs.CodeOf(refusal), errs.CodeRateLimited)
	must(t, b.host.Signal(t.Context(), "watched", process.Kill, process.CauseSignal))
	followers.Wait()
}

func TestCommandsEndAsTheyAreTold(t *testing.T) {
	b, ctx := start(t), t.Context()
	for range 2 {
		b.begin("once", "echo ran >> runs; echo out; echo err >&2; exit 3")
	}
	result := b.await("once")
	equal(t, "the result", fmt.Sprintf("%d %q %q", result.ExitCode, result.Stdout, result.Stderr), `3 "out\n" "err\n"`)
	equal(t, "runs of a start that was repeated", b.read("runs"), "ran\n")

	result, err := sandbox.Run(ctx, b.host, sandbox.Command{Line: "sleep 600", Timeout: 50 * time.Millisecond})
	must(t, err)
	equal(t, "the cause", result.Cause, process.CauseTimeout)
	equal(t, "an unknown command", errOf(b.host.Status(ctx, "never")), process.ErrUnknown)
}

func TestANewGuestPassesOnCallsAboutAnEarlierOnesWork(t *testing.T) {
	old, ctx := start(t), t.Context()
	old.begin("before", "echo begun; read -r line; echo $line")
	old.begin("stuck", "sleep 600")
	watcher, err := old.host.Filesystem().Watch(ctx, process.Place{Path: "/workspace"}, process.Watching{})
	must(t, err)

	next := startBuild(t, old.dir, "second")
	must(t, next.host.Input(ctx, "before", strings.NewReader("after\n"), true))
	equal(t, "the earlier command's output", string(next.await("before").Stdout), "begun\nafter\n")
	must(t, next.host.Signal(ctx, "stuck", process.Kill, process.CauseSignal))
	equal(t, "how the other ended", next.await("stuck").Cause, process.CauseSignal)

	if got := next.sh("mkdir made; tr '\\0' ' ' < /proc/$PPID/cmdline"); !strings.HasSuffix(got, "second") {
		t.Errorf("new work ran under %q", got)
	}
	events, err := next.host.Filesystem().Events(ctx, watcher, true)
	if err != nil || len(events) != 1 || events[0].Name != "made" {
		t.Errorf("the earlier watcher saw %v, %v", events, err)
	}
	equal(t, "a command that neither has", errOf(next.host.Status(ctx, "never")), process.ErrUnknown)
}
