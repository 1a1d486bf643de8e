package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// startFreezing pauses each sandbox that runs although its session is suspended.
func (s *Sessions) startFreezing(ctx context.Context, started *background.Started) error {
	return fleet.Each(s.db.SuspendedRunning(ctx), func(session fleet.Session) {
		if _, done := s.halted.Load(haltOf(session)); done || session.Watched {
			return
		}
		started.Add(s.jobs.Start("freeze/"+session.Key.String(), func(ctx context.Context) error {
			return s.withLockRetrying(ctx, session.Key, fleet.ByPolicy("it is suspended"), (*sessionLock).freeze)
		}))
	})
}

// halt names a sandbox that cannot be paused, and whose processes were ended for a suspension.
type halt struct {
	session    fleet.SessionKey
	suspension fleet.SuspensionID
}

func haltOf(session fleet.Session) halt { return halt{session.Key, session.Suspension} }

// freeze ends the sandbox's processes where a pause would not stop them at once.
func (l *sessionLock) freeze() error {
	if err := l.finishChange(); err != nil || !l.session.IsBound() || !l.session.IsSuspended() {
		return err
	}
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return err
	}
	if prov.Pauser == nil {
		if prov.Halt(l.ctx, l.session.Sandbox) {
			l.sessions.halted.Store(haltOf(l.session), true)
		}
		return nil
	}
	row, err := l.sessions.db.Sandbox(l.ctx, l.session.Binding())
	if err != nil || row.Problem.Pausing && l.sessions.now().Before(row.Problem.RetryAt) {
		return err
	}
	if !prov.Caps.ReadsWhilePaused {
		prov.Halt(l.ctx, l.session.Sandbox) // Its pause waits for an archive.
	}
	err = l.pause(func(c *change) bool { return c.session.IsSuspended() })
	if err != nil && !fleet.Interrupted(err) {
		prov.Halt(l.ctx, l.session.Sandbox)
	}
	return err
}
