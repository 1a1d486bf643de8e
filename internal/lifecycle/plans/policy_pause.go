package plans

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (p *Policy) pauseIdle(
	ctx context.Context,
	answering map[sandbox.ProviderName]bool,
	except map[fleet.SessionKey]bool,
	started *background.Started,
) error {
	shortest := p.settings.Policy().Shortest(func(r fleet.Rules) time.Duration { return r.PauseAfter })
	if shortest == 0 {
		return nil
	}
	for session, err := range p.db.IdleSessions(ctx, fleet.SessionRunning, p.now().Add(-shortest)) {
		if err != nil {
			return err
		}
		after := p.settings.Policy().For(session.Key.Tenant).PauseAfter
		prov := p.settings.Configured(session.Provider)
		canPause := answering[session.Provider] && prov != nil && prov.Pauser != nil
		if !canPause || except[session.Key] || !p.sessions.IsIdle(session, after) {
			continue
		}
		started.Add(p.jobs.Start("pause/"+session.Key.String(), func(ctx context.Context) error {
			queue := prov.IdlePauses
			if err := queue.Acquire(ctx, 1); err != nil {
				return err
			}
			defer queue.Release(1)
			return p.sessions.PauseIfIdle(ctx, session.Key, after)
		}))
	}
	return nil
}

// clearFailedPauses ends the alarm about a pause that nothing will try again, once its provider answers.
func (p *Policy) clearFailedPauses(ctx context.Context, answering map[sandbox.ProviderName]bool) (err error) {
	walkErr := fleet.Each(p.db.TroubledSandboxes(ctx), func(row fleet.Sandbox) {
		if !row.Problem.Pausing || !answering[row.Ref.Provider] || p.now().Before(row.Problem.RetryAt) {
			return
		}
		clearErr := p.sessions.ClearFailedPause(ctx, row) // One failure does not stop the others.
		err = cmp.Or(err, clearErr)
	})
	return errors.Join(err, walkErr)
}
