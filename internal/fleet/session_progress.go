package fleet

import "time"

// Progress is the engine's record of work under way on a session. Nothing
// searches by it, so a store may keep it as one JSON value.
type Progress struct {
	// Epoch grows whenever the workspace is taken from its users. Work that
	// began under an older epoch is not acknowledged.
	Epoch int64 `json:"epoch,omitzero"`
	// BindingAt is when the session last gained or lost a sandbox.
	BindingAt time.Time `json:"binding_at,omitzero"`
	// ReapedAfter is the limit on idleness that its last sandbox went for, if it did.
	ReapedAfter time.Duration `json:"reaped_after,omitzero"`
	// Doing is the change that has taken the workspace, and Cause who asked.
	Doing Transition `json:"doing,omitzero"`
	Cause Cause      `json:"cause,omitzero"`
	// Restoring is the archive that a restore was asked for.
	Restoring CheckpointID `json:"restoring,omitzero"`
	// SkipSave lets that restore give up the session's sandbox without an archive.
	SkipSave bool `json:"skip_save,omitzero"`
	// Attempt is a create whose result is not recorded yet.
	Attempt   Attempt   `json:"attempt,omitzero"`
	AttemptAt time.Time `json:"attempt_at,omitzero"`
	// LooseCreates are earlier attempts whose sandboxes may still come.
	LooseCreates LooseCreates `json:"loose_creates,omitempty"`
	// PendingOutcome is a restored, replaced or moved outcome that no caller has received yet.
	PendingOutcome Outcome `json:"untold,omitzero"`
	// RestoredFrom is the date of the archive behind a pending outcome.
	RestoredFrom time.Time `json:"restored_from,omitzero"`
	// Generation grows whenever the session's files are swapped for others.
	Generation int64 `json:"generation,omitzero"`
	Uses       Uses  `json:"uses,omitempty"`
	// Snapshot is the sandbox's latest pause, where the provider dates those.
	Snapshot Snapshot `json:"snapshot,omitzero"`
	// RestartAt is when to pause and resume the sandbox, ahead of its provider's cap on run time.
	RestartAt time.Time `json:"restart_at,omitzero"`

	// FailedTurn is the agent's latest turn, if a step of that has met a fault.
	FailedTurn TurnID `json:"failed_turn,omitzero"`

	Contexts Contexts        `json:"contexts,omitempty"`
	Outbound SessionOutbound `json:"outbound,omitzero"`

	Setup  Setup  `json:"setup,omitzero"`
	Saving Saving `json:"saving,omitzero"`
	// Rewind outlasts any other transition that comes between, until it is finished or its sandbox goes.
	Rewind Rewind `json:"rewind,omitzero"`
	// ForkedFrom is the session of the same tenant whose files it began with.
	ForkedFrom SessionID `json:"forked_from,omitzero"`

	Move Move `json:"move,omitzero"`
	// MovedIn is the generation that its latest move gave it.
	MovedIn int64 `json:"moved_in,omitzero"`
	// MovedFrom are places that its backend may go on naming, to no effect.
	MovedFrom Placements `json:"moved_from,omitempty"`
}

// Snapshot is a pause at the provider.
type Snapshot struct {
	At time.Time `json:"at"`
	// Archive was the session's newest archive at that pause.
	Archive CheckpointID `json:"archive,omitzero"`
}

// Transition is a change during which a session takes no new work.
type Transition string

// The transitions.
const (
	Pausing   Transition = "pausing"
	Removing  Transition = "removing"
	Restoring Transition = "restoring"
	Rewinding Transition = "rewinding"
	// Moving is only the last step of a [Move].
	Moving Transition = "moving"
	// Ending lasts until the provider has been searched for the session's sandboxes.
	Ending Transition = "ending"
)

// Unfinished reports whether background work has something to do for the session.
func (s Session) Unfinished() bool {
	changing := s.Doing != "" || s.Attempt != "" || s.Move.UnderWay()
	scheduled := !s.WakeUntil.IsZero() || !s.RestartAt.IsZero() || s.Setup.Service.Due
	return changing || scheduled
}
