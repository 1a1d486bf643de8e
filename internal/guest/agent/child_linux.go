package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
)

// child is a process that the guest started.
type child struct {
	id       process.ID
	pid      int
	family   *family
	terminal bool
	started  time.Time
	stdin    *os.File
	outputs  []*os.File
	// drained counts the outputs that may still hold what it wrote before it ended.
	drained        sync.WaitGroup
	deadline, idle *time.Timer
	idleFor        time.Duration
	killsBefore    int64
	writing        chan struct{}
	*output
	// cell is nil for a command.
	cell *cell

	// released is guarded by the host's lock, and the rest by the output's.
	released time.Time
	reaped   bool
	// cause is why it was last signalled, and sent the signal.
	cause process.Cause
	sent  process.Signal
	// sweeping means that all that it started must end with it.
	sweeping bool
}

func newChild(id process.ID, spec process.Spec) *child {
	return &child{
		id: id, terminal: spec.Terminal != process.Size{}, started: time.Now(), idleFor: spec.IdleTimeout,
		writing: make(chan struct{}, 1), output: newOutput(spec.Lossless || spec.Program != nil || spec.Cell != nil),
	}
}

func (c *child) run(spec process.Spec, secrets process.Secrets) {
	c.deadline, c.idle = c.killAfter(spec.Timeout, process.CauseTimeout), c.killAfter(spec.IdleTimeout, process.CauseIdle)
	c.drained.Add(len(c.outputs))
	for stream, file := range c.outputs {
		go c.pump(process.Stream(stream), file, secrets.Finder()) //nolint:gosec // There are two.
	}
}

// pump reads an output for as long as anything holds it open. What a background
// child writes after the process has ended is dropped, so that it lives on.
func (c *child) pump(stream process.Stream, from *os.File, secrets *process.Finder) {
	defer from.Close()
	buffer := make([]byte, process.MaxChunk)
	keep := func(data []byte) {
		c.append(process.Chunk{Stream: stream, At: time.Since(c.started), Data: data, Secrets: secrets.Find(data)})
	}
	n, err := from.Read(buffer)
	for ; err == nil; n, err = from.Read(buffer) {
		keep(buffer[:n])
		time.Sleep(c.restAfter(n))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && from.SetReadDeadline(time.Time{}) == nil {
		const largestPipe = 1 << 20
		for left := largestPipe; left > 0; left -= n {
			if n = readNow(from, buffer); n <= 0 {
				break
			}
			keep(buffer[:n])
		}
	}
	c.drained.Done()
	for {
		if _, err := from.Read(buffer); err != nil {
			return
		}
	}
}

// readNow does not wait for more.
func readNow(from *os.File, buffer []byte) (n int) {
	if raw, err := from.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	return n
}

// finish records the exit, after the last of the output.
func (c *child) finish(status syscall.WaitStatus, ranOutOfMemory func() bool, endStep func(process.ID) *journal.Outcome) {
	c.deadline.Stop()
	c.idle.Stop()
	exit := process.Exit{Code: status.ExitStatus(), Took: time.Since(c.started)}
	if status.Signaled() {
		exit.Code, exit.Cause = 128+int(status.Signal()), process.CauseSignal
	}
	c.mu.Lock()
	c.reaped = true
	// One that handles a signal and then succeeds has ended by itself.
	endedByUs := c.sweeping || c.cause != "" && exit.Code != 0
	c.sweeping = endedByUs
	told := 0
	if c.sent == process.Terminate {
		told = c.pid
	}
	if endedByUs {
		exit.Cause = c.cause
	} else if exit.Code == process.KilledCode && ranOutOfMemory() {
		exit.Cause = process.CauseOutOfMemory
	}
	c.mu.Unlock()
	if endedByUs {
		// Nobody hears that it was stopped until all that it started is gone.
		c.family.terminate(process.StopGrace, told)
		exit.Survivors = c.family.await()
	}
	for _, file := range c.outputs {
		_ = file.SetReadDeadline(time.Now())
	}
	c.drained.Wait()
	if !c.terminal {
		_ = c.stdin.Close()
	}
	exit.Journal = endStep(c.id)
	c.end(exit)
}

// input takes one writer at a time, so that their bytes do not mix.
func (c *child) input(ctx context.Context, from io.Reader, last bool) error {
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.idleFor > 0 {
		c.idle.Reset(c.idleFor)
	}
	_ = c.stdin.SetWriteDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = c.stdin.SetWriteDeadline(time.Now()) })()
	_, err := io.Copy(struct{ io.Writer }{c.stdin}, from)
	switch {
	case err != nil:
		return refuse("the command takes no input: it has ended, has closed its input, or was started without stdin")
	case last && c.terminal:
		_, err = c.stdin.Write([]byte{4}) // Ctrl-D.
	case last:
		_ = c.stdin.Close()
	}
	return err
}

func (c *child) describe(w http.ResponseWriter, _ *http.Request) error {
	c.mu.Lock()
	status := process.Status{PID: c.pid, Printed: c.total}
	c.mu.Unlock()
	return json.NewEncoder(w).Encode(status)
}
