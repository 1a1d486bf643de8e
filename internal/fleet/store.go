package fleet

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Errors with which a store says something definite.
var (
	// ErrNoRecord means that the row asked for does not exist.
	ErrNoRecord = errors.New("no such record")
	// ErrLeaseHeld means that someone else holds the lease.
	ErrLeaseHeld = errors.New("the lease is held elsewhere")
	// ErrLeaseLost means that the lease has passed on, and its holder may not commit.
	ErrLeaseLost = errors.New("the lease was lost")
)

// Updater runs write transactions.
type Updater interface {
	// Update runs fn once, as if no other write ran meanwhile on any replica,
	// and is durable when it returns nil. An error from fn undoes it and is
	// returned. fn may run on another goroutine, and must not block.
	Update(ctx context.Context, fn func(Tx) error) error
}

// Lease is exclusive use of a name, across replicas. Its Update fails with
// [ErrLeaseLost] once the lease has passed on, so a stalled holder cannot act late.
type Lease interface {
	Updater
	// Lost is closed when the lease can no longer be relied on.
	Lost() <-chan struct{}
	Release()
}

// Store is the database, as the engine's core needs it.
type Store interface {
	Reader
	Updater
	// Lease waits for a name until ctx ends. A dead replica's leases pass on
	// within seconds.
	Lease(ctx context.Context, name string) (Lease, error)
	// TryLease returns [ErrLeaseHeld] instead of waiting.
	TryLease(ctx context.Context, name string) (Lease, error)
}

