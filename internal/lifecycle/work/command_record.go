package work

import (
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/process"
)

// commit changes the command's record, and ends the follower's use in the same step.
func (f *follower) commit(record func(lifecycle.WorkRecord)) error {
	if f.use != nil {
		return f.use.End(record)
	}
	cause := fleet.Cause{Actor: fleet.Actor{Name: f.run.Actor}}
	return f.p.db.RecordWork(
		f.p.jobs.Context(),
		lifecycle.Lease{},
		f.run.Session,
		cause,
		func(c lifecycle.WorkRecord) error {
			record(c)
			return nil
		},
	)
}

// update stores the output so far, and changes the record, unless the command's end is on record.
func (f *follower) update(c lifecycle.WorkRecord, edit func(*fleet.CommandRun)) {
	c.EditRunning(f.run.ID, func(run *fleet.CommandRun) {
		if f.offset > run.Printed {
			run.Printed = f.offset
			if run.Terminal || !c.Session().Purged && f.p.settings.Policy().For(run.Session.Tenant).KeepOutput > 0 {
				c.PutOutput(*run, f.kept.Masked())
			}
		}
		edit(run)
	})
}

func (f *follower) recordExit(c lifecycle.WorkRecord, exit process.Exit) {
	f.update(c, func(run *fleet.CommandRun) {
		run.State = fleet.CommandExited
		run.ExitCode = exit.Code
		run.Cause = exit.Cause
		run.Finished = c.Now()
		if ended := run.Started.Add(exit.Took); exit.Took > 0 && c.Now().Sub(ended) > startTimeout {
			run.Finished = ended // No server was there to see it.
		}
		c.NoteEnd(*run)
		detail := fmt.Sprintf(
			"exit code %d after %s",
			run.ExitCode,
			run.Finished.Sub(run.Started).Round(time.Millisecond),
		)
		if exit.Cause != "" {
			run.State, detail = fleet.CommandKilled, "it was killed, as "+run.WhyKilled()
		}
		if exit.Cause == process.CauseTimeout {
			detail = "it was killed at its timeout of " + phrase.Duration(run.Timeout)
		}
		c.Emit(run.Event(fleet.EventCommandFinished, detail))
		if exit.Cause == process.CauseTimeout || exit.Cause == process.CauseOutOfMemory {
			c.Emit(run.Event(fleet.EventCommandKilled, run.WhyKilled()))
		}
	})
}

// fail ends a command whose caller is told why, and returns that. The caller's own
// error matters more than a gap in the list of commands.
func (f *follower) fail(why error) error {
	_ = f.commit(func(c lifecycle.WorkRecord) {
		f.update(c, func(run *fleet.CommandRun) { endWithoutResult(c, run, why.Error()) })
	})
	return why
}

func (f *follower) recordLoss(c lifecycle.WorkRecord, why string) {
	f.update(c, func(run *fleet.CommandRun) {
		endWithoutResult(c, run, why)
		c.Emit(run.Event(fleet.EventCommandLost, why))
	})
}

func endWithoutResult(c lifecycle.WorkRecord, run *fleet.CommandRun, why string) {
	run.State = fleet.CommandLost
	run.Error = why
	run.Finished = c.Now()
	c.Emit(run.Event(fleet.EventCommandFinished, "it has no result"))
}
