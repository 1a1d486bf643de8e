package fleet

// SessionActions are what a session offers a caller. Pages draw a button for each.
type SessionActions struct {
	Pause, Resume, Wake, End            bool
	Hold, LiftHold, Suspend             bool
	Restore, Purge                      bool
	Checkpoint, Rewind, BringBack, Fork bool
	// These preview a plan.
	Recover, Reclaim, Move, Erase bool
}

// PlanActions are what a plan offers a caller.
type PlanActions struct {
	// Apply also covers retrying the items that failed.
	Apply, Cancel, Undo bool
}
