package e2b_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestEveryStreamIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{Quirks: e2btest.Quirks{FragileEnvd: true}}).create()
	b.sh("echo hi")
	for range 230 {
		must(t, b.List(t.Context(), workspace.Root, func(workspace.Entry) error { return nil }))
	}
	b.sh("sleep 600 & truncate -s 500G endless")
	wantErr(t, b.Export(t.Context())(func(workspace.Entry, io.Reader) error { return io.ErrClosedPipe }), io.ErrClosedPipe)
	b.hangUpOn("tail -f /dev/null")
	testenv.Eventually(t, time.Minute, "tar and tail to end", func() bool { return !b.runs("tar") && !b.runs("tail") })
}

// hangUpOn starts a command, and leaves once it runs.
func (b box) hangUpOn(line string) {
	ctx, leave := context.WithCancel(b.t.Context())
	done := make(chan error)
	go func() { done <- errOf(b.Exec(ctx, sandbox.Command{Line: line})) }()
	testenv.Eventually(b.t, time.Minute, "the command to start", func() bool { return b.runs(strings.Fields(line)[0]) })
	leave()
	wantErr(b.t, <-done, context.Canceled)
}

func TestACommandIsKilledWhileOthersLive(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	b.sh("true")
	ctx, stop := context.WithCancel(t.Context())
	others := make(chan error)
	go func() { others <- errOf(b.Exec(ctx, sandbox.Command{Line: "sleep 300", Timeout: time.Hour})) }()
	testenv.Eventually(t, time.Minute, "the other command to start", func() bool { return b.runs("sleep") })
	b.hangUpOn("tail -f /dev/null")
	testenv.Eventually(t, 30*time.Second, "the command to be killed", func() bool { return !b.runs("tail") })
	// Left to envd, this one would end later, and so print.
	got, err := b.Exec(t.Context(), sandbox.Command{Line: "sleep 4; echo late", Timeout: time.Second})
	if err != nil || !got.TimedOut || len(got.Stdout) > 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	stop()
	wantErr(t, <-others, context.Canceled)
}

func TestABackgroundChildMayPrintLongAfterTheTimeout(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	line := "(sleep 8; for i in 1 2 3; do echo out; echo err >&2; sleep 0.1; done; touch lived) &"
	must(t, errOf(b.Exec(t.Context(), sandbox.Command{Line: line, Timeout: 2 * time.Second})))
	testenv.Eventually(t, time.Minute, "the child to finish", func() bool { return errOf(b.Stat(t.Context(), at("lived"))) == nil })
}

func TestRenewTellsOfThePlansCap(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{MaxLife: time.Hour})
	b := f.create()
	for range 2 {
		capped, ok := errors.AsType[sandbox.CappedError](f.provider.Renew(t.Context(), b.id, 2*time.Hour))
		if !ok || capped.Left.Round(time.Minute) != time.Hour {
			t.Errorf("got %v, %v", capped, ok)
		}
	}
	f.wantCalls(calls{e2btest.SetTimeout: 1})
}

func TestAFullDiskAndAClosedFolderAreNamed(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{WorkspaceSize: 1 << 20, EnforceModes: true}).create()
	// The tar file fits, and what it holds does not fit beside it.
	err := b.Import(t.Context(), providertest.TreeOf(providertest.File("big", strings.Repeat("x", 700<<10))))
	if errs.CodeOf(err) != errs.CodeDiskFull {
		t.Errorf("a restore that overfills: %v", err)
	}
	for _, dir := range []workspace.Path{at("closed"), workspace.Root} {
		b.sh("mkdir -p closed; chmod 0 " + string(dir))
		_, err = b.Exec(t.Context(), sandbox.Command{Line: "true", Dir: dir})
		if errs.CodeOf(err) != errs.CodeInvalid || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("in %s: %v", dir, err)
		}
	}
}
