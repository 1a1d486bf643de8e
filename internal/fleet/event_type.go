package fleet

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

	EventSuspended        EventType = "suspension.began"
	EventSuspensionLifted EventType = "suspension.lifted"
	EventTenantLimited    EventType = "tenant.limited"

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
	EventSandboxRenewed      EventType = "sandbox.renewed"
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

	EventServiceStarted EventType = "service.started"
	EventServiceReady   EventType = "service.ready"
	EventServiceFailed  EventType = "service.failed"

	EventPoolFailing EventType = "pool.failing"
	EventPoolWorking EventType = "pool.working"

	EventTemplateBuilt   EventType = "template.built"
	EventTemplateFailed  EventType = "template.build_failed"
	EventTemplateChanged EventType = "template.changed"

	EventFileWritten     EventType = "file.written"
	EventFileMoved       EventType = "file.moved"
	EventFileRemoved     EventType = "file.removed"
	EventCommandStarted  EventType = "command.started"
	EventCommandFinished EventType = "command.finished"
	// EventCommandKilled, for memory, disk or time, and EventCommandLost follow EventCommandFinished.
	EventCommandKilled    EventType = "command.killed"
	EventCommandLost      EventType = "command.lost"
	EventCommandSignalled EventType = "command.signalled"
	EventProcessSignalled EventType = "process.signalled"
	EventContextLost      EventType = "context.lost"
	EventTerminalOpened   EventType = "terminal.opened"

	// The detail of these three is the group's id.
	EventFailureSpreading EventType = "failure.spreading"
	EventFailureMuted     EventType = "failure.muted"
	EventFailureUnmuted   EventType = "failure.unmuted"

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
		EventServiceStarted,
		EventServiceReady,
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
		EventServiceFailed,
		EventPoolFailing,
		EventFailureSpreading,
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
		EventContextLost,
		EventCheckpointFailed,
		EventRewindFailed,
		EventSessionMoveFailed,
		EventSandboxResumeFailed,
		EventErasureUndone,
		EventConfigRefused,
		EventTenantLimited,
		EventWebhookFailing:
		return true
	default:
		return false
	}
}