// Reader is the database without its transactions: what can be read, and the upkeep that changes
// no session. Reads see every committed write. Sequences fetch a page at a time, so their callers
// may read and write meanwhile.
type Reader interface {
	ErasureStore
	FailureStore
	TemplateReader

	Installation(ctx context.Context) (Installation, error)
	// LastSeq is the number of the latest event.
	LastSeq(ctx context.Context) (int64, error)

	Session(ctx context.Context, key SessionKey) (Session, error)
	MatchingSessions(ctx context.Context, scope Scope, filter SessionFilter) iter.Seq2[Session, error]
	// IdleSessions yields the unwatched sessions in a state that were last active before the time given.
	IdleSessions(ctx context.Context, state SessionState, before time.Time) iter.Seq2[Session, error]
	UnfinishedSessions(ctx context.Context) iter.Seq2[Session, error]
	// SessionsToSave yields the sessions whose [Saving.NextAt] has come, the earliest first.
	SessionsToSave(ctx context.Context, now time.Time) iter.Seq2[Session, error]

	// ExpiredSessions yields the sessions whose [Session.Expires] has come.
	ExpiredSessions(ctx context.Context, now time.Time) iter.Seq2[Session, error]

	// Suspension also finds one that has been lifted, and AllSuspensions too, newest first.
	Suspension(ctx context.Context, id SuspensionID) (Suspension, error)
	AllSuspensions(ctx context.Context) ([]Suspension, error)
	// SuspendedRunning yields the sessions that are suspended, and whose sandboxes run.
	SuspendedRunning(ctx context.Context) iter.Seq2[Session, error]

	// Sandbox also finds a sandbox that is gone; the lists do not.
	Sandbox(ctx context.Context, ref sandbox.Ref) (Sandbox, error)
	SandboxesOf(ctx context.Context, key SessionKey) ([]Sandbox, error)
	MatchingSandboxes(ctx context.Context, scope Scope, filter SandboxFilter) iter.Seq2[Sandbox, error]
	UnfinishedSandboxes(ctx context.Context) iter.Seq2[Sandbox, error]
	// TroubledSandboxes yields the sandboxes that have a Problem.
	TroubledSandboxes(ctx context.Context) iter.Seq2[Sandbox, error]
	// Inventory is all that a scan needs of a provider's rows, gone ones included.
	Inventory(ctx context.Context, provider sandbox.ProviderName) (map[sandbox.ID]InventoryEntry, error)
	// FleetSize counts this deployment's sandboxes.
	FleetSize(ctx context.Context) (int, error)

	// Spares returns them all, the oldest first.
	Spares(ctx context.Context) ([]Spare, error)
	SpareAt(ctx context.Context, ref sandbox.Ref) (Spare, error)

	Command(ctx context.Context, id CommandID) (CommandRun, error)
	// RunningCommands leaves out the commands that are frozen in a paused sandbox.
	RunningCommands(ctx context.Context) iter.Seq2[CommandRun, error]
	// RunningIn returns a session's commands that are running, oldest first.
	RunningIn(ctx context.Context, key SessionKey) ([]CommandRun, error)
	// CommandsBetween returns the latest of a session's commands that ran between two times, oldest first.
	CommandsBetween(ctx context.Context, key SessionKey, since, until time.Time) ([]CommandRun, error)
	// Output returns what is kept of a command's output, which may be nothing.
	Output(ctx context.Context, id CommandID) ([]process.Chunk, error)

	// AddContacts adds to a session's counts, and keeps the latest [MaxContacts] of each kind.
	AddContacts(ctx context.Context, key SessionKey, contacts []Contact) error

	// StepsAmong returns those of a session's steps that have one of the ids, in any order.
	StepsAmong(ctx context.Context, key SessionKey, ids []StepID) ([]Step, error)
	Turn(ctx context.Context, key SessionKey, id TurnID) (Turn, error)
	// ChangeSets returns all of a session's from a turn's first to its last, oldest first.
	ChangeSets(ctx context.Context, key SessionKey, turn TurnID) ([]ChangeSet, error)

	// Checkpoint also finds a checkpoint that is not ready.
	Checkpoint(ctx context.Context, id CheckpointID) (Checkpoint, error)
	// Snapshot finds a ready snapshot by its id, or the newest of a name.
	Snapshot(ctx context.Context, scope Scope, name string) (Checkpoint, error)
	// CheckpointsOf returns a session's ready checkpoints, newest first.
	CheckpointsOf(ctx context.Context, key SessionKey) ([]Checkpoint, error)
	// LatestCheckpoints returns the newest of them.
	LatestCheckpoints(ctx context.Context, key SessionKey, limit int) ([]Checkpoint, error)
	// CheckpointsTouching returns, newest first, the ready checkpoints that may differ at a path from the one before.
	CheckpointsTouching(
		ctx context.Context,
		key SessionKey,
		path workspace.Path,
		from CheckpointCursor,
		limit int,
	) ([]Checkpoint, error)
	// CountKeptCheckpoints counts a session's ready checkpoints that are not automatic.
	CountKeptCheckpoints(ctx context.Context, key SessionKey) (int, error)
	// CheckpointsBefore yields the ready checkpoints that were created before the time given.
	CheckpointsBefore(ctx context.Context, before time.Time) iter.Seq2[Checkpoint, error]
	// AllCheckpointsOf includes those that are not ready, and reads them all at one moment.
	AllCheckpointsOf(ctx context.Context, key SessionKey) ([]Checkpoint, error)
	// UnfinishedCheckpoints yields the checkpoints that are not ready, or are ownerless.
	UnfinishedCheckpoints(ctx context.Context) iter.Seq2[Checkpoint, error]

	Plan(ctx context.Context, id PlanID) (Plan, error)
	PlansIn(ctx context.Context, state PlanState) iter.Seq2[Plan, error]
	// UnfinishedPlans yields the plans that are running, or cancelled with items still under way.
	UnfinishedPlans(ctx context.Context) iter.Seq2[Plan, error]
	PlanItem(ctx context.Context, id PlanID, n int) (PlanItem, error)
	// ItemsOf returns a plan's items that have a result, in order, without those left out.
	// With no result it returns them all.
	ItemsOf(ctx context.Context, id PlanID, result Result) iter.Seq2[PlanItem, error]

	// Healths returns a record for each provider that was ever scanned.
	Healths(ctx context.Context) ([]Health, error)
	// SettleUsage writes what has been used so far where it is due, such as after midnight.
	SettleUsage(ctx context.Context, now time.Time) error
	// ProfileUsers counts the sessions of a profile that have a sandbox.
	ProfileUsers(ctx context.Context, profile ProfileName) (int, error)

	// Sample records the fleet's counts for the chart. A later call within the
	// same period replaces an earlier one.
	Sample(ctx context.Context, now time.Time) error
	// Prune deletes old rows in small batches.
	Prune(ctx context.Context, before PruneBefore) error
}

// InventoryEntry is what the database last recorded of a sandbox.
type InventoryEntry struct {
	State sandbox.State
	// Unclaimed marks a foreign sandbox with no session, which a new watch
	// setting may give one.
	Unclaimed bool
}

// PruneBefore gives the time before which each kind of row is pruned. A zero time
// keeps them all.
type PruneBefore struct {
	// Events also covers commands, steps, turns and finished plans.
	Events time.Time
	// Audit also covers terminals and their recordings.
	Audit time.Time
	// Output is for every tenant but those in TenantOutput. A hold keeps a session's output.
	Output       time.Time
	TenantOutput map[Tenant]time.Time
	// Now is the time that holds and shared links are compared with.
	Now time.Time
	// Gone is compared with the StateSince of sandboxes that are gone.
	Gone time.Time
	// Drafts covers plans that were never applied.
	Drafts  time.Time
	Samples time.Time
}

