// Package child runs work on hostile input in a process of its own, so that a
// library which crashes, loops or asks for all memory takes only that process down.
//
// The child is this program again. It has no environment, needs no file, and talks
// only to its parent. It serves one job, so nothing passes from one file's reader
// to the next.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"
)

// Limits on children.
const (
	// MaxMemory is how much a child may add to what it has at its start.
	MaxMemory = 128 << 20
	// MaxRunning is how many work at once. Other jobs wait.
	MaxRunning = 8
)

// The errors for a child that gave no answer. They complete the sentence
// "This cannot be shown: …".
var (
	ErrMemory  = fmt.Errorf("reading it takes more memory than the limit of %s", humanize.IBytes(MaxMemory))
	ErrCrashed = errors.New("the process that was reading it ended unexpectedly, so it may be damaged")
)

var running = semaphore.NewWeighted(MaxRunning)

// Run gives talk a connection to a new child, and kills the child when talk returns
// or ctx ends. Talk returns an error only if the connection fails.
func Run(ctx context.Context, talk func(*Conn) error) error {
	if err := running.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer running.Release(1)
	p, err := spare.take()
	if err != nil {
		return fmt.Errorf("no process could be started to read it (%w)", err)
	}
	defer func() {
		p.stop()
		go spare.refill()
	}()
	defer context.AfterFunc(ctx, p.kill)()
	if err := talk(p.conn); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.causeOfDeath()
}

// process is a child, as its parent sees it.
type process struct {
	cmd    *exec.Cmd
	conn   *Conn
	stderr firstBytes
	exited chan struct{}
}

// environment is all that a child is told. With cgo, the C library would otherwise
// reserve a large arena for each thread, which counts against the cap.
var environment = []string{"GOMAXPROCS=2", "MALLOC_ARENA_MAX=1", "GOTRACEBACK=none"}

func start() (*process, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	childIn, toChild, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	fromChild, childOut, err := os.Pipe()
	if err != nil {
		toChild.Close()
		return nil, err
	}
	defer childOut.Close()

	p := &process{conn: newConn(fromChild, toChild), exited: make(chan struct{})}
	p.cmd = &exec.Cmd{
		Path:   program,
		Args:   []string{processName},
		Env:    environment,
		Dir:    "/",
		Stdin:  childIn,
		Stdout: childOut,
		Stderr: &p.stderr,
		// Ctrl-C lets the server finish its requests, so it must not reach their children.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.cmd.Start(); err != nil {
		p.conn.close()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // causeOfDeath reads the status.
		close(p.exited)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have exited already.
}

func (p *process) stop() {
	p.kill()
	p.conn.close()
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// outOfMemory is how Go's runtime says that the kernel has refused it memory.
var outOfMemory = []string{"out of memory", "cannot allocate memory", "address space collisions"}

func (p *process) causeOfDeath() error {
	p.kill()
	<-p.exited
	if p.cmd.ProcessState.ExitCode() == exitMemory {
		return ErrMemory
	}
	for _, words := range outOfMemory {
		if bytes.Contains(p.stderr, []byte(words)) {
			return ErrMemory
		}
	}
	return ErrCrashed
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	const most = 4 << 10
	*b = append(*b, p[:min(len(p), most-len(*b))]...)
	return len(p), nil
}

// spareLifetime is how long a child that was started ahead waits for a job.
const spareLifetime = 10 * time.Minute

// spare hides the time that this program takes to start, which is longer than most jobs.
var spare spareProcess

// spareProcess holds at most one child that has not had a job yet.
type spareProcess struct {
	mu      sync.Mutex
	process *process
	expiry  *time.Timer
}

// take returns the spare child, or else starts one.
func (s *spareProcess) take() (*process, error) {
	s.mu.Lock()
	p, expiry := s.process, s.expiry
	s.process = nil
	s.mu.Unlock()
	if p == nil {
		return start()
	}
	if expiry.Stop() && p.alive() {
		return p, nil
	}
	p.stop()
	return start()
}

func (s *spareProcess) refill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		return
	}
	p, err := start()
	if err != nil {
		return // The next job tries again, and reports the failure.
	}
	s.process = p
	s.expiry = time.AfterFunc(spareLifetime, p.stop)
}
