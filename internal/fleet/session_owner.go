package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Owner is what the store says of a session, and enough to rebuild it. It is a stored format.
type Owner struct {
	Tenant Tenant    `json:"tenant"`
	ID     SessionID `json:"session"`
	// At is when the session was as described here.
	At        time.Time            `json:"at"`
	User      string               `json:"user,omitzero"`
	Title     string               `json:"title,omitzero"`
	Labels    sandbox.Labels       `json:"labels,omitempty"`
	Profile   ProfileName          `json:"profile,omitzero"`
	Env       Sealed               `json:"env,omitzero"`
	Outbound  SessionOutbound      `json:"outbound,omitzero"`
	E2B       E2B                  `json:"e2b,omitzero"`
	DetailsAt time.Time            `json:"details_at,omitzero"`
	Hold      Hold                 `json:"hold,omitzero"`
	HoldAt    time.Time            `json:"hold_at,omitzero"`
	Provider  sandbox.ProviderName `json:"provider,omitzero"`
	Watched   bool                 `json:"watched,omitzero"`
	Created   time.Time            `json:"created,omitzero"`
	Ended     time.Time            `json:"ended,omitzero"`

	// Sandbox is the sandbox last bound, and Loss says how it went. Both are as of BindingAt.
	Sandbox   sandbox.ID `json:"sandbox,omitzero"`
	BindingAt time.Time  `json:"binding_at,omitzero"`
	Shape     Made       `json:"shape,omitzero"`
	MovedFrom Placements `json:"moved_from,omitempty"`

	Generation  int64        `json:"generation,omitzero"`
	Loss        Loss         `json:"loss,omitzero"`
	RestoreFrom CheckpointID `json:"restore_from,omitzero"`
	ForkedFrom  SessionID    `json:"forked_from,omitzero"`
	// RewoundAt is when a rewind last changed RestoreFrom.
	RewoundAt time.Time `json:"rewound_at,omitzero"`
}

// Owner describes the session for the store.
func (s Session) Owner(now time.Time) Owner {
	return Owner{
		Tenant:      s.Key.Tenant,
		ID:          s.Key.ID,
		At:          now,
		User:        s.User,
		Title:       s.Title,
		Labels:      s.Labels,
		Profile:     s.Profile,
		Env:         s.Env,
		Outbound:    s.Outbound,
		E2B:         s.E2B,
		DetailsAt:   s.Saving.DetailsAt,
		Hold:        s.Hold,
		HoldAt:      s.Saving.HoldAt,
		Provider:    s.Provider,
		Watched:     s.Watched,
		Created:     s.Created,
		Ended:       s.Ended,
		Sandbox:     s.LastSandbox,
		BindingAt:   s.BindingAt,
		Shape:       s.Shape,
		MovedFrom:   s.MovedFrom,
		Generation:  s.Generation,
		Loss:        s.Loss,
		RestoreFrom: s.RestoreFrom,
		ForkedFrom:  s.ForkedFrom,
		RewoundAt:   s.Saving.RewoundAt,
	}
}

// CurrentAmong picks, from the store's records alone, the checkpoint that a session goes on
// from: its own newest, unless a restore, a rewind or a reclaim came later. The
// owners are oldest first.
func CurrentAmong(checkpoints []Checkpoint, owners []Owner) CheckpointID {
	var newest Checkpoint
	for _, c := range checkpoints {
		if c.Own() && !c.Created.Before(newest.Created) {
			newest = c
		}
	}
	var generation int64
	var latest Owner
	for _, owner := range owners {
		// The first owner of the checkpoint's own date is the one that was saved with it.
		if latest.At.Before(newest.Created) && !owner.At.After(newest.Created) {
			generation = max(generation, owner.Generation)
		}
		latest = owner
	}
	if latest.Generation > generation || latest.Loss == LossReclaimed {
		return latest.RestoreFrom
	}
	return newest.ID
}
