package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Class is what a sandbox is to this deployment.
type Class string

// The classes.
const (
	ClassBound       Class = "bound"
	ClassRecoverable Class = "recoverable"
	ClassDuplicate   Class = "duplicate"
	ClassOrphan      Class = "orphan"
	ClassUnrecorded  Class = "unrecorded"
	ClassForeign     Class = "foreign"
)

// Classes lists every class, in the order that pages show them.
func Classes() []Class {
	return []Class{ClassBound, ClassRecoverable, ClassDuplicate, ClassOrphan, ClassUnrecorded, ClassForeign}
}

// Leaked reports whether sandboxes of the class are ours and serve no session.
func (c Class) Leaked() bool { return c != ClassBound && c != ClassForeign }

// Sandbox is the database's record of a sandbox that a provider holds.
type Sandbox struct {
	Ref sandbox.Ref
	// Session is the session that its labels name. It is zero for a foreign
	// sandbox, unless that is watched.
	Session SessionKey
	// User and Title come from its labels, to rebuild a lost session from.
	User  string
	Title string
	// Deployment is the other deployment that a foreign sandbox names, if any.
	Deployment Deployment
	Shape      Made
	State      sandbox.State
	Class      Class
	// ClassSince is when we first saw it in its class. Grace counts from here.
	ClassSince time.Time
	FirstSeen  time.Time
	// LastBound is zero if it has never been a session's sandbox.
	LastBound time.Time
	// StateSince is when we first saw it in its state.
	StateSince time.Time
	// Version grows with each write, so that a scan can tell that its listing is stale.
	Version int64
	Removal Removal
	Problem Problem
}

// Watched reports whether the sandbox is shown as another program's session.
func (s Sandbox) Watched() bool { return s.Class == ClassForeign && !s.Session.IsZero() }

// Unfinished reports whether background work has something to do for the sandbox.
func (s Sandbox) Unfinished() bool { return s.Removal.Phase != "" }

// Adoptable reports whether the sandbox could still become a session's.
func (s Sandbox) Adoptable() bool {
	return s.Class != ClassForeign && s.State.Usable() && s.Removal.Phase == ""
}

// Phase is how far a removal has come.
type Phase string

// The phases of a removal.
const (
	// PhaseFilling is a new sandbox that a restore or a move is copying files into. It
	// is deleted unless that finishes.
	PhaseFilling Phase = "filling"
	// PhaseArchiving can still be cancelled.
	PhaseArchiving Phase = "archiving"
	// PhaseDeleting is final: the sandbox is never adopted again.
	PhaseDeleting Phase = "deleting"
)

// Removal is the committed intent to delete a sandbox.
type Removal struct {
	Phase Phase `json:"phase,omitzero"`
	Cause Cause `json:"cause,omitzero"`
	// Loss is what the session is told if this was its sandbox.
	Loss Loss `json:"loss,omitzero"`
	// Replaced is the restore or the move that gave its session another sandbox.
	Replaced Transition `json:"replaced,omitzero"`
	// Archive holds the workspace, once the phase is PhaseDeleting.
	Archive CheckpointID `json:"archive,omitzero"`
}

// Superseded reports whether the sandbox is removed because a checkpoint is better than its files.
func (r Removal) Superseded() bool { return r.Loss == LossRolledBack || r.Loss == LossUnfilled }

// Problem is the latest failure to archive, pause or delete a sandbox.
type Problem struct {
	Message  string `json:"message,omitzero"`
	Attempts int    `json:"attempts,omitzero"`
	// RetryAt is the earliest next try. One comes by itself only if Automatic is set.
	RetryAt   time.Time `json:"retry_at,omitzero"`
	Automatic bool      `json:"automatic,omitzero"`
	// Pausing marks the failure of a pause.
	Pausing bool `json:"pausing,omitzero"`
}

// Why says in a sentence why the sandbox is in its class.
func (s Sandbox) Why() string {
	switch {
	case s.Removal.Phase == PhaseFilling:
		return "Files are being copied into it, for a restore or a move."
	case s.Removal.Phase == PhaseDeleting:
		return "It is being deleted."
	case s.Removal.Loss == LossRolledBack:
		return "Its provider took it back to older files. It is archived, then deleted."
	case s.Removal.Loss == LossUnfilled:
		return "It was never filled with its session's files. It is archived, then deleted."
	case s.Watched():
		return "Another program's sandbox, watched read-only."
	case s.Class == ClassForeign && s.Deployment != "":
		return "It belongs to another deployment, " + string(s.Deployment) + "."
	case s.Class == ClassForeign:
		return "It does not carry this deployment's labels."
	case s.Class == ClassBound:
		return "It is its session's current sandbox."
	case s.Class == ClassRecoverable:
		return "Its session is live, and has no sandbox."
	case s.Class == ClassOrphan:
		return "Its session has ended."
	case s.Class == ClassUnrecorded:
		return "It carries our labels, but this database has never heard of its session."
	case s.State == sandbox.StateDead:
		return "It will never run again."
	default:
		return "Its session uses another sandbox."
	}
}

// NextTry returns when a failure will be tried again, or zero if only on request.
func (s Sandbox) NextTry() time.Time {
	if s.Unfinished() || s.Problem.Automatic {
		return s.Problem.RetryAt
	}
	return time.Time{}
}

// OtherDeployment is another installation whose sandboxes our providers hold.
type OtherDeployment struct {
	Name      Deployment
	Sandboxes int
}
