package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// interruptEvery is how often a cell is interrupted again, since a kernel may have to let a signal go.
const interruptEvery = 200 * time.Millisecond

// kernel is the process that runs a context's cells.
type kernel struct {
	pid int
	// name stands for it in lists of processes, and origin is its own between cells.
	name     string
	origin   process.ID
	requests *os.File
	// exited is closed once status is set.
	exited chan struct{}
	status syscall.WaitStatus
	// answered takes the last line of each cell. It is closed when no more can come.
	answered chan cellDone

	// mu keeps the order of what is read from its outputs, and guards running.
	mu      sync.Mutex
	outputs [2]*os.File
	buffer  []byte
	// running is nil between cells, when all output is dropped.
	running *child
	// midLine means that the results so far end inside a line.
	midLine bool
}

type cellDone struct {
	Type   string
	Status int
	Error  string
}

// findKernel returns the interpreter's path, or "" if a server of the image's own is to run the cell.
func findKernel(spec process.Spec) (string, error) {
	path := cmp.Or(spec.Env["PATH"], os.Getenv("PATH"))
	for _, name := range spec.Cell.Kernel.Programs {
		for dir := range strings.SplitSeq(path, ":") {
			if program, err := exec.LookPath(dir + "/" + name); err == nil {
				return program, nil
			}
		}
	}
	if hasOwnServer() {
		return "", nil
	}
	if programs := spec.Cell.Kernel.Programs; len(programs) > 0 {
		return "", refuse("a cell in %s needs %s, which the sandbox does not have", spec.Cell.Language, programs[0])
	}
	return "", refuse("%s", process.UnknownLanguage(spec.Cell.Language))
}

