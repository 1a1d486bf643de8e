package lifecycle_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (f *fixture) reconfigure(edit func(*fleet.Settings)) error {
	settings := f.core.Config.InForce()
	settings.Providers = slices.Clone(settings.Providers)
	edit(&settings)
	return f.core.Config.Replace(f.Context(), settings, fleet.Event{Type: fleet.EventConfigReloaded, Actor: byAdmin.Actor})
}

// addOwn gives globex a provider of its own.
func (f *fixture) addOwn() *pt.Memory {
	f.Helper()
	own := pt.NewMemory()
	f.ok(f.reconfigure(func(s *fleet.Settings) {
		s.Providers = append(s.Providers, sandbox.NamedProvider{Name: "own", Provider: own, Tenants: []string{"globex"}})
		s.Profiles = []fleet.Profile{{Name: "theirs", Provider: "own", Tenants: fleet.TenantLimit{"globex"}}, {Name: fleet.BaseProfile, Provider: "cloud"}}
		rules := s.Policy.Rules
		rules.Provider = "own"
		s.Policy.Tenants = map[fleet.Tenant]fleet.Rules{"globex": rules}
	}))
	return own
}

func TestAnAddedProviderIsScannedAndTakesOnlyItsTenants(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.run()
		own := f.addOwn()
		f.pass(time.Second)
		healths, err := f.core.Scans.Healths(f.Context())
		f.ok(err)
		equal(f, "the new provider is healthy", healths[1].Healthy(), true)
		theirs, _ := f.working("globex", "a")
		ours, _ := f.working("acme", "a")
		equal(f, "globex's provider", f.session(theirs).Provider, "own")
		equal(f, "acme's", f.session(ours).Provider, "cloud")

		fresh := fleet.SessionKey{Tenant: "acme", ID: "b"}
		_, _, err = f.core.Sessions.Put(f.Context(), fresh, fleet.SessionDetails{Provider: "own"}, app)
		f.refused(err, errs.CodeInvalid, "not configured")
		_, _, err = f.core.Sessions.Put(f.Context(), fresh, fleet.SessionDetails{Profile: "theirs"}, app)
		f.refused(err, errs.CodeInvalid, "not configured")
		move, err := f.core.Plans.PreviewMove(f.Context(), fleet.AllTenants(), fleet.MoveOptions{To: fleet.Placement{Provider: "own"}}, only(ours), byAdmin.Actor)
		f.ok(err)
		equal(f, "the move", move.Tally, fleet.Tally{LeftOut: 1})
		equal(f, "acme may read it", fleet.Scope{Tenants: []fleet.Tenant{"acme"}}.HasPlan(move), false)

		// The owner of that account labels a sandbox as another tenant's.
		victim := f.open("acme", "c")
		forged, err := own.Create(f.Context(), sandbox.CreateRequest{Labels: f.opts.Deployment.Labels(fleet.Session{Key: victim}, "forged")})
		f.ok(err)
		f.scan()
		row, err := f.db.Sandbox(f.Context(), sandbox.Ref{Provider: "own", ID: forged.ID})
		f.ok(err)
		equal(f, "its class", row.Class, fleet.ClassForeign)
		f.resolve(victim, fleet.Created)

		// A cordon sends nobody to a provider that is not for them.
		f.refused(f.core.Scans.Cordon(f.Context(), "cloud", "own", byAdmin), errs.CodeConflict, "only some of the tenants")
		f.resolve(f.open("acme", "d"), fleet.Created)
	})
}

func TestSettingsThatWouldStrandASandboxChangeNothing(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.addOwn()
		key := fleet.SessionKey{Tenant: "globex", ID: "a"}
		_, _, err := f.core.Sessions.Put(f.Context(), key, fleet.SessionDetails{Profile: "theirs"}, app)
		f.ok(cmp.Or(err, f.tryResolve(key)))
		remove := func(s *fleet.Settings) { s.Providers = s.Providers[:1] }
		for want, edit := range map[string]func(*fleet.Settings){
			`provider "own" cannot be removed: it has 1 sandbox`: remove,
			`profile "theirs" cannot be removed`:                 func(s *fleet.Settings) { s.Profiles = nil },
			"would no longer be for tenant globex":               func(s *fleet.Settings) { s.Providers[1].Tenants = []string{"acme"} },
			"does not find its sandboxes":                        func(s *fleet.Settings) { s.Providers[1].Provider = pt.NewMemory() },
		} {
			f.refused(f.reconfigure(func(s *fleet.Settings) {
				s.Policy.PauseAfter = time.Second
				edit(s)
			}), errs.CodeConflict, want)
		}
		equal(f, "the policy", f.core.Policy.InForce().PauseAfter, fleet.DefaultPolicy().PauseAfter)
		f.event(fleet.SessionKey{}, fleet.EventConfigReloaded)
		f.resolve(key, fleet.Reused)
		f.end(key)
		f.ok(f.reconfigure(remove))
	})
}

func TestAProviderIsNotRemovedUnderACreate(t *testing.T) {
	scenario(t, func(f *fixture) {
		goOn, key := f.stall(pt.OpCreate), f.open("acme", "a")
		wait := f.begin(func() error { return f.tryResolve(key) })
		f.refused(f.reconfigure(func(s *fleet.Settings) {
			s.Providers, s.DefaultProvider = []sandbox.NamedProvider{{Name: "other", Provider: pt.NewMemory()}}, ""
		}), errs.CodeConflict, "cannot be removed")
		goOn()
		f.ok(wait())
	})
}
