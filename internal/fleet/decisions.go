package fleet

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Decisions are the hold, the end, the purge and the binding of a session. The checkpoint
// store keeps them apart from the session's checkpoints, so that they outlive the database
// even when nothing is saved. Each has the date of its latest change, which shows
// whether the store or the database is out of date. It is a stored format.
type Decisions struct {
	Tenant   Tenant               `json:"tenant"`
	ID       SessionID            `json:"session"`
	Provider sandbox.ProviderName `json:"provider,omitzero"`
	Created  time.Time            `json:"created,omitzero"`
	Watched  bool                 `json:"watched,omitzero"`

	Hold   Hold      `json:"hold,omitzero"`
	HoldAt time.Time `json:"hold_at,omitzero"`

	// Ended is zero again once a session that timed out has been reopened.
	Ended     time.Time `json:"ended,omitzero"`
	MayReopen bool      `json:"timed_out,omitzero"`
	EndAt     time.Time `json:"end_at,omitzero"`

	// Purged means that the session keeps no checkpoint, and PurgedAt that those up to then were deleted.
	Purged   bool      `json:"purged,omitzero"`
	PurgedAt time.Time `json:"purged_at,omitzero"`

	// Binding is kept up to date only while the session has no checkpoint to go on from.
	// Otherwise its [Owner] has the later word.
	Binding LastBinding `json:"binding,omitzero"`
	// Generation is the highest that the session is known to have had.
	Generation int64 `json:"generation,omitzero"`
}

// LastBinding is the sandbox that a session last had, and what became of it. It is a stored format.
type LastBinding struct {
	At          time.Time            `json:"at,omitzero"`
	Provider    sandbox.ProviderName `json:"provider,omitzero"`
	Sandbox     sandbox.ID           `json:"sandbox,omitzero"`
	Loss        Loss                 `json:"loss,omitzero"`
	RestoreFrom CheckpointID         `json:"restore_from,omitzero"`
	MovedFrom   Placements           `json:"moved_from,omitempty"`
}

// Key names the session. It is zero if nothing was decided.
func (d Decisions) Key() SessionKey { return SessionKey{Tenant: d.Tenant, ID: d.ID} }

// OnlyBinding reports whether the session has had a sandbox, and was never held, ended or purged.
func (d Decisions) OnlyBinding() bool {
	return d.Binding.Sandbox != "" && d.HoldAt.IsZero() && d.EndAt.IsZero() && d.PurgedAt.IsZero()
}

// Decisions describes the session for the store.
func (s Session) Decisions() Decisions {
	return Decisions{
		Tenant:    s.Key.Tenant,
		ID:        s.Key.ID,
		Provider:  s.Provider,
		Created:   s.Created,
		Watched:   s.Watched,
		Hold:      s.Hold,
		HoldAt:    s.Hold.dated(s.Saving.HoldAt),
		Ended:     s.Ended,
		MayReopen: s.E2B.MayReopen,
		EndAt:     cmp.Or(s.Saving.EndAt, s.Ended),
		Purged:    s.Purged,
		PurgedAt:  s.Saving.PurgedAt,
		Binding: LastBinding{
			At:          s.BindingAt,
			Provider:    s.Provider,
			Sandbox:     s.LastSandbox,
			Loss:        s.Loss,
			RestoreFrom: s.RestoreFrom,
			MovedFrom:   s.MovedFrom,
		},
		Generation: s.Generation,
	}
}

// Owner says of the binding what an owner would. It has none of the session's details.
func (d Decisions) Owner() Owner {
	return Owner{
		Tenant:      d.Tenant,
		ID:          d.ID,
		At:          d.Binding.At,
		Provider:    d.Binding.Provider,
		Ended:       d.Ended,
		Sandbox:     d.Binding.Sandbox,
		BindingAt:   d.Binding.At,
		MovedFrom:   d.Binding.MovedFrom,
		Generation:  d.Generation,
		Loss:        d.Binding.Loss,
		RestoreFrom: d.Binding.RestoreFrom,
	}
}

// Decisions returns the decisions that were in force when the owner was written.
func (o Owner) Decisions() Decisions {
	return Decisions{
		Tenant:    o.Tenant,
		ID:        o.ID,
		Provider:  o.Provider,
		Created:   o.Created,
		Watched:   o.Watched,
		Hold:      o.Hold,
		HoldAt:    o.Hold.dated(o.HoldAt),
		Ended:     o.Ended,
		MayReopen: o.E2B.MayReopen,
		EndAt:     o.Ended,
	}
}

// dated returns when the hold last changed. A hold that was stored without a date gets one that loses to any other.
func (h Hold) dated(at time.Time) time.Time {
	if at.IsZero() && !h.Until.IsZero() {
		return time.Unix(1, 0).UTC()
	}
	return at
}

// Merge takes each decision from whichever side changed it last. On a tie, d wins.
func (d Decisions) Merge(other Decisions) Decisions {
	if d.Key().IsZero() {
		return other
	}
	if other.HoldAt.After(d.HoldAt) {
		d.Hold = other.Hold
		d.HoldAt = other.HoldAt
	}
	if other.EndAt.After(d.EndAt) {
		d.Ended = other.Ended
		d.MayReopen = other.MayReopen
		d.EndAt = other.EndAt
	}
	if other.PurgedAt.After(d.PurgedAt) {
		d.Purged = other.Purged
		d.PurgedAt = other.PurgedAt
	}
	if other.Binding.At.After(d.Binding.At) {
		d.Binding = other.Binding
	}
	d.Generation = max(d.Generation, other.Generation)
	return d
}

// After reports whether any of the decisions is later than other's.
func (d Decisions) After(other Decisions) bool {
	return d.HoldAt.After(other.HoldAt) || d.EndAt.After(other.EndAt) || d.PurgedAt.After(other.PurgedAt) ||
		d.Binding.At.After(other.Binding.At) || d.Generation > other.Generation
}

// DecisionStore keeps the [Decisions] on each session until it is erased.
type DecisionStore interface {
	// Decisions returns the zero value if there are none.
	Decisions(ctx context.Context, deployment Deployment, key SessionKey) (Decisions, error)
	WriteDecisions(ctx context.Context, deployment Deployment, decisions Decisions) error
	DeleteDecisions(ctx context.Context, deployment Deployment, key SessionKey) error
	// Decided lists the sessions that were ever held, ended or purged.
	Decided(ctx context.Context, deployment Deployment) iter.Seq2[SessionKey, error]
}
