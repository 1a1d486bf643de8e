package fleet

import (
	"context"
	"time"
)

// Installation is what the database records about itself.
type Installation struct {
	// Created is zero for a database from before this was recorded.
	Created time.Time `json:"created,omitzero"`
	// Step grows whenever a [Mark] is written, and MarkedSeq is the latest event then.
	Step      int64  `json:"step,omitzero"`
	MarkedSeq int64  `json:"marked_seq,omitzero"`
	Review    Review `json:"review,omitzero"`
	// BrakeQuietUntil is when the brake may leave a draft again, after one was discarded.
	BrakeQuietUntil time.Time `json:"brake_quiet_until,omitzero"`
	// Prices is a digest of the prices that the meters were last set by.
	Prices string `json:"prices,omitzero"`
	// StoreUnread means that the database was restored or lost, and has not yet taken in
	// all that the checkpoint store knows.
	StoreUnread bool `json:"check_erasures,omitzero"`
	// Missing counts, by tenant, the sessions that only the store has since then.
	Missing map[Tenant]int `json:"missing,omitempty"`
	Cordons Cordons        `json:"cordons,omitempty"`
	// ErasedCreates were still loose when their sessions were erased.
	ErasedCreates LooseCreates `json:"erased_creates,omitempty"`
	// UnsharedSuspensions counts the changes to suspensions that the checkpoint store may not have.
	UnsharedSuspensions int                         `json:"unshared_suspensions,omitzero"`
	Limited             map[Tenant]LimitAlarm       `json:"limited,omitempty"`
	Pools               map[ProfileName]PoolFailure `json:"pools,omitempty"`
	// Templates changes with any template. UnsharedTemplates counts the changes that the checkpoint store may not have.
	Templates         Revision `json:"templates,omitzero"`
	UnsharedTemplates int      `json:"unshared_templates,omitzero"`
}

// LimitedIn returns the alarms that stand, for the tenants within a scope.
func (in Installation) LimitedIn(scope Scope, now time.Time) map[Tenant]LimitAlarm {
	standing := map[Tenant]LimitAlarm{}
	for tenant, alarm := range in.Limited {
		if scope.Has(tenant) && alarm.Stands(now) {
			standing[tenant] = alarm
		}
	}
	return standing
}

// MissingIn counts the sessions within a scope that only the checkpoint store has.
func (in Installation) MissingIn(scope Scope) (n int) {
	for tenant, count := range in.Missing {
		if scope.Has(tenant) {
			n += count
		}
	}
	return n
}

// Review stops every deletion, because the database may have gone back in time. It may have forgotten a
// cancel, a hold or a week of use.
type Review struct {
	Since time.Time `json:"since,omitzero"`
	// Why is a sentence that says how it was noticed.
	Why string `json:"why,omitzero"`
}

// Open reports whether the review waits for an admin.
func (r Review) Open() bool { return !r.Since.IsZero() }

// Holds reports whether a plan waits for the review. An admin may recover and restore meanwhile.
func (r Review) Holds(plan Plan) bool {
	return r.Open() && (plan.Action.NeedsTrust() || plan.Latest().At.Before(r.Since))
}

// PendingDeletions is what would happen if a review were released now.
type PendingDeletions struct {
	Review
	// Plans are the plans that would go on.
	Plans []Plan
	// Removals counts the deletions that were decided already, and Due the sandboxes that policy would reap.
	Removals, Due int
	// Expiring counts the archives that would expire.
	Expiring int
}

// Mark is how far the database had come. It is kept beside the archives, where
// restoring the database does not take it back.
type Mark struct {
	Created time.Time `json:"created,omitzero"`
	Step    int64     `json:"step"`
	// Copied means that the mark was itself put back from a copy, so its step proves nothing.
	Copied bool `json:"-"`
}

// MarkStore keeps one mark for each deployment.
type MarkStore interface {
	// ReadMark returns the zero Mark if there is none.
	ReadMark(ctx context.Context, deployment Deployment) (Mark, error)
	WriteMark(ctx context.Context, deployment Deployment, mark Mark) error
}
