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
	return f.commands.db.RecordWork(f.commands.jobs.Context(), lifecycle.Lease{}, f.run.Session, cause,
		func(rec lifecycle.WorkRecord) error {
			record(rec)
			return nil
		})
}

// update stores the output so far, and changes the record, unless the command's end is on record.
func (f *follower) update(rec lifecycle.WorkRecord, edit func(*fleet.CommandRun)) {
	rec.EditRunning(f.run.ID, func(run *fleet.CommandRun) {
		if f.offset > run.Printed {
			run.Printed = f.offset
			if f.keepsOutput(rec, *run) {
				rec.PutOutput(*run, f.kept.Masked())
			}
		}
		edit(run)
	})
}

// keepsOutput reports whether a command's output is stored. A terminal's recording always is.
func (f *follower) keepsOutput(rec lifecycle.WorkRecord, run fleet.CommandRun) bool {
	if run.Terminal {
		return true
	}
	return !rec.Session().Purged && f.commands.settings.Policy().For(run.Session.Tenant).KeepOutput > 0
}

func endWith(run *fleet.CommandRun, exit process.Exit, now time.Time) {
	run.State = fleet.CommandExited
	if exit.Cause != "" {
		run.State = fleet.CommandKilled
	}
	run.ExitCode = exit.Code
	run.Cause = exit.Cause
	run.Survivors = exit.Survivors
	run.Finished = now
	if ended := run.Started.Add(exit.Took); exit.Took > 0 && now.Sub(ended) > startTimeout {
		run.Finished = ended // No server was there to see it.
	}
}

func (f *follower) recordExit(rec lifecycle.WorkRecord, exit process.Exit) {
	f.update(rec, func(run *fleet.CommandRun) {
		endWith(run, exit, rec.Now())
		rec.NoteEnd(*run)
		rec.NoteOutcome(*run, f.outcome)
		recordCellEnd(rec, run, exit.Cell)
		took := run.Finished.Sub(run.Started).Round(time.Millisecond)
		detail := fmt.Sprintf("exit code %d after %s", run.ExitCode, took)
		if exit.Cause != "" {
			detail = "it was killed, as " + run.WhyKilled()
		}
		if exit.Cause == process.CauseTimeout {
			detail = "it was killed at its timeout of " + phrase.Duration(run.Timeout)
		}
		if run.Survivors > 0 {
			detail += fmt.Sprintf("; %d of its processes could not be ended", run.Survivors)
		}
		f.recorded = *run
		rec.Emit(run.Event(fleet.EventCommandFinished, detail))
		if exit.Cause == process.CauseTimeout || exit.Cause == process.CauseOutOfMemory || exit.Cause == process.CauseOutOfDisk {
			rec.Emit(run.Event(fleet.EventCommandKilled, run.WhyKilled()))
		}
	})
}

// fail records that a command has no result, and returns why for its caller. A failure to record
// is dropped, because the caller's own error matters more than a gap in the list of commands.
func (f *follower) fail(why error) error {
	_ = f.commit(func(rec lifecycle.WorkRecord) {
		f.update(rec, func(run *fleet.CommandRun) { endWithoutResult(rec, run, why.Error()) })
	})
	return why
}

// refuse is fail for a command of which nothing ran.
func (f *follower) refuse(why error) error {
	_ = f.commit(func(rec lifecycle.WorkRecord) {
		f.update(rec, func(run *fleet.CommandRun) {
			run.Cause = process.CauseNotStarted
			endWithoutResult(rec, run, why.Error())
		})
	})
	return why
}

func (f *follower) recordLoss(rec lifecycle.WorkRecord, why string) {
	f.update(rec, func(run *fleet.CommandRun) {
		endWithoutResult(rec, run, why)
		rec.Emit(run.Event(fleet.EventCommandLost, why))
	})
}

func endWithoutResult(rec lifecycle.WorkRecord, run *fleet.CommandRun, why string) {
	run.State = fleet.CommandLost
	run.Error = why
	run.Finished = rec.Now()
	detail := "it has no result"
	if run.NeverStarted() {
		detail = "it did not start"
	}
	rec.Emit(run.Event(fleet.EventCommandFinished, detail))
}
