package fleet

import (
	"strings"
	"time"
)

// DefaultReadyTimeout is how long calls wait for a service, unless its profile says otherwise.
const DefaultReadyTimeout = 45 * time.Second

// ServicePrefix begins the id of each run of a profile's start. A guest can thus show one that the database has forgotten.
const ServicePrefix = "c-start"

// Service is the state of a profile's start in one run of a sandbox.
type Service struct {
	// Command is the run that is under way.
	Command CommandID `json:"command,omitzero"`
	// Awaited means that calls no longer wait: it became ready, or was given up on.
	Awaited bool `json:"awaited,omitzero"`
	// Detached means that it ended well at once, as a program does that leaves a daemon behind.
	Detached bool `json:"detached,omitzero"`
	// Failures counts the runs in a row that have ended soon after their start.
	Failures int       `json:"failures,omitzero"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	// Due means that it is to be started at RetryAt, although nobody calls.
	Due bool `json:"due,omitzero"`
}

// IsDown reports whether there is no run of it.
func (s Service) IsDown() bool { return s.Command == "" && !s.Detached }

// IsFailing reports whether it has ended more than once in a row.
func (s Service) IsFailing() bool { return s.Failures > 1 }

// HasService reports whether the profile has something to start or to wait for.
func (p Profile) HasService() bool { return p.Start != "" || p.Ready != "" }

// IsService reports whether the command is a run of its profile's start.
func (id CommandID) IsService() bool { return strings.HasPrefix(string(id), ServicePrefix) }
