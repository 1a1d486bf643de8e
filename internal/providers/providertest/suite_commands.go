package providertest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (s Suite) commands(t *testing.T) {
	s.needShell(t)
	b := s.create(t, nil)
	t.Run("ReportsOutputAndExitCode", b.reportsResult)
	t.Run("TakesAFolderAndAnEnvironment", b.takesSettings)
	t.Run("SharesFilesWithTheAPI", b.sharesFiles)
	t.Run("TimeoutKillsChildrenToo", b.killsAtTimeout)
	t.Run("CancelKillsChildrenToo", b.killsOnCancel)
	t.Run("StopEndsAllThatItStartedAndNothingElse", b.stopsAllAndOnlyItsOwn)
	t.Run("LeftoversAreListedAndStopped", b.listsAndStopsLeftovers)
	t.Run("OutputIsCappedAndMarked", b.capsOutput)
	t.Run("PipeIsListedAndRefused", b.refusesPipe)
	t.Run("DeleteEndsIt", func(t *testing.T) {
		done := b.startTicking(t.Context(), t, "deleted")
		must(t, s.Provider.Delete(t.Context(), b.ID))
		if end := await(t, done); end.err == nil && (end.result.ExitCode == 0 || end.result.TimedOut) {
			t.Errorf("a command whose sandbox was deleted gave %+v", end.result)
		}
	})
}

func (b box) reportsResult(t *testing.T) {
	got := b.exec(t, sandbox.Command{Line: `cat; printf 'out\377\0'; echo err >&2; exit 3`})
	if got.ExitCode != 3 || string(got.Stdout) != "out\xff\x00" || string(got.Stderr) != "err\n" || got.TimedOut || got.Truncated {
		t.Errorf("got %+v", got)
	}
	for line, want := range map[string]int{"no-such-program": 127, "exit 137": 137, "exit 124": 124, "true # a comment": 0} {
		if got := b.exec(t, sandbox.Command{Line: line}); got.ExitCode != want || got.TimedOut {
			t.Errorf("%s: got %+v, want exit code %d and no timeout", line, got, want)
		}
	}
}

func (b box) takesSettings(t *testing.T) {
	const value = "it's \"$HOME\" `id`\n-x=1"
	b.write(t, "a dir/keep", "")
	got := b.exec(t, sandbox.Command{Line: `pwd; printf %s "$GREETING"`, Dir: At("a dir"), Env: map[string]string{"GREETING": value}})
	if want := "/workspace/a dir\n" + value; string(got.Stdout) != want {
		t.Errorf("got %q, %q; want %q", got.Stdout, got.Stderr, want)
	}
	if got := b.sh(t, `pwd; printf %s "$GREETING"`); got != "/workspace\n" {
		t.Errorf("the next command got %q", got)
	}
	_, err := b.Exec(t.Context(), completed(sandbox.Command{Line: "true", Dir: At("nowhere")}))
	wantCode(t, "a missing folder", err, errs.CodeFileNotFound, errs.CodeInvalid)
}

// sharesFiles fails if the API and commands act as different users.
func (b box) sharesFiles(t *testing.T) {
	must(t, b.Import(t.Context(), TreeOf(Dir("restored"), File("restored/in.txt", "restored\n"))))
	b.write(t, "written/in.txt", "written\n")
	for _, dir := range []string{"restored", "written"} {
		b.sh(t, fmt.Sprintf("cd %s && echo more >> in.txt && cp in.txt out.txt", dir))
		wantContent(t, b, dir+"/out.txt", dir+"\nmore\n")
		b.write(t, dir+"/out.txt", "replaced")
	}
}

// ticking is a command whose child keeps adding to a file. The child stops by
// itself in the end, in case the provider fails to kill it.
func ticking(name string) string {
	return fmt.Sprintf(`echo begun; (i=0; while [ $((i+=1)) -lt 2000 ]; do echo >> %s; sleep 0.05; done) & sleep 120`, name)
}

type ending struct {
	result sandbox.ExecResult
	err    error
}

