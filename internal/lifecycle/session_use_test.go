package lifecycle_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/process"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestWriteThatLandsAfterTheArchiveIsRefused(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.unreadableWhilePaused() // Any other sandbox is frozen before its archive.
		key, id := f.working("acme", "s")
		// The write is on another replica, so nothing interrupts it.
		other, err := New(f.opts)
		f.ok(err)
		defer other.Close()
		arrival, deletion := pt.NewGate(), pt.NewGate()
		f.faults.Before(pt.OpWrite, arrival.Hook)
		f.faults.Before(pt.OpDelete, deletion.Hook)
		writing := f.begin(func() error {
			_, _, err := other.Files.Write(f.Context(), key, pt.At("late.txt"), strings.NewReader("late"), app)
			return err
		})
		f.reclaim(key)
		arrival.Open()
		f.refused(writing(), errs.CodeSandboxReclaimed, "stopped this call")
		equal(f, "the write did reach the doomed sandbox", f.memory.Contents(id)[pt.At("late.txt")], "late")
	})
}

func TestWriteThatArrivesDuringAnArchiveWaitsForTheNextSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		gate := pt.NewGate()
		f.faults.After(pt.OpExport, gate.Hook)
		f.reclaim(key)
		writing := f.begin(func() error { return f.write(key, "late.txt", "late") })
		gate.Open()
		f.ok(writing())
		equal(f, "file", f.read(key, "late.txt"), "late")
		f.event(key, fleet.EventSandboxReplaced)
	})
}

func TestPauseWaitsForShortWorkAndIsRefusedByLongWork(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, id := f.working("acme", "s")
		short := f.begin(func() error { return f.exec(key, "sleep 2") })
		f.pause(key)
		f.ok(short())
		equal(f, "state", f.state(id), sandbox.StatePaused)

		long := f.begin(func() error { return f.exec(key, "sleep 60") })
		_, err := f.core.Sessions.Pause(f.Context(), key, byAdmin)
		f.refused(err, errs.CodeSandboxBusy, "running a command")
		f.ok(long())
	})
}

func TestCutUploadIsTheSendersErrorAndWritesNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		cut := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
		_, _, err := f.core.Files.Write(f.Context(), key, pt.At("notes.txt"), cut, app)
		f.refused(err, errs.CodeInvalid, "cut after 4 bytes")
		equal(f, "file", f.read(key, "notes.txt"), "s")
		f.event(key, fleet.EventFileWritten)
	})
}

func TestCommandsAreRecordedButStayOutOfEvents(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		result, res, err := f.core.Commands.Exec(f.Context(), key, sandbox.Command{Line: "exit 3"}, app)
		f.ok(err)
		equal(f, "exit code", result.ExitCode, 3)
		equal(f, "outcome", res.Outcome, fleet.Created)
		equal(f, "sentence", f.event(key, fleet.EventCommandFinished).Sentence(), "A command ended: exit code 3 after 0s.")
		runs, err := f.db.Commands(f.Context(), fleet.AllTenants(), key, db.Paging{})
		f.ok(err)
		equal(f, "command line", runs.Items[0].Line, "exit 3")
		equal(f, "recorded exit code", runs.Items[0].ExitCode, 3)
	})
}

func TestAHangUpWhileACommandStartsKillsIt(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		goOn := f.stall(pt.OpStart)
		ctx, hangUp := context.WithCancel(f.Context())
		ran := f.begin(func() error {
			_, _, err := f.core.Commands.Exec(ctx, key, sandbox.Command{Line: "sleep 60", Timeout: time.Hour}, app)
			return err
		})
		hangUp()
		f.pass(time.Second)
		goOn()
		equal(f, "error", ran(), context.Canceled)
		runs, err := f.db.Commands(f.Context(), fleet.AllTenants(), key, db.Paging{})
		f.ok(err)
		equal(f, "state", runs.Items[0].State, fleet.CommandKilled)
		equal(f, "cause", runs.Items[0].Cause, process.CauseHangUp)
	})
}

func TestAReclaimDoesNotWaitForACommandToStart(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "s")
		f.stall(pt.OpStart)
		ran := f.begin(func() error { return f.exec(key, "sleep 60") })
		began := time.Now()
		f.reclaim(key)
		f.refused(ran(), errs.CodeSandboxReclaimed, "reclaimed by an admin")
		equal(f, "seconds waited", time.Since(began)/time.Second, 0)
	})
}

func TestBadCommandNamesItsFieldAndMakesNoSandbox(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		for _, bad := range []struct {
			cmd  sandbox.Command
			code errs.Code
			says string
		}{
			{sandbox.Command{Line: " "}, errs.CodeInvalid, "command is required"},
			{sandbox.Command{Line: "a\x00b"}, errs.CodeInvalid, "NUL"},
			{sandbox.Command{Line: strings.Repeat("x", sandbox.MaxCommandLength+1)}, errs.CodeTooLarge, "the limit is 102400"},
			{sandbox.Command{Line: "true", Timeout: 7 * time.Hour}, errs.CodeInvalid, "timeout_s"},
			{sandbox.Command{Line: "true", Env: map[string]string{"A=B": ""}}, errs.CodeInvalid, "env"},
		} {
			_, _, err := f.core.Commands.Exec(f.Context(), key, bad.cmd, app)
			f.refused(err, bad.code, bad.says)
		}
		f.memory.Caps.ExecProblem = "install bubblewrap"
		f.restart()
		f.refused(f.exec(key, "true"), errs.CodeUnsupported, "install bubblewrap")
		equal(f, "sandboxes", len(f.memory.Sandboxes()), 0)
	})
}
