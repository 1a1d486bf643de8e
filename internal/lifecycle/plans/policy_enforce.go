package plans

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// How long rows that no setting covers are kept.
const (
	keepGone    = time.Hour
	keepDrafts  = 24 * time.Hour
	keepSamples = 8 * 24 * time.Hour
)

// Enforce makes one pass of the policy, and waits for what it starts: it reaps,
// pauses idle sandboxes, and expires checkpoints and history.
func (p *Policy) Enforce(ctx context.Context) error {
	var started background.Started
	err := p.StartDue(ctx, &started)
	return errors.Join(err, started.Wait(ctx))
}

// StartDue begins a pass of the policy, unless another is under way, and adds the jobs that it starts to started.
func (p *Policy) StartDue(ctx context.Context, started *background.Started) error {
	err := p.db.IfLeaseFree(ctx, "policy", func(ctx context.Context, _ lifecycle.Lease) error {
		answering, err := p.answering(ctx)
		if err != nil {
			return err
		}
		err = errors.Join(p.metering.Reprice(ctx, p.settings.Load()), p.db.SettleUsage(ctx, p.now()))
		var reaping map[fleet.SessionKey]bool
		held := p.guard.AllowDeleting(ctx)
		if held == nil {
			var reapErr error
			reaping, reapErr = p.reapDue(ctx, answering, started)
			err = errors.Join(err, reapErr)
		}
		err = errors.Join(err, p.clearFailedPauses(ctx, answering), p.pauseIdle(ctx, answering, reaping, started))
		if errors.Is(held, fleet.ErrUnderReview) {
			return err
		}
		if held != nil {
			return errors.Join(err, held)
		}
		started.Add(p.jobs.Start("expire/all", p.checkpoints.Expire))
		started.Add(p.jobs.Start("expire/ended", p.plans.erasures.Expire))
		return errors.Join(err, p.prune(ctx))
	})
	if errors.Is(err, fleet.ErrLeaseHeld) {
		return nil
	}
	return err
}

// answering tells which providers are known to answer. Policy leaves the others alone.
func (p *Policy) answering(ctx context.Context) (map[sandbox.ProviderName]bool, error) {
	healths, err := p.scans.Healths(ctx)
	answering := map[sandbox.ProviderName]bool{}
	for _, health := range healths {
		answering[health.Provider] = !health.Down && !health.Checked.IsZero()
	}
	return answering, err
}

func (p *Policy) prune(ctx context.Context) error {
	before := func(keep time.Duration) time.Time {
		if keep == 0 {
			return time.Time{}
		}
		return p.now().Add(-keep)
	}
	tenantOutput := map[fleet.Tenant]time.Time{}
	for tenant, rules := range p.settings.Policy().Tenants {
		tenantOutput[tenant] = p.now().Add(-rules.KeepOutput)
	}
	return p.db.Prune(ctx, fleet.PruneBefore{
		Now:          p.now(),
		Output:       p.now().Add(-p.settings.Policy().KeepOutput),
		TenantOutput: tenantOutput,
		Events:       before(p.settings.Policy().KeepEvents),
		Audit:        before(p.settings.Policy().KeepAudit),
		Gone:         before(keepGone),
		Drafts:       before(keepDrafts),
		Samples:      before(keepSamples),
	})
}
