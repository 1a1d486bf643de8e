package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Event is one line of history. It never holds a command line or a file's contents.
type Event struct {
	// Seq is given by the store, and grows in commit order with no gap.
	Seq  int64
	Time time.Time
	Type EventType
	// Session may have a tenant and no id, or neither. An event with no tenant is
	// seen only by callers who have every tenant.
	Session SessionKey
	Sandbox sandbox.Ref
	Actor   Actor
	Reason  string
	// Detail completes the sentence, such as with an error or an exit code.
	Detail  string
	Path    workspace.Path
	Plan    PlanID
	Archive CheckpointID
	Command CommandID
	// User is the session's as the event is read. It is not stored with the event.
	User string
}

// Audited reports whether the event is a change that was made, and so is also
// written to the audit, rather than a step of one or something observed.
func (e Event) Audited() bool {
	switch e.Type {
	case EventSandboxCreating,
		EventSandboxProgress,
		EventSetupStarted,
		EventSandboxDeleting,
		EventSandboxRestoring,
		EventRewinding,
		EventCheckpointsThinned,
		EventCommandFinished,
		EventCommandKilled,
		EventCommandLost,
		EventFailureSpreading,
		EventPlanItemSkipped,
		EventPlanItemFailed,
		EventPlanFinished,
		EventSessionMoving,
		EventSessionMoveProgress,
		EventWebhookFailing,
		EventWebhookWorking:
		return false
	case EventCheckpointSaved, EventCheckpointFailed:
		return e.Actor.Name != ActorSystem
	default:
		return e.Actor.Name != ActorScan
	}
}
