package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Config replaces the engine's settings while it works.
type Config struct {
	db       *DB
	settings *settings.Current

	replacing sync.Mutex
}

// InForce returns the present settings, which must not be changed.
func (c *Config) InForce() fleet.Settings { return c.settings.Load().Settings }

// Replace puts new settings in force and commits an event, or changes nothing. Work under
// way finishes on the old ones. It refuses settings that would strand a sandbox, or leave a cordon with a dead end.
func (c *Config) Replace(ctx context.Context, given fleet.Settings, event fleet.Event) error {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	old := c.settings.Load()
	next, err := settings.NewVersion(given, old)
	if err != nil {
		return errs.Invalid("%w", err)
	}
	if err := cmp.Or(c.checkProfiles(ctx, old, next), c.checkReopened(ctx, old, next), c.checkSpares(ctx, old, next)); err != nil {
		return err
	}
	cause := fleet.Cause{Actor: event.Actor, Reason: event.Reason}
	_, err = c.db.commit(ctx, fleet.SessionKey{}, cause, func(ch *change) error {
		occupants, err := ch.tx.Occupants()
		if err := cmp.Or(err, checkOccupants(occupants, old, next)); err != nil {
			return err
		}
		if err := checkCordons(ch.Installation().Cordons, old, next); err != nil {
			return err
		}
		ch.Emit(event)
		// This is done inside the transaction, because a create picks its provider inside one too.
		c.settings.Store(next)
		return nil
	})
	if err != nil {
		c.settings.Store(old)
		close(next.Replaced)
		return err
	}
	close(old.Replaced)
	return nil
}

func checkOccupants(occupants []fleet.Occupant, old, next *settings.Version) error {
	stranded := map[sandbox.ProviderName]int{}
	for _, o := range occupants {
		if old.Admits(o.Provider, o.Tenant) && !next.Admits(o.Provider, o.Tenant) {
			stranded[o.Provider] += o.Sandboxes
			if next.Provider(o.Provider) != nil {
				return errs.Errorf(
					errs.CodeConflict,
					"provider %q would no longer be for tenant %s, which has %s there",
					o.Provider,
					o.Tenant,
					english.Plural(o.Sandboxes, "sandbox", "sandboxes"),
				).WithRemedy("Move that tenant's sessions first.")
			}
		}
	}
	if len(stranded) == 0 {
		return nil
	}
	name := slices.Min(slices.Collect(maps.Keys(stranded)))
	return errs.Errorf(
		errs.CodeConflict,
		"provider %q cannot be removed: it has %s",
		name,
		english.Plural(stranded[name], "sandbox", "sandboxes"),
	).WithRemedy("Drain it first.")
}

func checkCordons(cordons fleet.Cordons, old, next *settings.Version) error {
	for _, name := range slices.Sorted(maps.Keys(cordons)) {
		to := cordons.Follow(name)
		if old.CheckTakesOver(to, name) == nil && next.CheckTakesOver(to, name) != nil {
			return errs.Errorf(
				errs.CodeConflict,
				"provider %q cannot be removed or limited: the cordon of %q sends sessions to it",
				to,
				name,
			).WithRemedy("Lift that cordon first, or drain into another provider.")
		}
	}
	return nil
}

func (c *Config) checkProfiles(ctx context.Context, old, next *settings.Version) error {
	for _, profile := range old.Profiles {
		if next.HasProfile(profile.Name) {
			continue
		}
		n, err := c.db.ProfileUsers(ctx, profile.Name)
		if err != nil {
			return err
		}
		if n > 0 {
			return errs.Errorf(
				errs.CodeConflict,
				"profile %q cannot be removed: it has %s",
				profile.Name,
				english.Plural(n, "sandbox", "sandboxes"),
			).WithRemedy("Move their sessions to another profile first.")
		}
	}
	return nil
}

// checkSpares refuses to drop a provider while it has warm sandboxes, which nothing would ever delete.
func (c *Config) checkSpares(ctx context.Context, old, next *settings.Version) error {
	spares, err := c.db.Spares(ctx)
	for _, spare := range spares {
		if name := spare.Sandbox.Provider; old.Provider(name) != nil && next.Provider(name) == nil {
			return errs.Errorf(errs.CodeConflict, "provider %q cannot be removed: it has warm sandboxes", name).
				WithRemedy("Drain it first, or set its profiles' warm to 0.")
		}
	}
	return err
}

// checkReopened refuses a provider's new settings if they lead to another engine, account or
// namespace. The next scan would take every sandbox for gone.
func (c *Config) checkReopened(ctx context.Context, old, next *settings.Version) error {
	for _, prov := range next.Configured {
		if was := old.Provider(prov.Name); was != nil && was.Provider != prov.Provider {
			if err := c.checkFinds(ctx, prov); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Config) checkFinds(ctx context.Context, prov *settings.Provider) (refusal error) {
	tries := 3 // A sandbox may have vanished since the last scan.
	filter := fleet.SandboxFilter{Provider: prov.Name}
	for row, err := range c.db.MatchingSandboxes(ctx, fleet.AllTenants(), filter) {
		if err != nil {
			return err
		}
		if row.Class == fleet.ClassForeign || row.Unfinished() {
			continue
		}
		remote, err := prov.Get(ctx, row.Ref.ID)
		if err != nil {
			return errs.Errorf(
				errs.CodeConflict,
				"provider %q has sandboxes, and does not answer with its new settings: %s",
				prov.Name,
				err.Error(),
			).WithRemedy("Check them, or try again when it is back.")
		}
		if remote.State != sandbox.StateGone {
			return nil
		}
		refusal = errs.Errorf(
			errs.CodeConflict,
			"with its new settings, provider %q does not find its sandboxes, such as %s",
			prov.Name,
			row.Ref.ID,
		).WithRemedy("Add the new place as a provider with another name, and drain this one into it.")
		tries--
		if tries == 0 {
			break
		}
	}
	return refusal
}
