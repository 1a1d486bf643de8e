package providertest

import (
	"context"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Host implements [sandbox.Hosts]. Its commands are "true", "echo WORDS", "exit CODE"
// and "sleep SECONDS". Any other exits with 127.
func (m *Memory) Host(id sandbox.ID) sandbox.Host { return memoryHost{memoryWorkspace{m, id}} }

// Ready implements [sandbox.Hosts].
func (*Memory) Ready() bool { return true }

// Connected implements [sandbox.Hosts].
func (*Memory) Connected(sandbox.ID) bool { return false }

type memoryHost struct{ box memoryWorkspace }

// memoryProcess is the whole life of a command, which is known from its start.
type memoryProcess struct {
	output process.Chunk
	ends   time.Time
	exit   process.Exit
	// killed is closed when a signal ends it early.
	killed chan struct{}
}

func newMemoryProcess(spec process.Spec) *memoryProcess {
	p := &memoryProcess{ends: time.Now(), killed: make(chan struct{})}
	name, arg, _ := strings.Cut(string(spec.Line), " ")
	number, _ := strconv.ParseFloat(arg, 64)
	switch name {
	case "true", "exit":
		p.exit.Code = int(number)
	case "echo":
		p.output.Data = []byte(arg + "\n")
	case "sleep":
		p.exit.Took = time.Duration(number * float64(time.Second))
		if spec.Timeout > 0 && p.exit.Took > spec.Timeout {
			p.exit = process.Exit{Code: process.KilledCode, Cause: process.CauseTimeout, Took: spec.Timeout}
		}
		p.ends = p.ends.Add(p.exit.Took)
	default:
		p.exit.Code = 127
		p.output = process.Chunk{Stream: process.Stderr, Data: []byte(name + ": not found\n")}
	}
	return p
}

func (h memoryHost) with(ctx context.Context, id process.ID, use func(*memorySandbox, *memoryProcess)) error {
	return h.box.running(ctx, func(s *memorySandbox) error {
		p := s.processes[id]
		if p == nil {
			return process.ErrUnknown
		}
		use(s, p)
		return nil
	})
}

func (h memoryHost) Start(ctx context.Context, id process.ID, spec process.Spec) (process.Status, error) {
	return process.Status{}, h.box.running(ctx, func(s *memorySandbox) error {
		if s.processes[id] == nil {
			s.processes[id] = newMemoryProcess(spec)
		}
		return nil
	})
}

func (h memoryHost) Status(ctx context.Context, id process.ID) (status process.Status, err error) {
	err = h.with(ctx, id, func(_ *memorySandbox, p *memoryProcess) { status.Printed = p.output.End() })
	return status, err
}

func (h memoryHost) Follow(
	ctx context.Context, id process.ID, how process.Follow, visit func(process.Chunk) error,
) (exit process.Exit, err error) {
	var seen memoryProcess
	var deleted <-chan struct{}
	err = h.with(ctx, id, func(s *memorySandbox, p *memoryProcess) { seen, deleted = *p, s.deleted })
	if err == nil && seen.output.End() > how.From {
		err = visit(seen.output.From(how.From))
	}
	if err != nil || !time.Now().Before(seen.ends) {
		return seen.exit, err
	}
	select {
	case <-ctx.Done():
		return exit, context.Cause(ctx)
	case <-deleted:
	case <-seen.killed:
	case <-time.After(time.Until(seen.ends)):
	}
	err = h.with(ctx, id, func(_ *memorySandbox, p *memoryProcess) { exit = p.exit })
	return exit, err
}

func (h memoryHost) Signal(ctx context.Context, id process.ID, _ process.Signal, cause process.Cause) error {
	return h.with(ctx, id, func(_ *memorySandbox, p *memoryProcess) { p.kill(cause) })
}

func (h memoryHost) Stop(ctx context.Context, id process.ID, _ time.Duration) error {
	return h.Signal(ctx, id, process.Kill, process.CauseSignal)
}

// Its commands leave no processes behind.

func (memoryHost) Process(context.Context, int) (process.Info, error) {
	return process.Info{}, process.ErrUnknown
}

func (memoryHost) SignalProcess(context.Context, process.Identity, process.Signal, time.Duration) (int, error) {
	return 0, process.ErrUnknown
}

func (memoryHost) Writers(context.Context, []workspace.Path) ([]process.Writer, error) {
	return nil, nil
}

func (h memoryHost) Halt(ctx context.Context) error {
	return h.box.running(ctx, func(s *memorySandbox) error {
		for _, p := range s.processes {
			p.kill(process.CauseSignal)
		}
		return nil
	})
}

func (p *memoryProcess) kill(cause process.Cause) {
	if time.Now().Before(p.ends) {
		p.ends = time.Now()
		p.exit = process.Exit{Code: process.KilledCode, Cause: cause}
		close(p.killed)
	}
}

var errNotReal = errs.Errorf(errs.CodeUnsupported, "the provider's commands are not real")

func (memoryHost) AcceptOutbound(context.Context) (sandbox.OutboundConn, error) {
	return sandbox.OutboundConn{}, sandbox.ErrNoGuest
}

func (memoryHost) DropContext(context.Context, process.ContextID) error     { return nil }
func (memoryHost) Release(context.Context, process.ID) error                { return nil }
func (memoryHost) Input(context.Context, process.ID, io.Reader, bool) error { return errNotReal }
func (memoryHost) Resize(context.Context, process.ID, process.Size) error   { return errNotReal }
func (memoryHost) Dial(context.Context, uint16) (net.Conn, error)           { return nil, errNotReal }
func (memoryHost) Journal() sandbox.Journal                                 { return nil }
func (memoryHost) Filesystem() sandbox.Filesystem                           { return nil }

func (h memoryHost) Resources(ctx context.Context, start bool) (process.Resources, error) {
	if start {
		return process.Resources{}, h.box.running(ctx, func(*memorySandbox) error { return nil })
	}
	return process.Resources{}, sandbox.ErrNoGuest
}
