package fleet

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
