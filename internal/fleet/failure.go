package fleet

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
)

// What makes a group of failures news.
const (
	// FailureWindow is how far back a list looks unless it is told otherwise, and how long a group is new.
	FailureWindow = 24 * time.Hour
	// QuietAfter is how long a group must go without a failure to be quiet.
	QuietAfter = 30 * time.Minute
	// SpreadingUsers must have met a new group, and in a large fleet one for each SessionsPerSpreadingUser live sessions.
	SpreadingUsers           = 3
	SessionsPerSpreadingUser = 100
)

// MaxGroupsFounded is how many groups one session may be the first to meet. Its other new faults are [OtherFaults].
const MaxGroupsFounded = 50

// SlowAfter is how long a command must have run for its user to be wondering.
const SlowAfter = 2 * time.Minute

// GroupID names a [FailureGroup]. It is random, so that it says nothing of the group's text.
type GroupID string

// FaultKind is the kind of thing that went wrong.
type FaultKind string

// The kinds of fault.
const (
	FaultError   FaultKind = "error"
	FaultRefused FaultKind = "refused"
	FaultKilled  FaultKind = "killed"
	FaultOther   FaultKind = "other"
)

// Fault is what went wrong, in words that are the same for all who meet it.
type Fault struct {
	Kind FaultKind
	Text string
}

// OtherFaults stands for those past [MaxGroupsFounded].
var OtherFaults = Fault{FaultOther, "Other errors, of sessions that fail in very many ways"}

// WithoutContent leaves only words of Sandboard's own.
func (f Fault) WithoutContent() Fault {
	if f.Kind == FaultError || f.Kind == FaultRefused {
		f.Text = ""
	}
	return f
}

// FailedStep is one meeting with a fault.
type FailedStep struct {
	Step    StepID
	Session Session
	Fault   Fault
	At      time.Time
	Image   string
}

// FailureGroup sums up one fault, within some tenants and since some hour.
type FailureGroup struct {
	ID GroupID
	Fault
	Count, Sessions, Users int
	// First may lie before that hour.
	First, Last time.Time
	// These have the most failures first.
	Tenants  []Tenant
	Profiles []ProfileName
	Images   []string
	// Hours counts failures by the start of their hour, in UTC.
	Hours map[time.Time]int
	// Spreading means that it is new, is not quiet or muted, and has met enough users.
	Spreading bool
	Mute      Mute
}

// IsQuiet reports whether it has stopped, for now.
func (g FailureGroup) IsQuiet(now time.Time) bool { return now.Sub(g.Last) >= QuietAfter }

// GroupNotFound reports a group that has no failure in the caller's tenants.
func GroupNotFound(id GroupID) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "no group of failures %.100s", id).
		WithRemedy("A group goes with the output of its last failure. List those that are left.")
}

// Mute keeps a group out of one tenant's lists and alarms, or with no tenant out of everyone's.
type Mute struct {
	Group  GroupID
	Tenant Tenant
	By     string
	Reason string
	Since  time.Time
}

// Company says who else has met a step's fault in the last [FailureWindow].
type Company struct {
	Group  GroupID
	Others int
}

// FoundCommand is a command away from its session's pages.
type FoundCommand struct {
	CommandRun
	User, Title string
	// Group is empty unless it failed.
	Group GroupID
	Fault Fault
}

// FailureStore is the part of a [Reader] that is about failures.
type FailureStore interface {
	// Unsorted returns some of the commands that may have failed, and are in no group yet.
	Unsorted(ctx context.Context, limit int) ([]CommandRun, error)
	Contacts(ctx context.Context, key SessionKey) (Contacts, error)
	// IndexCommands lets a search find some more commands, and reports whether others wait.
	IndexCommands(ctx context.Context) (more bool, err error)
}

// FailureTx is the part of a [Tx] that is about failures.
type FailureTx interface {
	// AddUnsorted notes a command that may have failed.
	AddUnsorted(run CommandRun) error
	// TakeUnsorted reports false if the command has changed since it was read, or someone else has taken it.
	TakeUnsorted(run CommandRun) (bool, error)
	// PutFailure replaces what is known of the step.
	PutFailure(failed FailedStep) (GroupID, error)
	// NewlySpreading reports, once for each, that a group has begun to spread in the tenant that met it, or with no tenant in the fleet.
	NewlySpreading(id GroupID, met Tenant, now time.Time) (tenant Tenant, began bool, err error)
	PutMute(mute Mute) error
	DeleteMute(id GroupID, tenant Tenant) (found bool, err error)
}
