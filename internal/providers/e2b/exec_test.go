package e2b_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/providers/e2b/e2btest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func TestBackgroundChildNeitherDelaysNorDies(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	got, err := b.Exec(t.Context(), sandbox.Command{Line: "sleep 600 & echo started; exit 4"})
	if err != nil || got.ExitCode != 4 || got.TimedOut || string(got.Stdout) != "started\n" || len(got.Stderr) != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
	testenv.Eventually(t, time.Minute, "the child to be running", func() bool { return b.runs("sleep") })
}

func TestCommandGetsItsOwnPathAndSignals(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	got, err := b.Exec(t.Context(), sandbox.Command{Line: `echo "$PATH $USER"; kill -INT $$; echo ignored`, Env: map[string]string{"PATH": "/nowhere"}})
	if err != nil || got.ExitCode != 130 || string(got.Stdout) != "/nowhere user\n" || len(got.Stderr) != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCommandIsNeverStartedTwice(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	b.write("runs", "")
	b.sh("true")
	f.Inject(e2btest.Fault{Route: e2btest.SendInput, Times: 2, AfterEffect: true, Status: http.StatusBadGateway})
	host, spec := f.provider.Features().Hosts.Host(b.id), sandbox.Command{Line: "echo ran >> runs"}.Spec()
	testenv.Eventually(t, time.Minute, "a start to be answered", func() bool {
		_, err := host.Start(t.Context(), "once", spec)
		if err != nil {
			wantUnknown(t, err)
		}
		return err == nil
	})
	must(t, errOf(host.Follow(t.Context(), "once", process.Follow{}, new(sandbox.ExecOutput).Add)))
	b.wantFile("runs", "ran\n")
}

func TestTimeoutHoldsWhenOurKillCannotGetThrough(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	host := f.provider.Features().Hosts.Host(b.id)
	cmd := sandbox.Command{Line: "echo begun; sleep 600 & sleep 600", Timeout: 2 * time.Second}
	must(t, errOf(host.Start(t.Context(), "slow", cmd.Spec())))
	var output sandbox.ExecOutput
	exit, err := host.Follow(t.Context(), "slow", process.Follow{}, func(chunk process.Chunk) error {
		f.Inject(e2btest.Fault{Route: e2btest.SendInput, Status: http.StatusForbidden})
		return output.Add(chunk)
	})
	f.Heal()
	got := output.Result(exit)
	if err != nil || !got.TimedOut || got.ExitCode != 137 || string(got.Stdout) != "begun\n" {
		t.Errorf("got %+v, %v", got, err)
	}
	testenv.Eventually(t, time.Minute, "the children to die", func() bool { return !b.runs("sleep") })
}

func TestEndlessOutputIsCappedUntilTheTimeout(t *testing.T) {
	t.Parallel()
	b := newFleet(t, e2btest.Options{}).create()
	for timeout := time.Second; ; timeout *= 3 {
		got, err := b.Exec(t.Context(), sandbox.Command{Line: "yes", Timeout: timeout})
		if err != nil || !got.TimedOut || len(got.Stdout) > sandbox.MaxOutput || timeout > time.Minute {
			t.Fatalf("got %d bytes, timed out = %v, %v", len(got.Stdout), got.TimedOut, err)
		}
		if got.Truncated {
			return
		}
	}
}

func TestPauseUnderACommandIsToldAsAPause(t *testing.T) {
	t.Parallel()
	f := newFleet(t, e2btest.Options{})
	b := f.create()
	done := make(chan error)
	go func() { done <- errOf(b.Exec(t.Context(), sandbox.Command{Line: "touch begun; sleep 600"})) }()
	testenv.Eventually(t, time.Minute, "the command to start", func() bool { return errOf(b.Stat(t.Context(), at("begun"))) == nil })
	f.Expire(string(b.id))
	wantErr(t, <-done, sandbox.ErrPaused)
}
