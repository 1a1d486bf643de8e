package fleet

import (
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Actor is who or what asked for a change.
type Actor struct {
	Name string `json:"name"`
	// From is the caller's address, kept in the audit only.
	From string `json:"from,omitzero"`
}

// The names under which Sandboard acts by itself.
const (
	ActorPolicy = "policy"
	ActorScan   = "scan"
	ActorSystem = "sandboard"
)

// MaxReasonLength bounds the reason given for a change.
const MaxReasonLength = 1000

// Cause is who asked for a change and why. It is stored with the intent, so
// that work finished after a restart is still credited rightly.
type Cause struct {
	Actor  Actor  `json:"actor"`
	Reason string `json:"reason,omitzero"`
	// Plan and Item are set when the change is a plan's item.
	Plan PlanID `json:"plan,omitzero"`
	Item int    `json:"item,omitzero"`
}

// EventType names what happened.
type EventType string

// The event types.
const (
	EventSessionCreated   EventType = "session.created"
	EventSessionUpdated   EventType = "session.updated"
	EventSessionEnded     EventType = "session.ended"
	EventSessionReopened  EventType = "session.reopened"
	EventTimeoutSet       EventType = "session.timeout_set"
	EventSessionRebuilt   EventType = "session.rebuilt"
	EventSessionWatched   EventType = "session.watched"
	EventSessionHeld      EventType = "session.held"
	EventSessionHoldEnded EventType = "session.hold_lifted"

	EventSessionMoving       EventType = "session.moving"
	EventSessionMoveProgress EventType = "session.move_progress"
	EventSessionMoved        EventType = "session.moved"
	EventSessionMoveFailed   EventType = "session.move_failed"

	EventSandboxCreating     EventType = "sandbox.creating"
	EventSandboxProgress     EventType = "sandbox.progress"
	EventSandboxCreated      EventType = "sandbox.created"
	EventSandboxCreateFailed EventType = "sandbox.create_failed"
	EventSandboxRecovered    EventType = "sandbox.recovered"
	EventSandboxReplaced     EventType = "sandbox.replaced"
	EventSandboxRestoring    EventType = "sandbox.restoring"
	EventSandboxRestored     EventType = "sandbox.restored"
	EventSandboxPaused       EventType = "sandbox.paused"
	EventSandboxResumed      EventType = "sandbox.resumed"
	EventSandboxWoken        EventType = "sandbox.woken"
	EventSandboxVanished     EventType = "sandbox.vanished"
	EventSandboxRolledBack   EventType = "sandbox.rolled_back"
	EventSandboxFound        EventType = "sandbox.found"
	EventSandboxChanged      EventType = "sandbox.changed"
	EventSandboxDeleting     EventType = "sandbox.deleting"
	EventSandboxDeleted      EventType = "sandbox.deleted"
	EventSandboxDeleteFailed EventType = "sandbox.delete_failed"
	EventSetupStarted        EventType = "sandbox.setup_started"
	EventSetupFailed         EventType = "sandbox.setup_failed"
	EventSandboxPauseFailed  EventType = "sandbox.pause_failed"
	EventSandboxResumeFailed EventType = "sandbox.resume_failed"

	EventFileWritten     EventType = "file.written"
	EventFileMoved       EventType = "file.moved"
	EventFileRemoved     EventType = "file.removed"
	EventCommandStarted  EventType = "command.started"
	EventCommandFinished EventType = "command.finished"
	// EventCommandKilled, for memory or time, and EventCommandLost follow EventCommandFinished.
	EventCommandKilled    EventType = "command.killed"
	EventCommandLost      EventType = "command.lost"
	EventCommandSignalled EventType = "command.signalled"
	EventTerminalOpened   EventType = "terminal.opened"

	EventArchiveSaved   EventType = "archive.saved"
	EventArchiveFailed  EventType = "archive.failed"
	EventArchiveDeleted EventType = "archive.deleted"
	EventRestoreFailed  EventType = "archive.restore_failed"

	EventCheckpointSaved    EventType = "checkpoint.saved"
	EventCheckpointFailed   EventType = "checkpoint.failed"
	EventCheckpointsDeleted EventType = "checkpoint.deleted"
	EventCheckpointsThinned EventType = "checkpoint.thinned"
	EventSnapshotDeleted    EventType = "checkpoint.snapshot_deleted"
	EventCheckpointsFound   EventType = "checkpoint.found"
	EventRewinding          EventType = "workspace.rewinding"
	EventRewound            EventType = "workspace.rewound"
	EventRewindFailed       EventType = "workspace.rewind_failed"
	EventSessionForked      EventType = "session.forked"

	EventPlanApplied     EventType = "plan.applied"
	EventPlanItemSkipped EventType = "plan.item_skipped"
	EventPlanItemFailed  EventType = "plan.item_failed"
	EventPlanFinished    EventType = "plan.finished"
	EventPlanCancelled   EventType = "plan.cancelled"
	EventPlanBraked      EventType = "plan.braked"

	EventProviderDown    EventType = "provider.down"
	EventProviderUp      EventType = "provider.up"
	EventProviderChecked EventType = "provider.checked"
	EventProviderFailing EventType = "provider.failing"
	EventProviderWorking EventType = "provider.working"

	EventProviderCordoned   EventType = "provider.cordoned"
	EventProviderUncordoned EventType = "provider.uncordoned"

	EventSessionErased   EventType = "session.erased"
	EventErasureFinished EventType = "erasure.finished"
	EventErasureUndone   EventType = "erasure.undone"

	EventConfigReloaded EventType = "config.reloaded"
	EventConfigFollowed EventType = "config.followed"
	EventConfigRefused  EventType = "config.refused"
	EventWebhookFailing EventType = "webhook.failing"
	EventWebhookWorking EventType = "webhook.working"
	EventWebhookTested  EventType = "webhook.tested"

	EventReviewOpened   EventType = "review.opened"
	EventReviewReleased EventType = "review.released"
	EventStoreRead      EventType = "review.store_read"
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

// Routine reports whether the event is a session's everyday work, which a short
// history may leave out.
func (t EventType) Routine() bool {
	switch t {
	case EventFileWritten,
		EventCommandStarted,
		EventCommandFinished,
		EventSandboxCreating,
		EventSandboxDeleting,
		EventCheckpointSaved,
		EventCheckpointsThinned,
		EventRewinding,
		EventSetupStarted,
		EventTimeoutSet,
		EventSessionMoveProgress:
		return true
	default:
		return false
	}
}

// Trouble reports whether the event tells of something that went wrong.
func (t EventType) Trouble() bool {
	switch t {
	case EventSandboxCreateFailed,
		EventSetupFailed,
		EventSandboxReplaced,
		EventSandboxVanished,
		EventSandboxDeleteFailed,
		EventSandboxPauseFailed,
		EventArchiveFailed,
		EventRestoreFailed,
		EventPlanItemFailed,
		EventPlanBraked,
		EventProviderDown,
		EventProviderFailing,
		EventSandboxRolledBack,
		EventReviewOpened,
		EventCommandKilled,
		EventCommandLost,
		EventCheckpointFailed,
		EventRewindFailed,
		EventSessionMoveFailed,
		EventSandboxResumeFailed,
		EventErasureUndone,
		EventConfigRefused,
		EventWebhookFailing:
		return true
	default:
		return false
	}
}

// Check refuses a reason that is too long, or is not valid text.
func (c Cause) Check() error { return CheckText("reason", c.Reason, MaxReasonLength) }

// RequireReason is like [Cause.Check], and also refuses a blank reason.
func (c Cause) RequireReason() error {
	if strings.TrimSpace(c.Reason) == "" {
		return errs.Invalid("reason is required").
			WithRemedy("Say why, for whoever reads the history later.").
			At("reason")
	}
	return c.Check()
}

// BySystem is the cause of what Sandboard does to finish its own work.
func BySystem() Cause { return Cause{Actor: Actor{Name: ActorSystem}} }

// ByPolicy is the cause of what a rule of the policy does.
func ByPolicy(rule string) Cause {
	return Cause{Actor: Actor{Name: ActorPolicy}, Reason: rule}
}
