// Package shell keeps one exec of /bin/sh open in a container, and reads files through
// it. It serves where there can be no guest: in a sandbox that is another program's,
// paused or broken. A provider supplies only the connection.
package shell

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// frozenCheckEvery is how soon a job notices that its container was paused.
const frozenCheckEvery = time.Second

// ErrEnded means that the shell died, or never started, before a job's end.
var ErrEnded = errors.New("the shell in the container ended early")

// Conn is a provider's connection to one exec of /bin/sh. Writes go to its standard input.
type Conn interface {
	io.WriteCloser
	// Receive copies the output until the exec ends. An error says why it could not run.
	Receive(stdout, stderr io.Writer) error
}

// Shell takes jobs on its standard input, one at a time. Scripts sent that way may
// hold any bytes, where an engine's API takes UTF-8 only, and they stay out of its logs.
//
// The shell outlives each job, because Docker drops the output that a slow
// client has not read two seconds after a process exits.
type Shell struct {
	// Frozen, if set, reports whether the container is paused.
	Frozen func(context.Context) bool

	conn Conn
	// mark ends a job's output on both streams.
	mark           string
	stdout, stderr *bufio.Reader
	// life ends when the shell is closed, with the reason as its cause.
	life  context.Context
	abort context.CancelCauseFunc
}

// New takes over a connection.
func New(conn Conn) *Shell {
	stdout, toStdout := io.Pipe()
	stderr, toStderr := io.Pipe()
	sh := &Shell{
		conn: conn, mark: rand.Text(),
		stdout: bufio.NewReaderSize(stdout, 64<<10), stderr: bufio.NewReader(stderr),
	}
	sh.life, sh.abort = context.WithCancelCause(context.Background())
	end := func(cause error) {
		toStdout.CloseWithError(cause)
		toStderr.CloseWithError(cause)
	}
	context.AfterFunc(sh.life, func() {
		end(context.Cause(sh.life))
		_ = conn.Close()
	})
	go func() { end(cmp.Or(conn.Receive(toStdout, toStderr), ErrEnded)) }()
	return sh
}

// Close ends the shell, and kills a job that has not finished.
func (sh *Shell) Close() { sh.abort(ErrEnded) }

// Exit ends an idle shell, and waits until the provider has seen it end.
func (sh *Shell) Exit(ctx context.Context) {
	defer sh.Close()
	_, _ = io.Copy(io.Discard, sh.send(ctx, "exit\n")) // It ends with ErrEnded.
}

// start runs a script with no input. Closing a connection stops nothing by
// itself, so a watcher kills the exec's process group when its input ends.
func (sh *Shell) start(ctx context.Context, script string) *job {
	return sh.send(ctx, `{ exec 3<&0; (read -r _sb_end <&3; kill -9 -$$) >/dev/null 2>&1 & _sb_watcher=$!
{ `+script+`
} </dev/null 3<&-; _sb_status=$?; { kill -9 $_sb_watcher; wait $_sb_watcher; } 2>/dev/null; `+sh.report()+"; }\n")
}

func (sh *Shell) report() string {
	return fmt.Sprintf(`echo %[1]s0 >&2; echo %[1]s$_sb_status`, sh.mark)
}

func (sh *Shell) send(ctx context.Context, text string) *job {
	j := &job{stdout: section{from: sh.stdout, mark: []byte(sh.mark)}, stderrDone: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(j.stderrDone)
		_, _ = io.Copy(&j.stderr, &section{from: sh.stderr, mark: []byte(sh.mark)}) // Stdout fails in the same way.
	}()
	go sh.supervise(ctx, j.done, sh.Frozen)
	_, _ = io.WriteString(sh.conn, text) // What the shell said as it ended explains more.
	return j
}

// supervise closes the shell if a job's context ends or its container freezes.
func (sh *Shell) supervise(ctx context.Context, done <-chan struct{}, frozen func(context.Context) bool) {
	ticker := time.NewTicker(frozenCheckEvery)
	defer ticker.Stop()
	for {
		var cause error
		select {
		case <-done:
			return
		case <-sh.life.Done():
			return
		case <-ctx.Done():
			cause = ctx.Err()
		case <-ticker.C:
			if frozen == nil || !frozen(ctx) {
				continue
			}
			cause = sandbox.ErrPaused
		}
		select {
		case <-done: // The shell may be on its next job by now.
		default:
			sh.abort(cause)
		}
		return
	}
}
