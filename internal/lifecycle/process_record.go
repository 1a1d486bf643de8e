package lifecycle

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// commit changes the command's record, and ends the follower's use in the same step.
func (f *follower) commit(record func(*change)) error {
	p := f.p
	_, err := p.commit(p.ctx, p.store, f.run.Session, fleet.Cause{Actor: fleet.Actor{Name: f.run.Actor}}, func(c *change) error {
		if record(c); f.use != nil {
			c.endUse(f.use.work)
		}
		return nil
	})
	if err == nil && f.use != nil {
		f.use.ended = true
	}
	return err
}

// update stores the output so far, and changes the record, unless the command's end is on record.
func (f *follower) update(c *change, edit func(*fleet.CommandRun)) {
	run, err := c.tx.Command(f.run.ID)
	if err != nil || !run.Running() {
		c.check(unless(errors.Is(err, fleet.ErrNoRecord), err))
		return
	}
	if f.offset > run.Printed {
		if run.Printed = f.offset; run.Terminal || !c.session.Purged && f.p.policy().For(run.Session.Tenant).KeepOutput > 0 {
			c.check(c.tx.PutOutput(run, c.now, f.kept.Masked()))
		}
	}
	edit(&run)
	c.check(c.tx.PutCommand(run))
}

func (c *change) emitCommand(run *fleet.CommandRun, what fleet.EventType, detail string) {
	c.emit(fleet.Event{Type: what, Sandbox: run.Sandbox, Command: run.ID, Detail: detail})
}

func (f *follower) recordExit(c *change, exit process.Exit) {
	f.update(c, func(run *fleet.CommandRun) {
		run.State, run.ExitCode, run.Cause, run.Finished = fleet.CommandExited, exit.Code, exit.Cause, c.now
		if ended := run.Started.Add(exit.Took); exit.Took > 0 && c.now.Sub(ended) > startTimeout {
			run.Finished = ended // No server was there to see it.
		}
		if !run.Background && c.session.Binding() == run.Sandbox {
			c.touch(fleet.ActivityExec)
		} else if c.session.Binding() == run.Sandbox {
			c.noteWork()
		}
		detail := fmt.Sprintf("exit code %d after %s", run.ExitCode, run.Finished.Sub(run.Started).Round(time.Millisecond))
		if exit.Cause != "" {
			run.State, detail = fleet.CommandKilled, "it was killed, as "+run.WhyKilled()
		}
		if exit.Cause == process.CauseTimeout {
			detail = "it was killed at its timeout of " + shortDuration(run.Timeout)
		}
		c.emitCommand(run, fleet.EventCommandFinished, detail)
		if exit.Cause == process.CauseTimeout || exit.Cause == process.CauseOutOfMemory {
			c.emitCommand(run, fleet.EventCommandKilled, run.WhyKilled())
		}
	})
}

// fail ends a command whose caller is told why, and returns that. The caller's own
// error matters more than a gap in the list of commands.
func (f *follower) fail(why error) error {
	_ = f.commit(func(c *change) {
		f.update(c, func(run *fleet.CommandRun) { c.endWithoutResult(run, why.Error()) })
	})
	return why
}

func (f *follower) recordLoss(c *change, why string) {
	f.update(c, func(run *fleet.CommandRun) {
		c.endWithoutResult(run, why)
		c.emitCommand(run, fleet.EventCommandLost, why)
	})
}

func (c *change) endWithoutResult(run *fleet.CommandRun, why string) {
	run.State, run.Error, run.Finished = fleet.CommandLost, why, c.now
	c.emitCommand(run, fleet.EventCommandFinished, "it has no result")
}
