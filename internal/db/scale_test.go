package db_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	smallSessions    = 10_000
	eventsPerSession = 10
	// fewestRounds gives a median even where the baseline takes most of a second.
	fewestRounds = 21
)

// installation is a filled database.
type installation struct {
	*db.DB
	sessions int
	// body is the search text, written so that no index serves it.
	body string
}

// BenchmarkAtScale measures lists, the overview and search at 1,000,000 sessions
// and 10,000,000 events (a tenth of that with -short). Each database needs 4 GB.
func BenchmarkAtScale(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { atScale(b, dbtest.SQLite, "body") })
	b.Run("postgres", func(b *testing.B) { atScale(b, dbtest.Postgres, "body || ''") })
}

func atScale(b *testing.B, empty func(testing.TB) *db.DB, body string) {
	fill := func(sessions int) installation {
		d, began := empty(b), time.Now()
		must(b, d.Fill(b.Context(), sessions, sessions*eventsPerSession))
		for since := time.Duration(0); since < 24*time.Hour; since += db.SamplePeriod {
			must(b, d.Sample(b.Context(), noon.Add(since)))
		}
		b.Logf("filled %d sessions in %s", sessions, time.Since(began).Round(time.Second))
		return installation{d, sessions, body}
	}
	size := 1_000_000
	if testing.Short() {
		size /= 10
	}
	small, large := fill(smallSessions), fill(size)
	for _, list := range sessionLists {
		b.Run("list/"+list.name, func(b *testing.B) {
			againstSmall(b, list.request(b, small), list.request(b, large))
		})
	}
	for _, scope := range []fleet.Scope{everyone, scopeOf("tenant-3", "tenant-7")} {
		b.Run("overview/"+map[bool]string{true: "all", false: "two_tenants"}[scope.All], func(b *testing.B) {
			againstSmall(b, func() error { return overview(b.Context(), small.DB, scope) }, func() error { return overview(b.Context(), large.DB, scope) })
		})
	}
	tenantPages(b, small, large)
	for _, sort := range []db.Sort{db.SortNewest, db.SortActive} {
		b.Run("search/email_"+string(sort), func(b *testing.B) { againstLike(b, large, sort, partOfEmail) })
		b.Run("search/id_"+string(sort), func(b *testing.B) { againstLike(b, large, sort, partOfID) })
	}
}

type sessionList struct {
	name   string
	scope  fleet.Scope
	filter fleet.SessionFilter
	sort   db.Sort
	// deep starts in the middle of the table.
	deep bool
}

var sessionLists = []sessionList{
	{name: "newest", scope: everyone},
	{name: "active", scope: everyone, sort: db.SortActive},
	{name: "deep_page", scope: everyone, deep: true},
	{name: "deep_page_active", scope: everyone, sort: db.SortActive, deep: true},
	{name: "tenant", scope: everyone, filter: fleet.SessionFilter{Tenant: "tenant-3"}, sort: db.SortActive},
	{name: "provider", scope: everyone, filter: fleet.SessionFilter{Provider: "cloud"}, sort: db.SortIdle},
	{name: "rare_state", scope: everyone, filter: fleet.SessionFilter{State: fleet.SessionLost}, sort: db.SortOldest},
	{name: "all_filters", scope: everyone, filter: fleet.SessionFilter{Tenant: "tenant-3", Provider: "box", State: fleet.SessionEnded}},
	{name: "two_tenants", scope: scopeOf("tenant-3", "tenant-7"), sort: db.SortActive},
}

func (l sessionList) request(b *testing.B, in installation) func() error {
	query := db.SessionQuery{SessionFilter: l.filter, Sort: l.sort}
	if l.deep {
		query.Cursor = strconv.Itoa(in.sessions / 2)
		if l.sort == db.SortActive {
			query.Cursor = strconv.Itoa(got(in.Number(b.Context(), "SELECT last_active FROM sessions WHERE n = ?", in.sessions/2))(b)) + "_" + query.Cursor
		}
	}
	return func() error {
		page, err := in.Sessions(b.Context(), l.scope, query)
		if err == nil && len(page.Items) != db.DefaultLimit {
			return errors.New("the page is not full")
		}
		_, _, countErr := in.CountSessions(b.Context(), l.scope, l.filter)
		return errors.Join(err, countErr)
	}
}

