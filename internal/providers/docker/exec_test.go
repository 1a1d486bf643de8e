package docker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestCommands(t *testing.T) {
	scenarios{
		"see nothing of the shell that runs them": seeNoWrapper,
		"may leave a server running":              leaveServers,
		"die at their timeout whatever they do":   dieAtTheirTimeout,
		"go on after a pause":                     goOnAfterAPause,
		"may print a gibibyte":                    printAGibibyte,
	}.run(t)
}

func seeNoWrapper(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	result, err := b.Exec(t.Context(), sandbox.Command{
		Line: `echo "$name $PATH $IFS"`, Env: map[string]string{"name": "it's", "PATH": "/nowhere"}, Dir: workspace.Root, Timeout: patience,
	})
	must(t, err)
	equal(t, "environment", strings.TrimSpace(string(result.Stdout)), "it's /nowhere")
	equal(t, "open files", b.sh("ls /proc/$$/fd; true"), "0\n1\n2")
	result = b.exec("kill -INT $$")
	equal(t, "exit code of an interrupt", result.ExitCode, 130)
	result = b.exec("echo last >&2; kill -9 $$")
	equal(t, "stderr of a killed command", string(result.Stderr), "last\n")
	result = b.exec("echo bye; kill 0")
	equal(t, "exit code after kill 0", result.ExitCode, 143)
	equal(t, "output before kill 0", string(result.Stdout), "bye\n")
	b.exec("killall sleep")
	b.expectState(sandbox.StateRunning)
}

func leaveServers(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	pid := b.sh("sleep 3600 & echo $!")
	b.sh("timeout 2 yes & true")
	b.sh("kill -0 " + pid)
}

func printAGibibyte(t *testing.T, engine *dockertest.Engine) {
	result := create(t, engine, docker.Options{}).exec("dd if=/dev/zero bs=1M count=1024; exit 3")
	equal(t, "bytes kept", len(result.Stdout), sandbox.MaxOutput)
	equal(t, "truncated", result.Truncated, true)
	equal(t, "exit code", result.ExitCode, 3)
}

func dieAtTheirTimeout(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{Pids: 24})
	for _, line := range []string{
		"sleep 1000 & kill -STOP 0",
		"(while :; do sleep 1000 & done); while :; do :; done",
	} {
		result, err := b.Exec(t.Context(), sandbox.Command{Line: line, Dir: workspace.Root, Timeout: 500 * time.Millisecond})
		must(t, err)
		equal(t, line+": timed out", result.TimedOut, true)
		equal(t, line+": survivors", b.exec("ps | grep 'sleep 100[0]'").ExitCode, 1)
	}
}

func goOnAfterAPause(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	ended := make(chan string)
	go func() {
		defer close(ended)
		ended <- b.sh("touch begun; until [ -e finish ]; do sleep 0.1; done; echo done")
	}()
	testenv.Eventually(t, patience, "it began", func() bool { return len(b.list(workspace.Root)) == 1 })
	b.become(sandbox.StatePaused)
	b.list(workspace.Root)
	time.Sleep(1200 * time.Millisecond) // Longer than a read would wait for a frozen shell.
	must(t, b.p.Resume(t.Context(), b.id))
	b.sh("touch finish")
	equal(t, "output", <-ended, "done")
}
