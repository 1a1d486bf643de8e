// Package process describes the programs that run in a sandbox, and their output.
// The server and the guest exchange these types as JSON, so a field may be added but
// never changed. The guest is compiled from this source, which therefore uses only
// the standard library.
package process

import (
	"embed"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/journal"
)

// Source is this package, for compiling the guest.
//
//go:embed process.go files.go log.go resources.go secrets.go harmless.go mask.go cell.go metadata.go outbound.go
var Source embed.FS

// ID names a process within its sandbox.
type ID string

// ErrUnknown means that the sandbox has no such process: it has restarted, or has
// forgotten one that ended long ago.
var ErrUnknown = errors.New("the sandbox knows no such process")

// Spec describes a process to start.
type Spec struct {
	// Line is run by Shell with -c. With no line, the shell is interactive.
	Line []byte
	// Shell defaults to bash where there is one.
	Shell string
	Dir   []byte
	Env   map[string]string
	// AlsoMasked are secrets that it is not given, but may come across.
	AlsoMasked Secrets `json:",omitempty"`
	// Timeout, and IdleTimeout with no input, kill it. Zero means never.
	Timeout, IdleTimeout time.Duration
	// Stdin keeps its standard input open. A terminal always is.
	Stdin    bool
	Terminal Size
	// Program, if set, gives Shell its arguments in place of Line.
	Program *Program `json:",omitempty"`
	// Step, if set, has the journal set aside what the process changes.
	Step *journal.Step `json:",omitempty"`
	// Lossless makes it wait for a paced reader rather than lose output.
	Lossless bool `json:",omitzero"`
	// TraceParent is the W3C trace context of the call that started it.
	TraceParent string `json:",omitzero"`
	// Outbound is set if it has a way out.
	Outbound *Outbound `json:",omitempty"`
	// Defaults are variables that Env wins over. The guest sets them, so they are no secrets.
	Defaults map[string]string `json:"-"`
	// DiskLimit bounds all that the sandbox writes, from now on. Zero leaves that as it is.
	DiskLimit int64 `json:",omitzero"`
	// Cell, if set, is what runs.
	Cell *Cell `json:",omitempty"`
}

// Program is a process as E2B's clients start one. It may start in any folder, has
// [Home] as its home, and waits for its first reader rather than lose output.
type Program struct {
	Args []string
	// User is that of a [Place].
	User string
}

// Status is what a guest says of a process.
type Status struct {
	PID int
	// Printed is the offset of its next output.
	Printed int64
}

// Size is that of a terminal, or zero for none.
type Size struct{ Cols, Rows uint16 }

// Signal is a signal's name without SIG.
type Signal string

// The signals that may be sent.
const (
	Interrupt Signal = "INT"
	Terminate Signal = "TERM"
	Kill      Signal = "KILL"
	// TermThenKill is a stop, which is what naming no signal asks for.
	TermThenKill Signal = ""
)

func (s Signal) String() string {
	if s == TermThenKill {
		return "TERM, then KILL"
	}
	return string(s)
}

const (
	// StopGrace is how long a stop leaves between TERM and KILL.
	StopGrace = 5 * time.Second
	// DyingTime is how long a killed process may take to go, before it counts as a survivor.
	DyingTime = 10 * time.Second
	// LongestStop is when a stop has ended, one way or the other.
	LongestStop = StopGrace + DyingTime + time.Second
)

// Cause is why a process did not end by itself.
type Cause string

// The causes.
const (
	CauseTimeout     Cause = "timeout"
	CauseSignal      Cause = "signal"
	CauseOutOfMemory Cause = "out_of_memory"
	CauseOutOfDisk   Cause = "out_of_disk"
	CauseIdle        Cause = "idle"
	// CauseHangUp is a caller of exec who left, or a terminal that was closed.
	CauseHangUp Cause = "hang_up"
	// CauseRemoved is a sandbox that was reclaimed, reaped, replaced or ended.
	CauseRemoved Cause = "sandbox_removed"
	// CauseNotStarted is a start that the sandbox refused, so that nothing ran. No guest gives it.
	CauseNotStarted Cause = "not_started"
)

// KilledCode is the exit code of a process that was killed outright.
const KilledCode = 137

// Exit is how a process ended.
type Exit struct {
	Code  int
	Cause Cause
	Took  time.Duration
	// Survivors counts the processes that were to end with it, and could not be killed.
	Survivors int `json:",omitzero"`
	// Journal is nil if none was kept of the process.
	Journal *journal.Outcome `json:",omitempty"`
	// Cell is set for a cell.
	Cell *CellEnd `json:",omitempty"`
}

// Message is one line of the stream that follows a process.
type Message struct {
	Chunk *Chunk `json:",omitempty"`
	Exit  *Exit  `json:",omitempty"`
}

// Follow says how to follow a process's output.
type Follow struct {
	// From is the offset to start at.
	From int64
	// Paced makes the process wait a moment for a reader that is behind.
	Paced bool
}