// overview makes the reads of the first page.
func overview(ctx context.Context, d *db.DB, scope fleet.Scope) error {
	failure := func(_ any, err error) error { return err }
	few := db.Paging{Limit: 10}
	return errors.Join(
		failure(d.Counts(ctx, scope)),
		failure(d.Healths(ctx)),
		failure(d.HourlyCosts(ctx, scope)),
		failure(d.Samples(ctx, scope, noon)),
		failure(d.Plans(ctx, scope, db.PlanQuery{State: fleet.PlanRunning, Paging: few})),
		failure(d.Plans(ctx, scope, db.PlanQuery{State: fleet.PlanDraft, Braked: true, Paging: few})),
		failure(d.Events(ctx, scope, db.EventQuery{NewestFirst: true, SkipRoutine: true, Paging: few})),
	)
}

// medians takes turns between the work and its baseline, so that both meet the same noise.
func medians(b *testing.B, work, baseline func() error) (float64, float64) {
	var times [2][]float64
	round := func() {
		for i, run := range []func() error{work, baseline} {
			began := time.Now()
			must(b, run())
			times[i] = append(times[i], time.Since(began).Seconds()*1000)
		}
	}
	for b.Loop() {
		round()
	}
	for len(times[0]) < fewestRounds {
		round()
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	b.ReportMetric(0, "ns/op")
	middle := len(times[0]) / 2
	return times[0][middle], times[1][middle]
}

func againstSmall(b *testing.B, small, large func() error) {
	took, baseline := medians(b, large, small)
	b.ReportMetric(took, "ms")
	b.ReportMetric(baseline, "ms-small")
	b.ReportMetric(took/baseline, "x-as-long")
}

func partOfEmail(n int) string { return strings.TrimSuffix(db.SampleUser(n), "ample.com") }

func partOfID(n int) string { return strings.TrimPrefix(db.SampleID(n), "chat-") }

// againstLike looks for sessions spread over the table. LIKE gets only the narrow
// table of texts to read.
func againstLike(b *testing.B, in installation, sort db.Sort, part func(int) string) {
	var text string
	turn := 0
	took, baseline := medians(b, func() error {
		turn++
		text = part(turn*618_031%in.sessions + 1)
		page, err := in.Sessions(b.Context(), everyone, db.SessionQuery{SessionFilter: fleet.SessionFilter{Text: text}, Sort: sort})
		if err == nil && len(page.Items) == 0 {
			return errors.New("nothing found for " + text)
		}
		return err
	}, func() error {
		_, err := in.Number(b.Context(), "SELECT COUNT(*) FROM (SELECT n FROM session_text WHERE "+in.body+" LIKE ? LIMIT 51) found", "%"+text+"%")
		return err
	})
	b.ReportMetric(took, "ms")
	b.ReportMetric(baseline, "ms-like")
	b.ReportMetric(baseline/took, "x-faster")
}

// BenchmarkSharedCommits compares 200 durable transactions at once with the same one by one.
func BenchmarkSharedCommits(b *testing.B) {
	const writes = 200
	d := dbtest.Open(b, db.Options{Database: filepath.Join(b.TempDir(), "sandboard.db")})
	run := func(callers int) func() error {
		return func() error {
			var group sync.WaitGroup
			errs := make([]error, callers)
			for i := range callers {
				group.Go(func() {
					for range writes / callers {
						errs[i] = errors.Join(errs[i], d.Update(b.Context(), increment))
					}
				})
			}
			group.Wait()
			return errors.Join(errs...)
		}
	}
	took, baseline := medians(b, run(writes), run(1))
	b.ReportMetric(writes/took*1000, "writes/s")
	b.ReportMetric(baseline/took, "x-faster")
}
