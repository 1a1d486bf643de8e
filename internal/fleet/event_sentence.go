package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Sentence tells what happened, for a person. It leaves out the time, the
// actor and the reason, which pages set beside it.
func (e Event) Sentence() string {
	text := e.headline()
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return strings.TrimSuffix(text, ".") + "."
}

func (e Event) headline() string {
	pattern, ok := headlines[e.Type]
	if !ok {
		return string(e.Type)
	}
	return strings.NewReplacer(
		"{sandbox}", string(e.Sandbox.ID),
		"{provider}", string(e.Sandbox.Provider),
		"{path}", cmp.Or(strings.ToValidUTF8(string(e.Path), "\uFFFD"), "A file"),
	).Replace(pattern)
}

// EventTypes lists every type, by name.
func EventTypes() []EventType { return slices.Sorted(maps.Keys(headlines)) }

var headlines = map[EventType]string{
	EventSessionCreated:   "The session began",
	EventSessionUpdated:   "The session's details changed",
	EventSessionEnded:     "The session was ended",
	EventSessionReopened:  "The session was asked for again after its sandbox had ended, and goes on",
	EventTimeoutSet:       "Its E2B timeout was set",
	EventSessionRebuilt:   "The session was rebuilt",
	EventSessionWatched:   "Another program's session was seen on {provider}",
	EventSessionHeld:      "A hold stops all cleanup",
	EventSessionHoldEnded: "The hold was lifted",

	EventSuspended:        "A suspension stops all work",
	EventSuspensionLifted: "A suspension was lifted",
	EventTenantLimited:    "The tenant keeps being refused new sandboxes",

	EventSessionMoving:       "A move to {provider} began",
	EventSessionMoveProgress: "The session is being moved",
	EventSessionMoved:        "The session was moved to {provider}",
	EventSessionMoveFailed:   "The move to {provider} was called off",

	EventSandboxCreating:     "A sandbox was requested from {provider}",
	EventSandboxProgress:     "The sandbox is being prepared",
	EventSandboxCreated:      "Sandbox {sandbox} was created on {provider}",
	EventSandboxCreateFailed: "No sandbox came from {provider}",
	EventSandboxRecovered:    "Sandbox {sandbox} was found by its labels and recovered",
	EventSandboxReplaced:     "A new, empty sandbox, {sandbox}, replaced the last one",
	EventSandboxRestoring:    "A restore began",
	EventSandboxRestored:     "The files were restored into sandbox {sandbox}",
	EventSandboxRenewed:      "The files were moved into a new sandbox, {sandbox}",
	EventSandboxPaused:       "Sandbox {sandbox} was paused",
	EventSandboxResumed:      "Sandbox {sandbox} was resumed",
	EventSandboxWoken:        "Sandbox {sandbox} was woken",
	EventSandboxVanished:     "Sandbox {sandbox} vanished from {provider}",
	EventSandboxRolledBack:   "Sandbox {sandbox} was taken back by {provider}",
	EventSandboxFound:        "Sandbox {sandbox} was found on {provider}",
	EventSandboxChanged:      "Sandbox {sandbox} changed",
	EventSandboxDeleting:     "Removal of sandbox {sandbox} began",
	EventSandboxDeleted:      "Sandbox {sandbox} was deleted",
	EventSandboxDeleteFailed: "Sandbox {sandbox} could not be deleted, and will be tried again",
	EventSetupStarted:        "The setup of sandbox {sandbox} began",
	EventSetupFailed:         "The setup of sandbox {sandbox} failed",
	EventSandboxPauseFailed:  "Sandbox {sandbox} could not be paused",
	EventSandboxResumeFailed: "Sandbox {sandbox} could not be resumed",

	EventServiceStarted: "The service was started",
	EventServiceReady:   "The service is ready",
	EventServiceFailed:  "The service failed",

	EventPoolFailing: "A warm pool cannot be filled",
	EventPoolWorking: "A warm pool fills again",

	EventTemplateBuilt:   "A template was built",
	EventTemplateFailed:  "A template's build failed",
	EventTemplateChanged: "A template was changed",

	EventFileWritten:      "{path} was written",
	EventFileMoved:        "{path} was moved",
	EventFileRemoved:      "{path} was removed",
	EventCommandStarted:   "A command started",
	EventCommandFinished:  "A command ended",
	EventCommandKilled:    "A command was killed",
	EventCommandLost:      "A command was lost",
	EventCommandSignalled: "A command was signalled",
	EventProcessSignalled: "A leftover process was signalled",
	EventContextLost:      "A context's variables were lost",
	EventTerminalOpened:   "A terminal was opened",

	EventFailureSpreading: "A new failure is spreading",
	EventFailureMuted:     "A group of failures was muted",
	EventFailureUnmuted:   "A group of failures is no longer muted",

	EventArchiveSaved:   "The files of sandbox {sandbox} were archived",
	EventArchiveFailed:  "The files of sandbox {sandbox} could not be archived",
	EventArchiveDeleted: "An archive was deleted",
	EventRestoreFailed:  "An archive could not be restored",

	EventCheckpointSaved:    "A checkpoint was saved",
	EventCheckpointFailed:   "A checkpoint could not be saved",
	EventCheckpointsDeleted: "Checkpoints were deleted",
	EventCheckpointsThinned: "Older checkpoints were thinned out",
	EventSnapshotDeleted:    "A snapshot was deleted, and its checkpoint now expires like any other",
	EventCheckpointsFound:   "Checkpoints that the database had lost were found",
	EventRewinding:          "A rewind began",
	EventRewound:            "The files were rewound",
	EventRewindFailed:       "A rewind failed",
	EventSessionForked:      "The session was forked",

	EventPlanApplied:     "A plan was applied",
	EventPlanItemSkipped: "A plan skipped sandbox {sandbox}",
	EventPlanItemFailed:  "A plan failed on sandbox {sandbox}",
	EventPlanFinished:    "A plan finished",
	EventPlanCancelled:   "A plan was cancelled",
	EventPlanBraked:      "Automatic cleanup stopped, and left a draft plan",

	EventProviderDown:    "Provider {provider} stopped answering",
	EventProviderUp:      "Provider {provider} answers again",
	EventProviderChecked: "Provider {provider} was checked",
	EventProviderFailing: "Calls to {provider} fail",
	EventProviderWorking: "Calls to {provider} work again",

	EventProviderCordoned:   "Provider {provider} takes no new sandboxes",
	EventProviderUncordoned: "Provider {provider} takes new sandboxes again",

	EventSessionErased:   "A session was erased",
	EventErasureFinished: "An erasure finished",
	EventErasureUndone:   "A restored database has brought erased sessions back",

	EventConfigReloaded: "The configuration was reloaded",
	EventConfigFollowed: "Another replica followed a reload",
	EventConfigRefused:  "A reload changed nothing",
	EventWebhookFailing: "A webhook fails",
	EventWebhookWorking: "A webhook works again",
	EventWebhookTested:  "A webhook was tested",

	EventReviewOpened:   "All deletions are held for review",
	EventReviewReleased: "The held deletions were released",
	EventStoreRead:      "The checkpoint store was compared with the database",
}
