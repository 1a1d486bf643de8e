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
		Suspend:    !session.Watched && repair,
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
	provider := s.caller.Fleet().Provider(session.Provider)
	running := state == fleet.SessionRunning
	paused := state == fleet.SessionPaused
	held := session.Hold.Active(s.caller.Now())
	free := !session.IsSuspended()
	readable := session.IsBound() && (running || provider.ReadsWhilePaused)
	stillWatched := session.Watched && len(sandboxes) > 0

	can.Pause = can.Pause && running && provider.CanPause
	can.Resume = can.Resume && paused && free
	can.Wake = can.Wake && paused && free
	can.Suspend = can.Suspend && free && !session.IsEnded()
	can.Restore = can.Restore && free
	can.Rewind = can.Rewind && free
	can.BringBack = can.BringBack && free
	can.Fork = can.Fork && free
	can.Checkpoint = can.Checkpoint && readable
	can.Move = can.Move && !session.Move.UnderWay() && !held && free
	can.Erase = can.Erase && !held && free && !stillWatched
	can.LiftHold = can.LiftHold && held
	can.Recover = can.Recover && plans.WouldTake(fleet.ActionRecover, session, sandboxes)
	can.Reclaim = can.Reclaim && plans.WouldTake(fleet.ActionReclaim, session, sandboxes)
	return can
}
