package lifecycle_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// usage returns a tenant's days as text, so that a whole history can be compared at once.
func (f *fixture) usage(tenant fleet.Tenant) string {
	f.Helper()
	known, err := f.db.UsageKnown(f.Context(), time.Now())
	f.ok(err)
	var days []string
	for u, err := range f.db.Usage(f.Context(), db.Narrow(fleet.AllTenants(), tenant), known, time.Now()) {
		f.ok(err)
		days = append(days, fmt.Sprintf("%s: ran %.2f h $%.2f, leaked $%.2f, saved $%.2f", u.Day.Format("Jan 2"), u.Running.Hours(), u.Cost, u.LeakCost, u.Saved))
	}
	return strings.Join(days, "; ")
}

func (f *fixture) top(tenant fleet.Tenant) string {
	f.Helper()
	users, sessions, err := f.db.TopConsumers(f.Context(), tenant, fleet.LastDays(30, time.Now()), time.Now())
	f.ok(err)
	var all []string
	for _, c := range slices.Concat(users.Top, sessions.Top) {
		all = append(all, fmt.Sprintf("%s $%.2f", cmp.Or(string(c.Session), c.User), c.Cost))
	}
	return strings.Join(all, ", ")
}

// priced makes an hour cost 1. Simulated time begins at midnight on the 1st of January.
func (f *fixture) priced() {
	f.opts.Providers[0].CostPerHour = 1
	f.restart()
}

func TestUsageIsSplitAtMidnightAndCountedOnceAcrossRestartsAndReplicas(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Policy.PauseAfter = 0
		f.priced()
		f.pass(22 * time.Hour)
		key, _ := f.working("acme", "a")
		f.pass(3 * time.Hour)
		const soFar = "Jan 1: ran 2.00 h $2.00, leaked $0.00, saved $0.00; Jan 2: ran 1.00 h $1.00, leaked $0.00, saved $0.00"
		equal(f, "usage that nothing has written yet", f.usage("acme"), soFar)

		other, err := New(f.opts)
		f.ok(err)
		defer other.Close()
		f.restart()
		f.enforce()
		f.ok(other.Policy.Enforce(f.Context()))
		equal(f, "usage after two replicas have settled it", f.usage("acme"), soFar)

		f.pass(time.Hour)
		f.pause(key)
		f.pass(5 * time.Hour)
		equal(f, "usage after a pause on request", f.usage("acme"), strings.Replace(soFar, "1.00 h $1.00", "2.00 h $2.00", 1))
		equal(f, "the top", f.top("acme"), "a@example.com $4.00, a $4.00")
		equal(f, "another tenant's", f.usage("globex"), "")
	})
}

func TestUsageTellsLeaksAndIdlePausesApart(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Policy.PauseAfter, f.opts.Policy.AutoReap = time.Hour, false
		f.priced()
		key, _ := f.working("acme", "a")
		f.orphan("acme", "b")
		f.plant(sandbox.Labels{"owner": "another program"})
		f.scan()
		f.pass(time.Hour)
		f.enforce()
		f.pass(4 * time.Hour)
		f.resolve(key, fleet.Resumed)
		f.pass(30 * time.Minute)
		equal(f, "usage", f.usage(""), "Jan 1: ran 7.00 h $7.00, leaked $5.50, saved $4.00")
	})
}

func TestANewPriceCountsFromItsReloadAndAProfileHasItsOwn(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.opts.Policy.PauseAfter, f.opts.Profiles = 0, []fleet.Profile{{Name: "gpu", Provider: "cloud", CostPerHour: new(10.0)}}
		f.priced()
		f.working("acme", "a")
		gpu := fleet.SessionKey{Tenant: "globex", ID: "b"}
		_, _, err := f.core.Sessions.Put(f.Context(), gpu, fleet.SessionDetails{Profile: "gpu"}, app)
		f.ok(cmp.Or(err, f.tryResolve(gpu)))
		f.pass(time.Hour)
		f.ok(f.reconfigure(func(s *fleet.Settings) { s.Providers[0].CostPerHour = 3 }))
		f.enforce()
		f.pass(time.Hour)
		f.says(f.usage("acme"), "ran 2.00 h $4.00")
		f.says(f.usage("globex"), "ran 2.00 h $20.00")
	})
}

func TestStoredBytesAreThoseOfEachDaysEnd(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, _ := f.working("acme", "a")
		f.end(key)
		size := f.archives(key)[0].Size
		f.enforce()
		f.pass(49 * time.Hour)
		f.enforce()
		f.ok(f.core.Checkpoints.Purge(f.Context(), key, byAdmin))
		f.pass(24 * time.Hour)
		f.enforce()
		stored := map[int]int64{}
		for u, err := range f.db.Usage(f.Context(), fleet.AllTenants(), fleet.LastDays(4, time.Now()), time.Now()) {
			f.ok(err)
			stored[u.Day.Day()] = u.StoredBytes
		}
		equal(f, "bytes by day", fmt.Sprint(stored), fmt.Sprint(map[int]int64{1: size, 2: size}))
	})
}
