package fleet

import "time"

// LongestUnsaved is how long work that never falls quiet goes without a checkpoint.
const LongestUnsaved = 5 * time.Minute

// Saving is how far a session's work has been saved, and what is due.
type Saving struct {
	// Work counts writes and commands, and LastWork dates the latest.
	Work     int64     `json:"work,omitzero"`
	LastWork time.Time `json:"last_work,omitzero"`
	// UnsavedSince is the first work after the latest checkpoint, if there has been any.
	UnsavedSince time.Time `json:"unsaved_since,omitzero"`
	// Saved is when the files were last found to be in a checkpoint.
	Saved time.Time `json:"saved,omitzero"`
	// CommandsRan means that a command was running then.
	CommandsRan bool `json:"commands_ran,omitzero"`
	// Problem is the failure of the latest automatic checkpoint.
	Problem Problem `json:"problem,omitzero"`
	// Due is when the next automatic checkpoint is taken, and ThinAt when they are next thinned.
	Due    time.Time `json:"due,omitzero"`
	ThinAt time.Time `json:"thin_at,omitzero"`
	// Journal is read through [Session.Journaling], since it may be about an earlier sandbox.
	Journal  Journaling `json:"journal,omitzero"`
	Thinning Thinning   `json:"thinning,omitzero"`

	// Stored means that the store may hold something of the session, and
	// OwnerStale that what it says of the session is out of date.
	Stored     bool `json:"stored,omitzero"`
	OwnerStale bool `json:"owner_stale,omitzero"`
	// DecisionsStale means that the store's copy of the session's [Decisions] is out of date.
	DecisionsStale bool `json:"decisions_stale,omitzero"`
	// These date the latest changes, to show whether the store or the database is out of date.
	DetailsAt time.Time `json:"details_at,omitzero"`
	HoldAt    time.Time `json:"hold_at,omitzero"`
	EndAt     time.Time `json:"end_at,omitzero"`
	PurgedAt  time.Time `json:"purged_at,omitzero"`
	RewoundAt time.Time `json:"rewound_at,omitzero"`
}

// Thinning counts a session's automatic checkpoints, so that no save has to read them all.
type Thinning struct {
	// Kept is how many the last thinning left, and Used what they took of the budget.
	Kept int   `json:"kept,omitzero"`
	Used int64 `json:"used,omitzero"`
	// Added and AddedBytes are those saved since.
	Added      int   `json:"added,omitzero"`
	AddedBytes int64 `json:"added_bytes,omitzero"`
}

// StoreStale reports whether the store has yet to hear of a change to the session.
func (s Saving) StoreStale() bool { return s.OwnerStale || s.DecisionsStale }

// NextAt returns when something is next due, or zero for never.
func (s Saving) NextAt() time.Time {
	thinsFirst := !s.ThinAt.IsZero() && s.ThinAt.Before(s.Due)
	switch {
	case s.StoreStale():
		return time.Unix(1, 0)
	case s.Due.IsZero() || thinsFirst:
		return s.ThinAt
	}
	return s.Due
}
