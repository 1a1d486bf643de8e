package db_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	ourConnections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sandboard'"
	ourListeners   = ourConnections + " AND query LIKE 'LISTEN%'"
)

func TestReplicasFollowAFailover(t *testing.T) {
	t.Parallel()
	for name, demote := range map[string]func(*testing.T, dbtest.Pair){
		"the old primary comes back as a standby": func(_ *testing.T, pair dbtest.Pair) {
			pair.Primary.Stop()
			pair.Primary.StartAsStandby(pair.Standby)
		},
		"the old primary is fenced, and keeps its connections": func(t *testing.T, pair dbtest.Pair) {
			testenv.Eventually(t, time.Minute, "the standby to catch up", func() bool {
				return pair.Primary.Count("SELECT count(*) FROM pg_stat_replication WHERE replay_lsn >= pg_current_wal_lsn()") == 1
			})
			pair.Primary.Fence()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pair := dbtest.StartPair(t)
			ctx, opts := t.Context(), db.Options{Database: pair.URL}
			a, b := dbtest.Open(t, opts), dbtest.Open(t, opts)
			old := got(a.Lease(ctx, "turn"))(t)
			must(t, old.Update(ctx, increment))

			demote(t, pair)
			<-old.Lost() // No server takes its heartbeats.
			_, leaseErr := b.TryLease(ctx, "turn")
			for _, err := range []error{a.Ping(ctx), b.Ping(ctx), a.Update(ctx, increment), b.Update(ctx, increment), leaseErr} {
				if errs.CodeOf(err) != errs.CodeProviderUnavailable {
					t.Errorf("with no writable server: %v", err)
				}
			}
			// A backup only reads, so a standby will do.
			must(t, db.Backup(ctx, pair.Standby.URL(), filepath.Join(t.TempDir(), "backup.db")))

			pair.Standby.Promote()
			must(t, errors.Join(a.Ping(ctx), b.Ping(ctx)))
			taken := got(b.Lease(patience(t), "turn"))(t)
			defer taken.Release()
			if err := old.Update(ctx, increment); !errors.Is(err, fleet.ErrLeaseLost) {
				t.Errorf("a write under the old lease: %v", err)
			}
			old.Release()
			if _, err := a.TryLease(ctx, "turn"); !errors.Is(err, fleet.ErrLeaseHeld) {
				t.Errorf("a second holder: %v", err)
			}
			testenv.Eventually(t, time.Minute, "both replicas to listen on the new primary", func() bool {
				return pair.Standby.Count(ourListeners) == 2
			})
			must(t, taken.Update(ctx, increment))
			must(t, a.Update(ctx, increment))
			follow(patience(t), t, a, 3)
			follow(patience(t), t, b, 3)
		})
	}
}
