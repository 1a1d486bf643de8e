package lifecycle

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Failure turns a provider's error into one for the use's caller.
func (u *Use) Failure(err error) error {
	us := u.uses
	key := u.flight.key
	// Another replica may have taken the workspace since the last heartbeat.
	session, _ := us.db.Get(us.jobs.Context(), key)
	if session.Epoch > u.res.Epoch || errors.Is(context.Cause(u.ctx), fleet.ErrInterrupted) {
		return us.db.explainInterruption(us.jobs.Context(), key, u.res.Sandbox)
	}
	return us.Explain(u.ctx, u.provider, key, u.res.Sandbox.ID, err)
}

// Explain turns a provider's error into one for the session's caller.
// News of a pause or a loss is passed to the scan, which confirms it by id.
func (us *Uses) Explain(
	ctx context.Context,
	prov *settings.Provider,
	key fleet.SessionKey,
	id sandbox.ID,
	err error,
) error {
	ref := sandbox.Ref{Provider: prov.Name, ID: id}
	us.health.noteCall(ctx, prov, fleet.CallWorkspace, id, err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sandbox.ErrGone):
		us.recentChecks.forget(key)
		us.scans.RecheckSoon(ref)
		return fleet.NoLiveSandbox(key)
	case errors.Is(err, sandbox.ErrPaused):
		us.recentChecks.forget(key)
		us.scans.RecheckSoon(ref)
		return fleet.SandboxPaused(key)
	case errs.CodeOf(err) != errs.CodeInternal || ctx.Err() != nil:
		return err
	default:
		return errs.Unavailable("reach sandbox "+string(ref.ID)+" on "+string(ref.Provider), err)
	}
}

// explainInterruption says why work in a sandbox was not acknowledged. Only after
// a pause is it safe to try again: the other causes take the files away.
func (d *DB) explainInterruption(ctx context.Context, key fleet.SessionKey, in sandbox.Ref) error {
	session, err := d.Get(ctx, key)
	if err != nil {
		return err
	}
	if err := session.CheckWork(); err != nil {
		return err
	}
	row, err := d.Sandbox(ctx, in)
	switch {
	case err != nil && !errors.Is(err, fleet.ErrNoRecord):
		return err
	case row.Removal.Loss == fleet.LossReclaimed:
		return errs.Errorf(
			errs.CodeSandboxReclaimed,
			"the sandbox of session %s was reclaimed by an admin, which stopped this call",
			key.ID,
		).WithRemedy("Do not simply repeat it: the session's next sandbox starts empty, unless the reclaim is undone.")
	case session.Doing == fleet.Rewinding:
		return errs.Errorf(
			errs.CodeSandboxReplaced,
			"the files of session %s are being rewound, which stopped this call",
			key.ID,
		).WithRemedy("Check its files before you repeat the call.")
	case session.Doing == fleet.Moving || row.Removal.Replaced == fleet.Moving:
		return errs.Errorf(
			errs.CodeSandboxReplaced,
			"session %s is being moved to another sandbox, which stopped this call",
			key.ID,
		).WithRemedy("Its files go with it. Check them before you repeat the call.")
	case !in.IsZero() && (session.Binding() != in || session.Doing == fleet.Restoring):
		return errs.Errorf(
			errs.CodeSandboxReplaced,
			"session %s lost its sandbox, or is getting another, which stopped this call",
			key.ID,
		).WithRemedy("Resolve the session, and check the outcome and its files before you repeat the call.")
	}
	return fleet.SandboxBusy(key, "was paused, removed or replaced meanwhile, so this call may not have taken effect")
}
