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
	// Shape is what its present or last sandbox is made of.
	Shape Made
	// LastSandbox is the current binding, or else the one before.
	LastSandbox sandbox.ID
	// Loss says how the last sandbox went, while there is no new one.
	Loss Loss
	// RestoreFrom is the checkpoint that a new sandbox would start from.
	RestoreFrom CheckpointID
	Hold        Hold
	// Suspension is one that covers the session. It is looked up with each read, and not stored.
	Suspension SuspensionID
	// WakeUntil is when a sandbox that was woken for a look pauses again.
	WakeUntil time.Time

	Progress
}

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
	// ActivityVisit is a request through a link that wakes.
	ActivityVisit Activity = "visit"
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
	protected := s.Kept(now) || now.Before(s.WakeUntil)
	return unused && !protected
}

// Ready reports whether the session's sandbox takes work, as far as the database knows.
func (s Session) Ready() bool {
	return s.IsBound() && !s.Watched && s.Doing == "" && s.SandboxState == sandbox.StateRunning
}
