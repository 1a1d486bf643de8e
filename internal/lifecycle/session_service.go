package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/process"
)

const (
	// steadyAfter is how long a service must have run for its end to count as a first failure again.
	steadyAfter = time.Minute
	// detachedWithin is how soon a start that leaves a daemon behind ends.
	detachedWithin = 5 * time.Second
	// longestRestart is short, since an agent that has mended the app waits for it.
	longestRestart = 30 * time.Second
	// visitEvery spares a page's many requests a resolve each.
	visitEvery = 5 * time.Second
)

// noteServiceEnd has the service started again, if the run was that.
func (c *change) noteServiceEnd(run fleet.CommandRun) {
	service := &c.session.Setup.Service
	if run.ID != service.Command {
		return
	}
	service.Command = ""
	took := run.Finished.Sub(run.Started)
	switch {
	case run.SignalledBy != "" || run.Cause == process.CauseRemoved || c.session.Binding() != run.Sandbox:
		service.Awaited = false
		return
	case run.State == fleet.CommandExited && run.ExitCode == 0 && took < detachedWithin:
		service.Detached = true
		return
	case took >= steadyAfter:
		service.Failures = 0
	}
	// Calls wait for one that was lost with its guest. They do not for one that crashes, which they may be about to mend.
	if run.State == fleet.CommandLost && !run.NeverStarted() {
		service.Awaited = false
	} else if service.Failures == 0 {
		c.Emit(run.Event(fleet.EventServiceFailed, cmp.Or(run.Failure(), "it ended")+", and is started again"))
	}
	service.RetryAt = c.now.Add(background.Backoff(service.Failures, time.Second/2, longestRestart))
	service.Failures++
}

// Visit resolves a session for the visitor of a link. A pending outcome is left for the backend, who must hear of it.
func (s *Sessions) Visit(ctx context.Context, key fleet.SessionKey) error {
	session, err := s.db.Get(ctx, key)
	if err != nil {
		return err
	}
	serving := session.Ready() && !s.settings.NeedsSetup(session) && session.WakeUntil.IsZero()
	if serving && s.now().Sub(session.LastActive) < visitEvery {
		return session.CheckWork()
	}
	visitor := fleet.Actor{Name: fleet.ActorVisitor}
	res, err := s.resolveShared(ctx, key, visitor)
	if err != nil {
		return err
	}
	_, err = s.db.commit(ctx, key, fleet.Cause{Actor: visitor}, func(c *change) error {
		if c.session.Matches(res) {
			c.Touch(fleet.ActivityVisit)
		}
		return nil
	})
	return err
}

// IsStarting reports whether a port that does not answer is likely to in a moment.
func (s *Sessions) IsStarting(ctx context.Context, key fleet.SessionKey) bool {
	session, err := s.db.Get(ctx, key)
	if err != nil {
		return false
	}
	if session.IsBound() && !session.Ready() || session.State() == fleet.SessionStarting {
		return true
	}
	service := session.Setup.Service
	run, err := s.db.Command(ctx, service.Command)
	young := err == nil && s.now().Sub(run.Started) < fleet.DefaultReadyTimeout
	return !service.IsFailing() && (service.Due || young)
}
