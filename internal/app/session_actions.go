package app

import (
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Allowed returns what the caller may do to the session in some state or other.
func (s Session) Allowed(session fleet.Session) fleet.SessionActions {
	usable := session.CheckUsable() == nil
	work := s.caller.Can(auth.Work)
	repair := s.caller.Can(auth.Repair)
	return fleet.SessionActions{
		Pause:      usable && work,
		End:        usable && work,
		Wake:       usable && s.caller.Can(auth.Wake),
		Resume:     usable && repair,
		Restore:    usable && repair,
		Hold:       !session.Watched && repair,
		LiftHold:   repair,
		Purge:      repair,
		Recover:    repair,
		Reclaim:    repair,
		Erase:      repair,
		Move:       usable && repair,
		Checkpoint: usable && work,
		Rewind:     usable && work,
		BringBack:  usable && s.caller.Can(auth.BringBack),
		Fork:       !session.Watched && work,
	}
}

// Actions returns what the caller can do to the session now. The engine says what
// a plan would take, so a button never leads to an empty preview.
func (s Session) Actions(session fleet.Session, sandboxes []fleet.Sandbox) fleet.SessionActions {
	can := s.Allowed(session)
	state := session.State()
	plans := s.engine().Plans
	can.Pause = can.Pause && state == fleet.SessionRunning && s.caller.Fleet().Provider(session.Provider).CanPause
	can.Resume = can.Resume && state == fleet.SessionPaused
	can.Wake = can.Wake && state == fleet.SessionPaused
	can.Checkpoint = can.Checkpoint && session.IsBound() &&
		(state == fleet.SessionRunning || s.caller.Fleet().Provider(session.Provider).ReadsWhilePaused)
	can.Move = can.Move && !session.Move.UnderWay() && !session.Hold.Active(s.caller.Now())
	can.Erase = can.Erase && !session.Hold.Active(s.caller.Now()) && (!session.Watched || len(sandboxes) == 0)
	can.LiftHold = can.LiftHold && session.Hold.Active(s.caller.Now())
	can.Recover = can.Recover && plans.WouldTake(fleet.ActionRecover, session, sandboxes)
	can.Reclaim = can.Reclaim && plans.WouldTake(fleet.ActionReclaim, session, sandboxes)
	return can
}
