package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// renewMargin lets our own pause, which archives, come before the provider's.
const renewMargin = 5 * time.Minute

// renewals keeps sandboxes from reaching the deadlines of their providers.
type renewals struct {
	db       *DB
	settings *settings.Current
	jobs     *background.Runner
	log      *slog.Logger
}

// renew moves a provider's own deadline past ours. If the provider caps how long
// a sandbox may run, it schedules a new run before the cap.
func (r *renewals) renew(ctx context.Context, session fleet.Session, atLeast time.Duration) {
	prov := r.settings.Configured(session.Provider)
	if prov == nil || session.SandboxState != sandbox.StateRunning {
		return
	}
	pauseAfter := r.settings.Policy().For(session.Key.Tenant).PauseAfter
	left, capped := r.keepRunning(ctx, prov, session.Sandbox, max(pauseAfter, atLeast)+renewMargin)
	if !capped || !session.RestartAt.IsZero() || prov.Pauser == nil {
		return
	}
	// The next use tries again if this fails.
	_, _ = r.db.commit(ctx, session.Key, fleet.BySystem(), func(c *change) error {
		if c.session.Matches(session.Resolution(fleet.Reused)) && c.session.RestartAt.IsZero() {
			c.session.RestartAt = c.now.Add(left - min(renewMargin, left/2))
		}
		return nil
	})
}

// keepRunning asks the provider to let a sandbox run for d. It only logs a failure:
// the sandbox would pause early, and the next use resumes it.
func (r *renewals) keepRunning(
	ctx context.Context,
	prov *settings.Provider,
	id sandbox.ID,
	d time.Duration,
) (left time.Duration, capped bool) {
	if prov.Renewer == nil {
		return 0, false
	}
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	err := prov.Renewer.Renew(ctx, id, d)
	if limit, ok := errors.AsType[sandbox.CappedError](err); ok {
		return limit.Left, true
	}
	if err != nil && r.jobs.Context().Err() == nil {
		ref := sandbox.Ref{Provider: prov.Name, ID: id}
		r.log.Warn("could not renew a sandbox", "sandbox", ref.String(), "error", err)
	}
	return 0, false
}

// restartRun saves, pauses and resumes a sandbox, which starts its run time anew.
// New calls wait meanwhile. The epoch stays, so commands that are running go on.
func (l *sessionLock) restartRun() error {
	prov, err := l.sessions.settings.Provider(l.session.Provider)
	if err != nil {
		return err
	}
	l.cause.Reason = "the provider limits how long a sandbox runs at a time"
	ready := false
	err = l.commit(func(c *change) error {
		c.session.RestartAt = time.Time{}
		ready = c.session.Ready()
		if ready {
			c.beginTransition(fleet.Pausing)
		}
		return nil
	})
	if err != nil || !ready {
		return err
	}
	remote, failure := l.pauseAtProvider(prov)
	if fleet.Interrupted(failure) || !l.session.IsBound() {
		return failure
	}
	err = l.commit(func(c *change) error {
		c.recordPause(remote, failure)
		return nil
	})
	if err != nil || !l.session.IsBound() {
		return err
	}
	_, err = l.makeRunning(fleet.EventSandboxResumed, "", func(*change) {})
	if err == nil {
		l.sessions.renewals.renew(l.ctx, l.session, 0)
	}
	return cmp.Or(err, failure)
}
