package fleet

import (
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// E2BID is the id by which E2B's clients know a session. They are given it with a key to the
// sandbox's ports at its end. It is stored and shown without that key.
type E2BID string

// The lengths of a stored [E2BID], and of the key that clients get after it.
const (
	E2BIDLength      = 24
	E2BPortKeyLength = 24
)

// Stored returns the id without its key, which it does not check.
func (id E2BID) Stored() E2BID {
	if len(id) == E2BIDLength+E2BPortKeyLength {
		return id[:E2BIDLength]
	}
	return id
}

// MaxE2BTimeout bounds how far ahead a sandbox's end may be set.
const MaxE2BTimeout = 30 * 24 * time.Hour

// E2B is what makes a session a sandbox to E2B's clients. It is a stored format.
type E2B struct {
	ID       E2BID     `json:"id,omitzero"`
	Template string    `json:"template,omitzero"`
	Started  time.Time `json:"started,omitzero"`
	// Ends is when the sandbox times out. While it is Paused, Ends is when the pause began.
	Ends time.Time `json:"ends,omitzero"`
	// Paused is what its client asked for. A pause for idleness does not show here.
	Paused bool `json:"paused,omitzero"`
	E2BLifecycle
	Ports E2BPorts `json:"ports,omitzero"`
	// Reboot means that its processes are to be ended, and have not been yet.
	Reboot bool `json:"reboot,omitzero"`
	// MayReopen means that only its sandbox was meant to end, by its timeout or a kill, and not the session.
	MayReopen bool `json:"timed_out,omitzero"`
}

// E2BPorts is how visitors reach a sandbox's ports.
type E2BPorts struct {
	// Private ports need the sandbox's token.
	Private bool `json:"private,omitzero"`
	// HostMask is the Host that they see, with ${PORT} for the port.
	HostMask string `json:"host_mask,omitzero"`
}

// HostFor returns "" where a visitor's own Host is kept.
func (p E2BPorts) HostFor(port uint16) string {
	return strings.ReplaceAll(p.HostMask, "${PORT}", strconv.Itoa(int(port)))
}

// PauseMemory says whether a sandbox's processes outlast a pause.
type PauseMemory string

// What a pause does with memory.
const (
	MemoryKept    PauseMemory = ""
	MemoryDropped PauseMemory = "dropped"
)

// E2BLifecycle is what happens at a sandbox's timeout, and after it.
type E2BLifecycle struct {
	PauseOnTimeout bool        `json:"pause_on_timeout,omitzero"`
	TimeoutMemory  PauseMemory `json:"timeout_memory,omitzero"`
	// AutoResume lets any call or visit end a pause.
	AutoResume bool `json:"auto_resume,omitzero"`
}

// Expires returns the session's timeout, or zero if none is running.
func (s Session) Expires() time.Time {
	if s.E2B.Paused || s.IsEnded() {
		return time.Time{}
	}
	return s.E2B.Ends
}

// E2BRequest asks for a sandbox.
type E2BRequest struct {
	// Session may exist already. ID is used unless that session has an E2B id.
	Session SessionID
	ID      E2BID
	// Template names a profile or a snapshot.
	Template string
	// Metadata and Env are laid over what an existing session has.
	Metadata sandbox.Labels
	Env      map[string]string
	Timeout  time.Duration
	// Outbound and Ports replace what it has, unless they are nil.
	Outbound *OutboundRequest
	Ports    *E2BPorts
	E2BLifecycle
}

// E2BFork is one of the results of a fork.
type E2BFork struct {
	Session Session
	Err     error
}

// CheckE2BTimeout refuses a timeout that is out of range.
func CheckE2BTimeout(timeout time.Duration) error {
	if timeout < 0 || timeout > MaxE2BTimeout {
		return errs.Invalid("timeout must be between 0 and %.0f seconds", MaxE2BTimeout.Seconds())
	}
	return nil
}
