package fleet

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Action is what a plan does to its items.
type Action string

// The actions.
const (
	ActionRecover Action = "recover"
	ActionReap    Action = "reap"
	ActionReclaim Action = "reclaim"
	ActionMove    Action = "move"
	ActionErase   Action = "erase"
	// ActionRestore is made only by undoing a plan.
	ActionRestore Action = "restore"
)

// Deletes reports whether the action is there to remove sandboxes.
func (a Action) Deletes() bool { return a == ActionReap || a == ActionReclaim }

// NeedsTrust reports whether the action gives up sandboxes, and so must not run on a database that may be out of date.
func (a Action) NeedsTrust() bool { return a.Deletes() || a == ActionMove || a == ActionErase }

// PlanState is how far a plan has come.
type PlanState string

// The states of a plan.
const (
	PlanDraft     PlanState = "draft"
	PlanRunning   PlanState = "running"
	PlanDone      PlanState = "done"
	PlanCancelled PlanState = "cancelled"
)

// Result is what became of one item.
type Result string

// The results.
const (
	ResultPending Result = "pending"
	ResultDone    Result = "done"
	ResultSkipped Result = "skipped"
	ResultFailed  Result = "failed"
)

// Limits on plans.
const (
	MaxPlanItems = 100_000
	// MaxNamed bounds the ids that one selection names.
	MaxNamed = 10_000
	// LargePlan is the number of deletions from which pages ask for typed confirmation.
	LargePlan = 10
	// BrakeQuietFor is how long a braked draft stays discarded.
	BrakeQuietFor = 24 * time.Hour
)

// Plan is a previewed set of changes, and then their results.
type Plan struct {
	ID     PlanID
	Action Action
	State  PlanState
	// Summary describes the selection, such as "tenant acme, provider box".
	Summary string
	// Tenants are all that the plan touches or names. Only a caller who has all
	// of them may see it; with none, only a caller who has every tenant.
	Tenants []Tenant
	// Warnings are sentences, such as on a provider that did not answer the preview's scan.
	Warnings []string
	// Move has no destination in an undo, whose items each have their own.
	Move    MoveOptions
	Erasure Erasure

	Created   time.Time
	CreatedBy string
	// Automatic marks a plan made by policy, and Braked one that was left as a
	// draft because it would delete too much.
	Automatic bool
	Braked    bool

	// These four are of the first attempt to apply the plan, and Retries are the later ones.
	Applied   time.Time
	AppliedBy Actor
	Reason    string
	Archive   bool
	Retries   []ApplyAttempt
	Finished  time.Time

	// Undoes is the plan that this one reverses, and UndoneBy the latest that
	// restored any of this one's items.
	Undoes   PlanID
	UndoneBy PlanID

	// SavesPerHour estimates what its running sandboxes cost.
	SavesPerHour float64
	// Sessions counts those of a recovery, of which one may have several sandboxes.
	Sessions int
	// Tally is kept by the store as items change. PutPlan ignores it.
	Tally Tally
}

// ApplyAttempt is one decision to apply a plan.
type ApplyAttempt struct {
	At      time.Time `json:"at"`
	By      Actor     `json:"by"`
	Reason  string    `json:"reason"`
	Archive bool      `json:"archive"`
	// Items is how many were retried.
	Items int `json:"items,omitzero"`
}

// Latest returns the attempt that pending items run under.
func (p Plan) Latest() ApplyAttempt {
	if n := len(p.Retries); n > 0 {
		return p.Retries[n-1]
	}
	return ApplyAttempt{At: p.Applied, By: p.AppliedBy, Reason: p.Reason, Archive: p.Archive}
}

// Tally counts a plan's items by result. Those left out are counted apart.
type Tally struct {
	Pending, Done, Skipped, Failed int
	LeftOut                        int
	// Restored counts the items that have been undone.
	Restored int
}

// Total counts the items that the plan acts on.
func (t Tally) Total() int { return t.Pending + t.Done + t.Skipped + t.Failed }

// CanUndo reports whether the plan begins no more deletions or moves, and has made some.
func (p Plan) CanUndo() bool {
	if p.State != PlanDone && p.State != PlanCancelled {
		return false
	}
	if p.Action == ActionMove {
		return p.Tally.Done > 0
	}
	return p.Action.Deletes() && p.Tally.Done+p.Tally.Pending+p.Tally.Failed > 0
}

// HasWork reports whether applying a draft would change anything. An erasure may have only a name to replace.
func (p Plan) HasWork() bool { return p.Tally.Pending > 0 || len(p.Erasure.Expected.Replaced()) > 0 }

// CanRetry reports whether applying the plan again would retry its failed items.
func (p Plan) CanRetry() bool { return p.State == PlanDone && p.Tally.Failed > 0 }

// PlanItem is one sandbox in a plan, as it was at the preview.
type PlanItem struct {
	Plan PlanID
	// N numbers a plan's items from 1.
	N int
	// Sandbox has no id when the item is a create that is stuck, or a session that has no sandbox.
	Sandbox    sandbox.Ref
	Session    SessionKey
	Class      Class
	State      sandbox.State
	User       string
	Title      string
	LastActive time.Time
	Why        string
	// LeftOut marks a sandbox that was selected but will not be touched. Why
	// gives the cause, and the result is skipped from the start.
	LeftOut     bool
	CostPerHour float64
	Route       Route
	// Holdings are what an erasure found when it began on the session.
	Holdings Holdings

	Result Result
	// Begun marks a pending item that is under way, which a cancel no longer stops.
	Begun bool
	// Detail says why the item was skipped or failed, or how its move is going.
	Detail string
	// Archive is what a deletion saved, or what a restore unpacks.
	Archive CheckpointID
	// Restored marks a deletion whose archive has been restored, by any means, or a move that was undone.
	Restored bool
	// Undoes is the number of the item that this one reverses.
	Undoes int
}

// Rewrite passes each text that a person wrote through edit, and reports whether any changed.
func (p *Plan) Rewrite(edit func(string) string) (changed bool) {
	p.Retries = slices.Clone(p.Retries)
	texts := []*string{&p.Summary, &p.Reason}
	for i := range p.Retries {
		texts = append(texts, &p.Retries[i].Reason)
	}
	for _, text := range texts {
		if was := *text; was != "" {
			*text = edit(was)
			changed = changed || *text != was
		}
	}
	return changed
}
