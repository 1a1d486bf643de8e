package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	exitKilled = 137
	// killGrace is how long a killed command has to go, and its output to arrive.
	killGrace = 5 * time.Second
)

// runCommand takes a folder, a program and its arguments. It keeps the shell's own
// remarks, such as "Killed", out of the command's output.
const runCommand = `_sb_run() {
	exec 5>&2 2>/dev/null
	(exec 2>&5 5>&-; cd "$1" && shift && exec "$@")
	set -- $?
	exec 2>&5
	return $1
}
_sb_run `

// Rescue is what a command needs of the provider when its own shell cannot help.
type Rescue struct {
	// Run runs a script in a second shell.
	Run func(ctx context.Context, script string)
	// ExitCode returns that of a shell which died with its command, as it does after
	// `kill 0`. It is zero if that is not known.
	ExitCode func(context.Context) int
}

// Exec implements [sandbox.Workspace], as the shell's only job.
func (sh *Shell) Exec(ctx context.Context, cmd sandbox.Command, rescue Rescue) (sandbox.ExecResult, error) {
	// In a subshell, so that the functions' variables never reach the command.
	output, err := sh.Run(ctx, cmd.Dir, "("+Functions+"\nenter "+shellfs.Quote(cmd.Dir)+") && echo $$")
	if err != nil {
		return sandbox.ExecResult{}, err
	}
	group, err := strconv.Atoi(strings.TrimSpace(output))
	if err != nil {
		return sandbox.ExecResult{}, fmt.Errorf("the container's shell gave %.100q as its process id", output)
	}

	sh.Frozen = nil // A pause only suspends a command, which goes on afterwards.
	running := sh.start(context.WithoutCancel(ctx), commandScript(cmd))
	running.background = true
	var stdout sandbox.Output
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(&stdout, running)
		<-running.stderrDone
		ended <- err
	}()

	var result sandbox.ExecResult
	limit, cancel := context.WithTimeout(ctx, cmd.Timeout)
	defer cancel()
	select {
	case err := <-ended:
		if exit, ok := errors.AsType[*shellfs.ExitError](err); ok {
			result.ExitCode = exit.Status
		} else if err != nil {
			if result.ExitCode = rescue.ExitCode(ctx); result.ExitCode == 0 {
				return sandbox.ExecResult{}, fmt.Errorf("%w: %w", ErrLost, err)
			}
		}
	case <-limit.Done():
		sh.kill(context.WithoutCancel(ctx), rescue, group, ended)
		if ctx.Err() != nil {
			return sandbox.ExecResult{}, ctx.Err()
		}
		result.ExitCode, result.TimedOut = exitKilled, true
	}
	result.Stdout, result.Stderr = stdout.Bytes, running.stderr.Bytes
	result.StdoutTail, result.StderrTail = stdout.Tail(), running.stderr.Tail()
	result.Truncated = stdout.Truncated || running.stderr.Truncated
	return result, nil
}

// ErrLost means that a command had begun, and its end is not known.
var ErrLost = errors.New("the connection to the command was lost")

func commandScript(cmd sandbox.Command) string {
	var env strings.Builder
	if len(cmd.Env) > 0 {
		env.WriteString("env --") // Unlike export, it takes any name.
	}
	for name, value := range cmd.Env {
		env.WriteString(" " + shellfs.Quote(name+"="+value))
	}
	return runCommand + shellfs.Quote(cmd.Dir) + " " + env.String() + " /bin/sh -c " + shellfs.Quote(cmd.Line)
}

// kill ends a command's process group, and returns once its output has stopped.
func (sh *Shell) kill(ctx context.Context, rescue Rescue, group int, ended <-chan error) {
	_ = sh.conn.CloseWrite() // The watcher's signal. A broken connection is one too.
	select {
	case <-ended:
		return
	case <-time.After(killGrace):
	}
	// The command has killed or stopped its watcher.
	ctx, cancel := context.WithTimeout(ctx, killGrace)
	defer cancel()
	rescue.Run(ctx, fmt.Sprintf("kill -9 -%d", group))
	sh.Close()
	<-ended
}