func (h *host) startKernel(program string, spec process.Spec) (_ *kernel, err error) {
	var ours, theirs []*os.File
	defer func() {
		closeAll(theirs)
		if err != nil {
			closeAll(ours)
		}
	}()
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	theirs = append(theirs, stdin)
	// These are its output, its errors, its requests, its answers and its source.
	for _, itReads := range []bool{false, false, true, false, true} {
		near, far, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if itReads {
			near, far = far, near
		}
		ours, theirs = append(ours, near), append(theirs, far)
	}
	k := &kernel{
		name:     fmt.Sprintf("the %s kernel of context %s", spec.Cell.Language, spec.Cell.Context),
		origin:   "context:" + process.ID(spec.Cell.Context),
		requests: ours[2],
		exited:   make(chan struct{}),
		answered: make(chan cellDone, 1),
		outputs:  [2]*os.File{ours[0], ours[1]},
		buffer:   make([]byte, process.MaxChunk),
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.origins.add(k.origin)
	args := append([]string{program}, spec.Cell.Kernel.Args...)
	if k.pid, err = forkExec(k.origin, args, spec, theirs); err != nil {
		return nil, explainSpawn(err, dirOf(spec))
	}
	h.kernels[k.pid] = k
	go func() {
		defer ours[4].Close()
		_, _ = ours[4].WriteString(spec.Cell.Kernel.Source) // A kernel that does not read it has ended, which is seen.
	}()
	go k.pump(process.Stdout)
	go k.pump(process.Stderr)
	go k.readAnswers(ours[3])
	return k, nil
}

// pump reads under the lock, so that nothing is still on its way when a cell ends.
func (k *kernel) pump(stream process.Stream) {
	defer k.outputs[stream].Close()
	raw, err := k.outputs[stream].SyscallConn()
	for open := true; open && err == nil; {
		err = raw.Read(func(descriptor uintptr) bool {
			k.mu.Lock()
			defer k.mu.Unlock()
			n, err := syscall.Read(int(descriptor), k.buffer)
			if n > 0 && k.running != nil {
				k.running.print(stream, k.buffer[:n])
			}
			open = n != 0
			return !errors.Is(err, syscall.EAGAIN)
		})
	}
}

// drain, which needs the lock, takes what has been printed so far.
func (k *kernel) drain() {
	const largestPipe = 1 << 20
	for stream, file := range k.outputs {
		for left := largestPipe; left > 0; {
			n := readNow(file, k.buffer)
			if n <= 0 {
				break
			}
			if k.running != nil {
				k.running.print(process.Stream(stream), k.buffer[:n]) //nolint:gosec // There are two.
			}
			left -= n
		}
	}
}

// readAnswers passes results on piece by piece, so that the guest never holds a large one.
func (k *kernel) readAnswers(from *os.File) {
	defer close(k.answered)
	defer from.Close()
	go func() {
		<-k.exited
		_ = k.requests.Close()
		_ = from.SetReadDeadline(time.Now().Add(100 * time.Millisecond)) // A child that it forked may hold the pipe.
	}()
	lines := bufio.NewReaderSize(from, process.MaxChunk)
	for {
		part, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
		k.takeAnswer(part, err == nil)
	}
}

func (k *kernel) takeAnswer(part []byte, endsLine bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var done cellDone
	if !k.midLine {
		k.drain()
		if bytes.Contains(part[:min(len(part), 20)], []byte(`"done"`)) {
			_ = json.Unmarshal(part, &done) // Anything else is passed on, and the server drops it.
		}
	}
	k.midLine = !endsLine
	switch {
	case k.running == nil:
	case done.Type == "done":
		k.running = nil
		k.answered <- done
	default:
		k.running.print(process.Results, part)
	}
}

func (k *kernel) hasExited() bool {
	select {
	case <-k.exited:
		return true
	default:
		return false
	}
}

func (k *kernel) send(signal syscall.Signal) {
	if !k.hasExited() {
		_ = syscall.Kill(k.pid, signal)
	}
}

// end also kills what its cells have left in its process group.
func (k *kernel) end() {
	if !k.hasExited() {
		_ = syscall.Kill(-k.pid, syscall.SIGKILL)
	}
	select {
	case <-k.exited:
	case <-time.After(process.DyingTime):
	}
}

// runInKernel starts the context's kernel if it has none.
func (h *host) runInKernel(c *child, program string) process.Exit {
	queue, spec := c.cell.context, c.cell.spec
	end := &process.CellEnd{Ran: true}
	killsBefore := h.outOfMemoryKills()
	err := h.beginStepOf(c, func() (pid int, err error) {
		if queue.kernel == nil || queue.kernel.hasExited() {
			end.FoundLost = queue.hadKernel || spec.Cell.HadState
			queue.count = 0
			if queue.kernel, err = h.startKernel(program, spec); err != nil {
				return 0, err
			}
			queue.hadKernel = true
		}
		return queue.kernel.pid, nil
	})
	if err != nil {
		c.printError("KernelError", err.Error())
		return process.Exit{Code: 1, Cell: &process.CellEnd{Error: "KernelError"}}
	}
	queue.count++
	c.printBegun(queue.count, end.FoundLost)

	k := queue.kernel
	started := familyOfCell(c.id, k.pid)
	markFor(c.id).give(k.pid)
	k.mu.Lock()
	k.drain()
	k.running = c
	k.mu.Unlock()
	go func() { _, _ = k.requests.Write(spec.Cell.Request) }() // It fails only if the kernel ends, which is seen.

	done, answered := k.await(c.cell, started)
	exit := process.Exit{Code: done.Status, Cell: end}
	end.Error = done.Error
	if answered {
		markFor(k.origin).give(k.pid)
	} else {
		exit = k.explainEnd(c, end, func() bool { return h.outOfMemoryKills() > killsBefore })
	}
	select {
	case <-c.cell.interrupted:
		if exit.Code == 1 {
			exit.Code = interruptedCode
		}
		// Nobody hears that it was stopped until all that it started is gone.
		started.terminate(process.StopGrace, 0)
		exit.Survivors = started.await()
	default:
	}
	return exit
}

// await reports false if the kernel ended first.
func (k *kernel) await(c *cell, started *family) (done cellDone, answered bool) {
	interrupted, killed, dropped := c.interrupted, c.killed, c.context.dropped
	var again <-chan time.Time
	for {
		select {
		case done, answered = <-k.answered:
			return done, answered
		case <-interrupted:
			interrupted = nil
			again = time.Tick(interruptEvery)
			k.send(syscall.SIGINT)
			started.terminate(process.StopGrace, 0)
		case <-again:
			k.send(syscall.SIGINT)
		case <-killed:
			killed = nil
			k.send(syscall.SIGKILL)
			started.kill()
		case <-dropped:
			dropped = nil
			k.end()
		}
	}
}

// explainEnd is for a cell during which the kernel ended, or stopped answering.
func (k *kernel) explainEnd(c *child, end *process.CellEnd, ranOutOfMemory func() bool) process.Exit {
	select {
	case <-k.exited:
	case <-time.After(time.Second):
		k.end()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drain()
	k.running = nil
	if k.midLine {
		c.print(process.Results, []byte("\n"))
	}
	exit := process.Exit{Code: process.KilledCode, Cell: end}
	how := "it was killed"
	if k.hasExited() && k.status.Signaled() {
		exit.Code, exit.Cause = 128+int(k.status.Signal()), process.CauseSignal
		how = "signal: " + k.status.Signal().String()
	} else if k.hasExited() {
		exit.Code = k.status.ExitStatus()
		how = fmt.Sprint("exit status ", exit.Code)
	}
	if exit.Code == process.KilledCode && ranOutOfMemory() {
		exit.Cause = process.CauseOutOfMemory
		how = "out of memory"
	}
	select {
	case <-c.cell.context.dropped:
		end.Error = process.ContextRestarting
		c.printError(process.ContextRestarting, "the context was restarted or removed")
		return process.Exit{Code: 1, Cell: end}
	default:
	}
	end.KernelEnded = true
	if exit.Code != 0 {
		end.Error = "KernelEnded"
		c.printError(end.Error, fmt.Sprintf("the kernel ended (%s), and the context's variables are gone", how))
	}
	return exit
}
