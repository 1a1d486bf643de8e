package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// ErrNoGuest means that no guest runs in the sandbox, and none was to be started.
var ErrNoGuest = errors.New("no guest runs in the sandbox")

// Hosts is a provider whose sandboxes keep processes by themselves. It is the
// only way to run a command.
type Hosts interface {
	// Host does no I/O.
	Host(id ID) Host
	// Ready reports whether a process could start without a long wait.
	Ready() bool
	// Connected reports whether a call to the sandbox would be cheap.
	Connected(id ID) bool
}

// Host is one sandbox's processes. They outlive the calls and the server. No method
// wakes the sandbox. Those about one process may return [process.ErrUnknown].
type Host interface {
	Halter
	Leftovers
	// Start may be repeated with the same id. Where the sandbox cannot host
	// processes, its error is [errs.CodeUnsupported], and nothing has started.
	Start(ctx context.Context, id process.ID, spec process.Spec) (process.Status, error)
	Status(ctx context.Context, id process.ID) (process.Status, error)
	// Follow visits the output in order, until the process ends. Output that was not
	// kept shows as a jump in the offsets.
	Follow(ctx context.Context, id process.ID, how process.Follow, visit func(process.Chunk) error) (process.Exit, error)
	// Input writes to its standard input or terminal, and with last ends that.
	Input(ctx context.Context, id process.ID, data io.Reader, last bool) error
	// Signal signals its process group, or with KILL all that it started. If it then fails,
	// cause is given as why, and its end is reported only once all that it started is gone.
	Signal(ctx context.Context, id process.ID, signal process.Signal, cause process.Cause) error
	// Stop sends TERM to all that it started, and KILL after grace. It does not wait.
	// Its end has [process.CauseSignal], whatever its exit code.
	Stop(ctx context.Context, id process.ID, grace time.Duration) error
	Resize(ctx context.Context, id process.ID, size process.Size) error
	// Release says that its result is stored, so the sandbox may forget it.
	Release(ctx context.Context, id process.ID) error
	// DropContext ends a context's cells and its kernel, and waits until they are gone.
	DropContext(ctx context.Context, id process.ContextID) error
	// Resources may return [ErrNoGuest], unless start is set.
	Resources(ctx context.Context, start bool) (process.Resources, error)
	// Dial connects to a port on the sandbox's loopback.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	// AcceptOutbound waits for a program to connect to the guest's proxy. It starts no guest.
	AcceptOutbound(ctx context.Context) (OutboundConn, error)
	// Filesystem does no I/O.
	Filesystem() Filesystem
	// Journal does no I/O. It is nil where none can be kept.
	Journal() Journal
}

// OutboundConn is a program's connection to the guest's proxy.
type OutboundConn struct {
	net.Conn
	// Origin asks which command has it open. It returns "" if that is not known.
	Origin func(context.Context) process.ID
}
