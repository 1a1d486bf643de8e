package db_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestANameIsFoundAndReplacedAlikeInBothDatabases(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		// JSON escapes the ampersand, and SQL folds neither accent.
		const name, shouted = "zoë&rené@example.com", "ZOË&RENÉ@EXAMPLE.COM"
		ours, theirs := newSession("acme", "a"), newSession("globex", "a")
		for _, session := range []*fleet.Session{&ours, &theirs} {
			session.Title, session.Labels = awkward+shouted, sandbox.Labels{"owner": name, name: "yes"}
			session.Hold = fleet.Hold{Until: noon, By: name, Reason: "for " + name}
			session.Epoch = 1<<62 + 1
			session.Cause.Reason = name
			put(t, d, fleet.Tx.PutSession, *session)
			meter := fleet.Meter{Sandbox: ref(string(session.Key.Tenant)), Session: session.Key, User: name, Kind: fleet.MeterRunning}
			must(t, d.Update(t.Context(), func(tx fleet.Tx) error {
				return errors.Join(tx.PutMeter(meter, noon), tx.PutMeter(fleet.Meter{Sandbox: meter.Sandbox}, noon.Add(time.Hour)))
			}))
		}
		search := fleet.MentionSearch{
			Names:     fleet.NewNames([]string{name}, nil),
			Reach:     fleet.Reach{Tenants: []fleet.Tenant{"acme"}},
			Rewritten: func(fleet.Tx, fleet.Session) error { return nil },
		}
		find := func() (lines []string) {
			for _, m := range got(d.FindMentions(t.Context(), search))(t).Mentions {
				lines = append(lines, fmt.Sprint(m.Place, " ", m.Field, " ", m.Fate))
			}
			return slices.Sorted(slices.Values(lines))
		}
		all := []string{
			"session hold fixed", "session hold replaced", "session labels fixed", "session labels replaced",
			"session progress replaced", "session title replaced", "usage user replaced",
		}
		same(t, "found", find(), all)
		search.Replace = true
		same(t, "found while replacing", find(), all)
		same(t, "found afterwards", find(), []string{"session hold fixed", "session labels fixed"})

		ours.Title, ours.Labels["owner"] = awkward+fleet.Redacted, fleet.Redacted
		ours.Hold.Reason, ours.Cause.Reason = "for [erased]", fleet.Redacted
		same(t, "the tenant's session", got(d.Session(t.Context(), ours.Key))(t), ours)
		same(t, "the other tenant's", got(d.Session(t.Context(), theirs.Key))(t), theirs)
		for tenant, wantUsers := range map[fleet.Tenant]int{"acme": 0, "globex": 1} {
			users, sessions, err := d.TopConsumers(t.Context(), tenant, fleet.LastDays(1, noon), noon)
			must(t, err)
			same(t, "top users", len(users.Top), wantUsers)
			same(t, "the session's time", sessions.Top[0].Running.Hours(), 1)
		}
	})
}