// Tx is one write transaction. Its reads see its own writes, and return
// [ErrNoRecord] for a missing row. Each Put inserts or replaces.
type Tx interface {
	FailureTx
	SpareTx
	TemplateTx

	Installation() (Installation, error)
	PutInstallation(in Installation) error

	Session(key SessionKey) (Session, error)
	// PutSession fails if another session is bound to the same sandbox.
	PutSession(session Session) error
	// LiveSessions counts a tenant's sessions that are starting, running or paused.
	LiveSessions(tenant Tenant) (int, error)
	// LiveSessionsOf counts those of one user, in any letter case.
	LiveSessionsOf(tenant Tenant, user string) (int, error)

	Suspension(id SuspensionID) (Suspension, error)
	// SuspensionsIn returns those in force.
	SuspensionsIn(tenant Tenant) ([]Suspension, error)
	// SuspensionOf returns one that would cover a session with this user, or "".
	SuspensionOf(key SessionKey, user string) (SuspensionID, error)
	PutSuspension(suspension Suspension) error

	Sandbox(ref sandbox.Ref) (Sandbox, error)
	// SandboxesOf leaves out those that are gone.
	SandboxesOf(key SessionKey) ([]Sandbox, error)
	// PutSandbox stores the Version that it is given. It fails if the session
	// would have two sandboxes of class bound that are not gone.
	PutSandbox(sandbox Sandbox) error

	// Append numbers an event, and copies it to the audit if it is Audited.
	Append(event Event) error

	Command(id CommandID) (CommandRun, error)
	PutCommand(run CommandRun) error
	// RunningIn returns a session's commands that are running, oldest first.
	RunningIn(key SessionKey) ([]CommandRun, error)
	// PutOutput keeps nothing while the database's disk is full.
	PutOutput(run CommandRun, at time.Time, chunks []process.Chunk) error
	// DeleteOutputs takes its failures too. It spares the recordings of terminals, which belong to the audit.
	DeleteOutputs(key SessionKey) error

	// Step leaves the text of a command's step empty, and so does LatestSteps.
	Step(id StepID) (Step, error)
	// LatestSteps returns the last steps that began by a time, newest first.
	LatestSteps(key SessionKey, until time.Time, limit int) ([]Step, error)
	// PutStep never changes a step's session, turn or start.
	PutStep(step Step) error
	// SettleSteps says what became of the changes that steps had set aside when they ended, by a time.
	SettleSteps(key SessionKey, by time.Time, files StepFiles) error
	Turn(key SessionKey, id TurnID) (Turn, error)
	// AgentTurn returns the latest turn that is named or inferred.
	AgentTurn(key SessionKey) (Turn, error)
	// PutTurn never changes a turn's kind or start.
	PutTurn(turn Turn) error
	AppendChangeSet(set ChangeSet) error
	// CountPaths adds paths to those of a step, or with no step to those of a turn, and counts the new ones.
	CountPaths(key SessionKey, turn TurnID, step StepID, paths []PathDigest) (added int, err error)
	// ForgetChanges deletes what steps up to a time say of the files that they changed, but for how many.
	ForgetChanges(key SessionKey, upTo time.Time) error

	Checkpoint(id CheckpointID) (Checkpoint, error)
	// AllCheckpointsOf includes those that are not ready, newest first.
	AllCheckpointsOf(key SessionKey) ([]Checkpoint, error)
	// CheckpointBefore returns a session's newest ready checkpoint that is not later than a time.
	CheckpointBefore(key SessionKey, at time.Time) (Checkpoint, error)
	PutCheckpoint(checkpoint Checkpoint) error
	// IndexChanges records the paths of a checkpoint that is [Checkpoint.Indexed].
	IndexChanges(checkpoint Checkpoint, changes Changes) error
	DeleteCheckpoint(id CheckpointID) error

	Plan(id PlanID) (Plan, error)
	PutPlan(plan Plan) error
	PlanItem(id PlanID, n int) (PlanItem, error)
	PutPlanItem(item PlanItem) error
	// SetResults moves all of a plan's items, but those left out or under way, from
	// one result to another, with a new detail.
	SetResults(id PlanID, from, to Result, detail string) error
	// MarkRestored marks the items whose deletion saved an archive, and returns their plans.
	MarkRestored(archive CheckpointID) ([]PlanID, error)

	// Meter is zero for a sandbox whose time does not count.
	Meter(ref sandbox.Ref) (Meter, error)
	// PutMeter counts the time up to now by the sandbox's last meter, and from then on by this one.
	PutMeter(meter Meter, now time.Time) error
	Occupants() ([]Occupant, error)

	Holdings(key SessionKey) (Holdings, error)
	// EraseHistory does part of [Tx.EraseSession], for the rows of which a session can have any
	// number. It does little at a time, and reports whether there may be more.
	EraseHistory(key, pseudonym SessionKey) (more bool, err error)
	// EraseSession deletes a session that has no sandbox or checkpoint left, with all that is about
	// it. Its events, audit entries and plan items are blanked, and given to the pseudonym.
	EraseSession(key, pseudonym SessionKey) error

	Health(provider sandbox.ProviderName) (Health, error)
	PutHealth(health Health) error
}