func (b box) startTicking(ctx context.Context, t *testing.T, name string) <-chan ending {
	t.Helper()
	done := make(chan ending, 1)
	go func() {
		result, err := b.Exec(ctx, completed(sandbox.Command{Line: ticking(name), Timeout: 2 * patience}))
		done <- ending{result, err}
	}()
	testenv.Eventually(t, patience, "the command to start", func() bool { return errOf(b.Stat(t.Context(), At(name))) == nil })
	return done
}

func await(t *testing.T, done <-chan ending) (end ending) {
	t.Helper()
	select {
	case end = <-done:
	case <-time.After(patience):
		t.Fatal("the command did not end")
	}
	return end
}

func (b box) wantStill(t *testing.T, name string) {
	t.Helper()
	size := func() int64 {
		entry, err := b.Stat(t.Context(), At(name))
		must(t, err)
		return entry.Size
	}
	for range 10 {
		before := size()
		if time.Sleep(600 * time.Millisecond); size() == before {
			return
		}
	}
	t.Error("the command's child is still running")
}

func (b box) killsAtTimeout(t *testing.T) {
	// On a busy machine a short timeout can pass before the child has started.
	for timeout := time.Second; timeout < patience; timeout *= 3 {
		got := b.exec(t, sandbox.Command{Line: ticking("timed"), Timeout: timeout})
		if !got.TimedOut || got.ExitCode != 137 {
			t.Fatalf("got %+v, want a timeout with exit code 137", got)
		}
		if errOf(b.Stat(t.Context(), At("timed"))) == nil && string(got.Stdout) == "begun\n" {
			b.wantStill(t, "timed")
			return
		}
	}
	t.Error("what the command printed before its timeout was lost")
}

func (b box) killsOnCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	done := b.startTicking(ctx, t, "cancelled")
	cancel()
	wantErr(t, "a cancelled command", await(t, done).err, context.Canceled)
	b.wantStill(t, "cancelled")
}

func (b box) capsOutput(t *testing.T) {
	got := b.exec(t, sandbox.Command{Line: "head -c 8000000 /dev/zero; echo end >&2; exit 7"})
	if len(got.Stdout) != sandbox.MaxOutput || !got.Truncated || string(got.Stderr) != "end\n" || got.ExitCode != 7 {
		t.Errorf("got %d bytes, truncated %v, stderr %q, exit code %d", len(got.Stdout), got.Truncated, got.Stderr, got.ExitCode)
	}
	got = b.exec(t, sandbox.Command{Line: fmt.Sprintf("head -c %d /dev/zero >&2", sandbox.MaxOutput)})
	if len(got.Stderr) != sandbox.MaxOutput || got.Truncated {
		t.Errorf("output of exactly the limit: got %d bytes, truncated %v", len(got.Stderr), got.Truncated)
	}
}

func (b box) refusesPipe(t *testing.T) {
	b.sh(t, "mkdir special && mkfifo special/pipe && ln -s pipe special/link && echo kept > special/z.txt")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	entry, err := b.Stat(ctx, At("special/pipe"))
	if listed := list(t, b, At("special"))["pipe"]; err != nil || entry.Type != workspace.TypeOther || listed.Type != workspace.TypeOther {
		t.Errorf("Stat = %+v, %v; listed as %+v", entry, err, listed)
	}
	for _, path := range []workspace.Path{At("special/pipe"), At("special/link")} {
		wantCode(t, "open", errOf(b.Open(ctx, path)), errs.CodeInvalid)
		wantCode(t, "list", b.List(ctx, path, ignore), errs.CodeInvalid)
	}
	items, err := Collect(b.Export(ctx))
	must(t, err)
	var seen []string
	for _, item := range items {
		if item.Path.Parent() == At("special") {
			seen = append(seen, string(item.Type))
		}
	}
	if len(seen) != 3 || !strings.Contains(fmt.Sprint(seen), string(workspace.TypeOther)) {
		t.Errorf("the export holds %v, want a file, a link, and the pipe as other", seen)
	}
}
