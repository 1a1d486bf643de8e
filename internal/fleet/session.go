package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Session is one chat or agent run, with at most one sandbox.
type Session struct {
	Key    SessionKey
	User   string
	Title  string
	Labels sandbox.Labels
	// Provider holds the session's sandbox, and will hold its next one.
	Provider sandbox.ProviderName
	Profile  ProfileName
	// Env is given to each of its commands.
	Env Sealed
	E2B E2B
	// Watched marks another program's session, which is read-only here.
	Watched bool

	Created time.Time
	// LastActive starts at Created. Looking never moves it.
	LastActive time.Time
	ActiveBy   Activity
	Ended      time.Time
	// Purged means that the session keeps no checkpoint.
	Purged bool

	// Sandbox is the binding, and SandboxState its last known state.
	Sandbox      sandbox.ID
	SandboxState sandbox.State
	// LastSandbox is the current binding, or else the one before.
	LastSandbox sandbox.ID
	// Loss says how the last sandbox went, while there is no new one.
	Loss Loss
	// RestoreFrom is the checkpoint that a new sandbox would start from.
	RestoreFrom CheckpointID
	Hold        Hold
	// WakeUntil is when a sandbox that was woken for a look pauses again.
	WakeUntil time.Time

	Progress
}

// Progress is the engine's record of work under way on a session. Nothing
// searches by it, so a store may keep it as one JSON value.
type Progress struct {
	// Epoch grows whenever the workspace is taken from its users. Work that
	// began under an older epoch is not acknowledged.
	Epoch int64 `json:"epoch,omitzero"`
	// BindingAt is when the session last gained or lost a sandbox.
	BindingAt time.Time `json:"binding_at,omitzero"`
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

// Activity is what last counted as use of a session.
type Activity string

// The kinds of activity.
const (
	ActivityCreate  Activity = "create"
	ActivityResolve Activity = "resolve"
	ActivityWrite   Activity = "write"
	ActivityRemove  Activity = "remove"
	ActivityExec    Activity = "exec"
	ActivityResume  Activity = "resume"
	ActivityRecover Activity = "recover"
	ActivityRestore Activity = "restore"
	ActivityRewind  Activity = "rewind"
	// ActivityAttempt is a write or a removal that has not succeeded, or not yet.
	ActivityAttempt Activity = "attempt"
	// ActivityScan is a watched sandbox seen to start or resume.
	ActivityScan Activity = "scan"
)

// Loss is how a session came to be without its sandbox.
type Loss string

// The kinds of loss.
const (
	LossVanished  Loss = "vanished"
	LossIdle      Loss = "idle"
	LossReclaimed Loss = "reclaimed"
	// LossRolledBack is a sandbox that its provider took back to an earlier state.
	LossRolledBack Loss = "rolled_back"
	// LossUnfilled is a sandbox that a restore or a move never finished filling. It was never the session's.
	LossUnfilled Loss = "unfilled"
	// LossDeparted is a watched sandbox that its own program removed.
	LossDeparted Loss = "departed"
)

// Hold stops all cleanup of a session until it expires.
type Hold struct {
	Until  time.Time `json:"until,omitzero"`
	By     string    `json:"by,omitzero"`
	Reason string    `json:"reason,omitzero"`
}

// Active reports whether the hold stands at now.
func (h Hold) Active(now time.Time) bool { return now.Before(h.Until) }

// SessionState sums a session up in one word.
type SessionState string

// The states of a session.
const (
	// SessionNew has never had a sandbox.
	SessionNew      SessionState = "new"
	SessionStarting SessionState = "starting"
	SessionRunning  SessionState = "running"
	SessionPaused   SessionState = "paused"
	// SessionLost had a sandbox that vanished at its provider.
	SessionLost SessionState = "lost"
	// SessionReleased had a sandbox that was reaped or reclaimed.
	SessionReleased SessionState = "released"
	SessionEnded    SessionState = "ended"
)

// SessionStates lists every state, in the order that pages show them.
func SessionStates() []SessionState {
	return []SessionState{
		SessionRunning,
		SessionPaused,
		SessionStarting,
		SessionNew,
		SessionLost,
		SessionReleased,
		SessionEnded,
	}
}

// State derives the session's state.
func (s Session) State() SessionState {
	switch {
	case s.IsEnded():
		return SessionEnded
	case s.IsBound() && s.SandboxState.Asleep():
		return SessionPaused
	case s.IsBound():
		return SessionRunning
	case s.Attempt != "":
		return SessionStarting
	case s.Loss == LossVanished || s.Loss == LossRolledBack:
		return SessionLost
	case s.Loss != "":
		return SessionReleased
	default:
		return SessionNew
	}
}

// IsEnded reports whether the session has ended for good.
func (s Session) IsEnded() bool { return !s.Ended.IsZero() }

// IsBound reports whether the session has a sandbox.
func (s Session) IsBound() bool { return s.Sandbox != "" }

// Binding returns the session's sandbox, which is zero if it has none.
func (s Session) Binding() sandbox.Ref {
	if !s.IsBound() {
		return sandbox.Ref{}
	}
	return sandbox.Ref{Provider: s.Provider, ID: s.Sandbox}
}

// Unfinished reports whether background work has something to do for the session.
func (s Session) Unfinished() bool {
	changing := s.Doing != "" || s.Attempt != "" || s.Move.UnderWay()
	scheduled := !s.WakeUntil.IsZero() || !s.RestartAt.IsZero()
	return changing || scheduled
}

// Outcome says where a resolve got its sandbox.
type Outcome string

// The outcomes of a resolve.
const (
	Reused    Outcome = "reused"
	Resumed   Outcome = "resumed"
	Recovered Outcome = "recovered"
	Created   Outcome = "created"
	// Restored is a new sandbox filled from an archive.
	Restored Outcome = "restored"
	// Replaced is a new, empty sandbox in place of a lost one.
	Replaced Outcome = "replaced"
	// Moved is a new sandbox with all the files of the last one, and none of its processes.
	Moved Outcome = "moved"
)

// Resolution is a running sandbox, and how it came to be the session's.
type Resolution struct {
	Outcome Outcome
	Sandbox sandbox.Ref
	// RestoredFrom is the archive's date when the outcome is Restored.
	RestoredFrom      time.Time
	Epoch, Generation int64
}

// Next is what will happen to a session if nobody uses it.
type Next struct {
	// What is a sentence without a time, such as "Paused for idleness".
	What string
	// At is zero when nothing is scheduled.
	At time.Time
	// Rule names the setting behind it, such as "pause_after: 15m (tenant acme)".
	Rule string
}

// CheckUsable refuses a session that cannot be given work.
func (s Session) CheckUsable() error {
	switch {
	case s.Watched:
		const format = "session %s belongs to another program, and is only watched here"
		return errs.Errorf(errs.CodeSessionReadOnly, format, s.Key.ID).
			WithRemedy("Change it through the program that owns it.")
	case s.IsEnded():
		return errs.Errorf(errs.CodeSessionEnded, "session %s has ended", s.Key.ID).
			WithRemedy("Create a session with a new id.")
	}
	return nil
}

// Idle reports whether the session's sandbox has gone unused for a period, with
// nothing that protects it. A zero period is never reached.
func (s Session) Idle(period time.Duration, now time.Time) bool {
	if period <= 0 || !s.IsBound() || s.Watched {
		return false
	}
	unused := !now.Before(s.LastActive.Add(period)) && s.Uses.Active(now) == ""
	protected := s.Hold.Active(now) || now.Before(s.WakeUntil)
	return unused && !protected
}

// Resolution describes the session's sandbox. A pending outcome takes the place of the one given.
func (s Session) Resolution(outcome Outcome) Resolution {
	res := Resolution{Outcome: outcome, Sandbox: s.Binding(), Epoch: s.Epoch, Generation: s.Generation}
	if s.PendingOutcome != "" {
		res.Outcome = s.PendingOutcome
		res.RestoredFrom = s.RestoredFrom
	}
	return res
}

// Ready reports whether the session's sandbox takes work, as far as the database knows.
func (s Session) Ready() bool {
	return s.IsBound() && !s.Watched && s.Doing == "" && s.SandboxState == sandbox.StateRunning
}

// Matches reports whether work may still start on what a resolve returned.
func (s Session) Matches(res Resolution) bool {
	return s.Ready() && s.Epoch == res.Epoch && s.Binding() == res.Sandbox
}
