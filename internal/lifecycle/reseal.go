package lifecycle

import (
	"cmp"
	"context"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

const resealsAtOnce = 16

// Resealer moves all that is encrypted to the present key, in the database and in the checkpoint store.
type Resealer struct {
	db          *DB
	guard       *RollbackGuard
	checkpoints *Checkpoints
	sealer      fleet.Sealer
}

// NewResealer returns the Resealer of an engine.
func NewResealer(core *Core) *Resealer {
	return &Resealer{db: core.DB, guard: core.Guard, checkpoints: core.Checkpoints, sealer: core.Settings.Sealer}
}

// CheckNothingIsUnknown refuses while the store may hold what the database lacks. A session that
// was resealed then would also count as later than the store's copy, and win over it.
func (r *Resealer) CheckNothingIsUnknown(ctx context.Context) error {
	if err := r.guard.AllowDeleting(ctx); err != nil {
		return err
	}
	in, err := r.db.Installation(ctx)
	if missing := in.MissingIn(fleet.AllTenants()); missing > 0 {
		return errs.Errorf(errs.CodeConflict, "%d sessions are only in the checkpoint store, and would stay under the old key", missing).
			WithRemedy("Recover them from the overview first.")
	}
	return err
}

// CheckNoBuildRuns refuses while a build may still have to open its request.
func (r *Resealer) CheckNoBuildRuns(ctx context.Context) error {
	running, err := r.db.RunningBuilds(ctx)
	if len(running) > 0 {
		return errs.Errorf(errs.CodeConflict, "a template is being built, and may need the old key").WithRemedy("Try again when it has ended.")
	}
	return err
}

// Reseal is safe to repeat, and to run beside any other work.
func (r *Resealer) Reseal(ctx context.Context) (fleet.Resealed, error) {
	var tally fleet.Resealed
	err := r.resealSessions(ctx, &tally)
	if err == nil {
		err = r.resealTemplates(ctx, &tally)
	}
	return tally, err
}

// ResealAll goes on until a pass finds nothing, since a fork can copy what a pass has not reached yet.
func (r *Resealer) ResealAll(ctx context.Context) (fleet.Resealed, error) {
	const mostPasses = 4
	var all fleet.Resealed
	for range mostPasses {
		pass, err := r.Reseal(ctx)
		all = fleet.Resealed{Moved: all.Moved + pass.Moved, Unreadable: pass.Unreadable}
		if err != nil || pass.Moved == 0 {
			return all, err
		}
	}
	return all, errs.Errorf(errs.CodeConflict, "something is still being encrypted under the old key").
		WithRemedy("Check that every replica has been restarted with the new key first, and run this again.")
}

// reseal leaves what no key opens as it is, since its key may yet be found.
func (r *Resealer) reseal(tenant fleet.Tenant, sealed *fleet.Sealed) (moved, unreadable bool) {
	now, err := r.sealer.Reseal(tenant, *sealed)
	if err != nil {
		return false, true
	}
	moved = now != *sealed
	*sealed = now
	return moved, false
}

func countResealed(tally *fleet.Resealed, moved, unreadable bool) {
	if moved {
		tally.Moved++
	}
	if unreadable {
		tally.Unreadable++
	}
}

func (r *Resealer) resealSession(session *fleet.Session) (moved, unreadable bool) {
	envMoved, envLost := r.reseal(session.Key.Tenant, &session.Env)
	rulesMoved, rulesLost := r.reseal(session.Key.Tenant, &session.Outbound.Credentials)
	return envMoved || rulesMoved, envLost || rulesLost
}

func (r *Resealer) resealSessions(ctx context.Context, tally *fleet.Resealed) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(resealsAtOnce)
	for session, err := range r.db.MatchingSessions(ctx, fleet.AllTenants(), fleet.SessionFilter{}) {
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		moved, unreadable := r.resealSession(&session)
		countResealed(tally, moved, unreadable)
		if !moved && !session.Saving.OwnerStale {
			continue
		}
		group.Go(func() error {
			_, err := r.db.commit(ctx, session.Key, fleet.BySystem(), func(c *change) error {
				r.resealSession(&c.session)
				return nil
			})
			if err != nil {
				return err
			}
			return r.checkpoints.WriteStore(ctx, session.Key)
		})
	}
	return group.Wait()
}

func (r *Resealer) resealTemplate(template *fleet.Template) (moved, unreadable bool) {
	template.Tags = maps.Clone(template.Tags)
	for tag, built := range template.Tags {
		tagMoved, tagLost := r.reseal(template.Tenant, &built.Launch)
		template.Tags[tag] = built
		moved, unreadable = moved || tagMoved, unreadable || tagLost
	}
	return moved, unreadable
}

func (r *Resealer) resealTemplates(ctx context.Context, tally *fleet.Resealed) error {
	all, err := r.db.Templates(ctx)
	if err != nil {
		return err
	}
	tenants := map[fleet.Tenant]bool{}
	for _, template := range all {
		moved, unreadable := r.resealTemplate(&template)
		countResealed(tally, moved, unreadable)
		if moved {
			tenants[template.Tenant] = true
		}
	}
	for tenant := range tenants {
		_, err := r.db.commit(ctx, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
			for _, template := range c.TemplatesOf(tenant) {
				if moved, _ := r.resealTemplate(&template); moved {
					c.ChangeTemplate(template)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return r.guard.WriteMark(ctx)
}
