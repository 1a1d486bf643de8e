package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
)

// A cell is followed, stopped and journaled like any child, but has no process of its own.
// kernel_linux.go runs it in its context's kernel, and cell_server_linux.go in an image's own server.

// interruptedCode is the exit code of a cell that was interrupted.
const interruptedCode = 130

// cellContext is a queue of cells. All but last and dropped belongs to the cell whose turn it is.
type cellContext struct {
	// last is closed when the latest cell has ended. It is guarded by the host's lock.
	last chan struct{}
	// dropped is closed when the context is removed.
	dropped chan struct{}

	kernel *kernel
	// count numbers the kernel's cells, and hadKernel stays set when that ends.
	count     int
	hadKernel bool
	// serversID names it at the image's own server.
	serversID string
}

// cell is the part of a child that makes it one.
type cell struct {
	spec    process.Spec
	context *cellContext
	finders [process.Streams]*process.Finder
	// interrupted and killed are closed when it is asked to end, and when its time to do so is up.
	interrupted, killed chan struct{}
	interrupt, kill     func()
}

func newSignal() (fired chan struct{}, fire func()) {
	fired = make(chan struct{})
	return fired, sync.OnceFunc(func() { close(fired) })
}

// startCell refuses at once what could never run. It does nothing for an id that it has seen.
func (h *host) startCell(id process.ID, spec process.Spec) (*child, error) {
	if known := h.find(id); known != nil {
		return known, nil
	}
	program, err := findKernel(spec)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byID[id] != nil {
		return h.byID[id], nil
	}
	if len(h.byID)-len(h.ended) >= maxRunning {
		return nil, refuse("%d commands and cells are running, which is the limit for one sandbox", maxRunning)
	}
	queue := h.contexts[spec.Cell.Context]
	if queue == nil {
		if err := checkStart(dirOf(spec), spec.Program); err != nil {
			return nil, err
		}
		queue = &cellContext{last: make(chan struct{}), dropped: make(chan struct{})}
		close(queue.last)
		h.contexts[spec.Cell.Context] = queue
	}
	c := newChild(id, spec)
	c.cell = &cell{spec: spec, context: queue}
	c.cell.interrupted, c.cell.interrupt = newSignal()
	c.cell.killed, c.cell.kill = newSignal()
	secrets := h.secrets.admit(spec.Secrets())
	for stream := range c.cell.finders {
		c.cell.finders[stream] = secrets.Finder()
	}
	c.deadline = c.killAfter(spec.Timeout, process.CauseTimeout)
	h.origins.add(id)
	h.byID[id] = c
	h.holds++
	turn, ended := queue.last, make(chan struct{})
	queue.last = ended
	go func() {
		h.endCell(c, h.runCell(c, program, turn))
		<-turn
		close(ended)
	}()
	return c, nil
}

// runCell takes an empty program for the image's own server.
func (h *host) runCell(c *child, program string, turn <-chan struct{}) process.Exit {
	select {
	case <-turn:
	case <-c.cell.interrupted:
		c.printError("Interrupted", "the cell was stopped while it waited for its turn")
		return process.Exit{Code: interruptedCode, Cell: &process.CellEnd{}}
	}
	select {
	case <-c.cell.context.dropped:
		c.printError(process.ContextRestarting, "the context was restarted or removed")
		return process.Exit{Code: 1, Cell: &process.CellEnd{Error: process.ContextRestarting}}
	default:
	}
	if program == "" {
		return h.passCellOn(c)
	}
	return h.runInKernel(c, program)
}

// beginStepOf makes a cell a step, if its spec asks for that. Start returns the process that does its work.
func (h *host) beginStepOf(c *child, start func() (pid int, err error)) error {
	if c.cell.spec.Step == nil {
		_, err := start()
		return err
	}
	step := *c.cell.spec.Step
	step.ID = journal.StepID(c.id)
	return h.journal.BeginProcess(step, start)
}

func (h *host) endCell(c *child, exit process.Exit) {
	c.deadline.Stop()
	exit.Took = time.Since(c.started)
	exit.Journal = h.endStep(c.id)
	c.mu.Lock()
	c.reaped = true
	if exit.Code != 0 {
		exit.Cause = cmp.Or(c.cause, exit.Cause)
	}
	c.mu.Unlock()
	c.end(exit)
	h.mu.Lock()
	h.ended = append(h.ended, c)
	h.holds--
	h.lastUsed = time.Now()
	h.mu.Unlock()
	h.forgetOld()
}

// stopCell interrupts a cell, which keeps its context's variables. After grace it kills the kernel.
func (c *child) stopCell(grace time.Duration, cause process.Cause) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reaped {
		c.cause = cause
		c.stopWaiting()
		c.cell.interrupt()
		time.AfterFunc(grace, c.cell.kill)
	}
}

// signalCell spares the variables of a cell that only took too long, or whose caller left.
func (c *child) signalCell(name process.Signal, cause process.Cause) {
	if name == process.Kill && cause != process.CauseTimeout && cause != process.CauseHangUp {
		c.stopCell(0, cause)
		return
	}
	c.stopCell(process.StopGrace, cause)
}

// print takes one writer for each stream at a time.
func (c *child) print(stream process.Stream, data []byte) {
	for len(data) > 0 {
		part := data[:min(len(data), process.MaxChunk)]
		data = data[len(part):]
		secrets := c.cell.finders[stream].Find(part)
		c.append(process.Chunk{Stream: stream, At: time.Since(c.started), Data: part, Secrets: secrets})
	}
}

func (c *child) printBegun(count int, stateLost bool) {
	const line = `{"type":%q,"execution_count":%d,"state_lost":%t}` + "\n"
	c.print(process.Results, fmt.Appendf(nil, line, process.CellBegun, count, stateLost))
}

func (c *child) printError(name, value string) {
	line, _ := json.Marshal(map[string]string{ // It always marshals.
		"type":      "error",
		"name":      name,
		"value":     value,
		"traceback": name + ": " + value,
	})
	c.print(process.Results, append(line, '\n'))
}

// dropContext returns once its kernel is gone. Its next cell begins anew.
func (h *host) dropContext(_ http.ResponseWriter, r *http.Request) error {
	id := process.ContextID(r.PathValue("id"))
	h.mu.Lock()
	queue := h.contexts[id]
	delete(h.contexts, id)
	h.mu.Unlock()
	if queue == nil {
		return nil
	}
	close(queue.dropped)
	<-queue.last
	if queue.kernel != nil {
		queue.kernel.end()
	}
	if queue.serversID != "" {
		dropAtServer(r.Context(), queue.serversID)
	}
	return nil
}
