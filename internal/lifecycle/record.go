package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The core exports verbs, and never its transaction. Where a caller must check or record
// something in the same transaction as a verb, its callback gets one of the interfaces here.
// None of them can change a binding or an epoch.

// View is what a callback can see of a transaction. A read that fails undoes the whole.
type View interface {
	Now() time.Time
	// Session has only its key if there is no such session.
	Session() fleet.Session
	// Sandbox returns a row, gone or not, and whether there is one.
	Sandbox(ref sandbox.Ref) (fleet.Sandbox, bool)
	// Checkpoints returns all of the session's checkpoints, ready or not, newest first.
	Checkpoints() []fleet.Checkpoint
	Installation() fleet.Installation
	// Emit completes an event from the transaction, and commits it with that.
	Emit(event fleet.Event)
}

// WorkRecord is what commands and file calls may record.
type WorkRecord interface {
	View
	// PutCommand records a command that is starting, and its step.
	PutCommand(run fleet.CommandRun)
	// RecordFileStep records a file call that has ended, with a phrase such as "write report.md".
	RecordFileStep(use *Use, text string)
	// SetStepFiles says what is known of a step's files as it ends. What is saved stays saved.
	SetStepFiles(id fleet.StepID, files fleet.StepFiles)
	// NoteOutcome records what the journal said at a command's end.
	NoteOutcome(run fleet.CommandRun, outcome *journal.Outcome)
	// EditRunning changes the record of a command, unless that has ended or gone.
	EditRunning(id fleet.CommandID, edit func(*fleet.CommandRun))
	PutOutput(run fleet.CommandRun, chunks []process.Chunk)
	// RecordSignal says who has signalled a command.
	RecordSignal(run *fleet.CommandRun, detail string)
	// RecordProcessSignal says who has signalled a process that a command left behind.
	RecordProcessSignal(p process.Info, detail string)
	// NoteEnd counts a command's end as work, and as use unless it ran in the background.
	NoteEnd(run fleet.CommandRun)
	// Announce records a use at once, so that other replicas need not wait for its heartbeat.
	Announce(use *Use)
	// Setup is how far the session's sandbox has been made ready.
	Setup() *fleet.Setup
	// Contexts are those in which the session's cells have run.
	Contexts() *fleet.Contexts
}

// PlanRecord is what plans may record. Its item is the one that the transaction's cause names.
type PlanRecord interface {
	View
	Cause() fleet.Cause
	Plan(id fleet.PlanID) (fleet.Plan, error)
	PutPlan(plan fleet.Plan)
	PlanItem(id fleet.PlanID, n int) (fleet.PlanItem, error)
	PutPlanItem(item fleet.PlanItem)
	// SetResults calls the method of that name on [fleet.Tx].
	SetResults(id fleet.PlanID, from, to fleet.Result, detail string)
	PutInstallation(in fleet.Installation)
	Holdings() fleet.Holdings

	ItemPending() error
	ItemMayBegin() error
	UpdateItem(cause fleet.Cause, update func(*fleet.PlanItem))
	FinishItem(result fleet.Result, detail string, archive fleet.CheckpointID)
	SkipItem(ref sandbox.Ref, why string)
}

// E2BRecord is what the E2B layer may record.
type E2BRecord interface {
	View
	// E2B is what the session is to E2B's clients.
	E2B() *fleet.E2B
	Touch(by fleet.Activity)
	NextProvider() sandbox.ProviderName
}

func (c *change) Now() time.Time { return c.now }

func (c *change) Session() fleet.Session { return c.session }

func (c *change) Cause() fleet.Cause { return c.cause }

func (c *change) Setup() *fleet.Setup { return &c.session.Setup }

func (c *change) Contexts() *fleet.Contexts { return &c.session.Contexts }

func (c *change) E2B() *fleet.E2B { return &c.session.E2B }

func (c *change) Installation() fleet.Installation {
	in, err := c.tx.Installation()
	c.check(err)
	return in
}

func (c *change) PutInstallation(in fleet.Installation) { c.check(c.tx.PutInstallation(in)) }

func (c *change) Holdings() fleet.Holdings {
	held, err := c.tx.Holdings(c.session.Key)
	c.check(err)
	return held
}

func (c *change) Plan(id fleet.PlanID) (fleet.Plan, error) { return c.tx.Plan(id) }

func (c *change) PutPlan(plan fleet.Plan) { c.check(c.tx.PutPlan(plan)) }

func (c *change) PlanItem(id fleet.PlanID, n int) (fleet.PlanItem, error) {
	return c.tx.PlanItem(id, n)
}

func (c *change) PutPlanItem(item fleet.PlanItem) { c.check(c.tx.PutPlanItem(item)) }

func (c *change) SetResults(id fleet.PlanID, from, to fleet.Result, detail string) {
	c.check(c.tx.SetResults(id, from, to, detail))
}

func (c *change) PutCommand(run fleet.CommandRun) {
	c.check(c.tx.PutCommand(run))
	c.recordCommandStep(run)
}

func (c *change) PutOutput(run fleet.CommandRun, chunks []process.Chunk) {
	c.check(c.tx.PutOutput(run, c.now, chunks))
}

func (c *change) EditRunning(id fleet.CommandID, edit func(*fleet.CommandRun)) {
	run, err := c.tx.Command(id)
	if errors.Is(err, fleet.ErrNoRecord) {
		return
	}
	c.check(err)
	if !run.Running() {
		return
	}
	edit(&run)
	c.check(c.tx.PutCommand(run))
	if !run.Running() {
		c.endCommandStep(run)
		c.noteServiceEnd(run)
	}
}

func (c *change) RecordSignal(run *fleet.CommandRun, detail string) {
	run.SignalledBy = c.cause.Actor.Name
	run.SignalReason = c.cause.Reason
	c.Emit(run.Event(fleet.EventCommandSignalled, detail))
}

func (c *change) RecordProcessSignal(p process.Info, detail string) {
	event := fleet.Event{
		Type:    fleet.EventProcessSignalled,
		Sandbox: c.session.Binding(),
		Detail:  fmt.Sprintf("process %d: %s", p.PID, detail),
	}
	// The guest could name any command.
	if run, err := c.tx.Command(fleet.CommandID(p.Origin)); err == nil && run.Session == c.session.Key {
		event.Command = run.ID
	}
	c.Emit(event)
}

func (c *change) NoteEnd(run fleet.CommandRun) {
	switch {
	case c.session.Binding() != run.Sandbox:
		// The command ran in a sandbox that the session no longer has.
	case run.Background:
		c.noteWork()
	default:
		c.Touch(fleet.ActivityExec)
	}
}

func (c *change) Announce(use *Use) { c.recordUse(use.flight) }
