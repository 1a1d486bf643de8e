package db

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// millis is a column for whole milliseconds, whose sums are exact.
type millis struct{ p *fleet.Seconds }

func (m millis) Value() (driver.Value, error) { return int64(math.Round(float64(*m.p) * 1000)), nil }

func (m millis) Scan(src any) error {
	var n sql.NullInt64
	err := n.Scan(src)
	*m.p = fleet.Seconds(n.Int64) / 1000
	return err
}

func amountFields(a *fleet.Amounts) []any {
	return []any{millis{&a.Running}, millis{&a.Leaked}, millis{&a.Idle}, &a.Cost, &a.LeakCost, &a.Saved}
}

func inDays(days fleet.Days) clause { return where("day BETWEEN ? AND ?", days.First, days.Last) }

// atOneMoment runs reads that must agree, such as of what has been counted and of what has not yet.
func (d *DB) atOneMoment(ctx context.Context, read func(runner) error) error {
	r := d.reader(ctx)
	snapshot, err := d.readers.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if r.explain(&err); err != nil {
		return err
	}
	defer func() { _ = snapshot.Rollback() }()
	r.handle, r.prepared = snapshot, &statements{}
	return read(r)
}

// unwritten returns the usage in some days that only the rates know of so far.
func unwritten(r runner, scope fleet.Scope, days fleet.Days, now time.Time) (usage []fleet.DayUsage, _ error) {
	wanted := within(scope, "tenant")
	all, err := usageRates.all(r, wanted.text(), wanted.args...)
	for _, rates := range all {
		for _, u := range rates.until(now.Truncate(time.Millisecond)) {
			if days.Has(u.Day) {
				usage = append(usage, u)
			}
		}
	}
	return usage, err
}

// UsageKnown returns the days that have been counted, up to today.
func (d *DB) UsageKnown(ctx context.Context, now time.Time) (fleet.Days, error) {
	var written, open time.Time
	err := scanOne(d.reader(ctx), "SELECT COALESCE((SELECT MIN(day) FROM usage_days), ?), COALESCE((SELECT MIN(as_of) FROM usage_rates WHERE as_of > 0), ?)",
		[]any{now, now}, asTime(&written), asTime(&open))
	return fleet.Days{First: fleet.DayOf(slices.MinFunc([]time.Time{written, open, now}, time.Time.Compare)), Last: fleet.DayOf(now)}, err
}

// Usage yields each day's usage, by day, tenant and provider.
func (d *DB) Usage(ctx context.Context, scope fleet.Scope, days fleet.Days, now time.Time) iter.Seq2[fleet.DayUsage, error] {
	const atATime = 31
	return func(yield func(fleet.DayUsage, error) bool) {
		for first := days.First; !first.After(days.Last); first = first.AddDate(0, 0, atATime) {
			some, err := d.usageIn(ctx, scope, fleet.Days{First: first, Last: first.AddDate(0, 0, atATime-1)}.Clip(days), now)
			if err != nil {
				yield(fleet.DayUsage{}, err)
				return
			}
			for _, u := range some {
				if !yield(u, nil) {
					return
				}
			}
		}
	}
}

func (d *DB) usageIn(ctx context.Context, scope fleet.Scope, days fleet.Days, now time.Time) (merged []fleet.DayUsage, _ error) {
	var all []fleet.DayUsage
	err := d.atOneMoment(ctx, func(r runner) (err error) {
		wanted := inDays(days).and(within(scope, "tenant"))
		all, err = scanAll(r, "SELECT day, tenant, provider, stored_bytes, running, leaked, idle, cost, leak_cost, saved FROM usage_days"+wanted.text(), wanted.args,
			func(u *fleet.DayUsage) []any {
				return append([]any{asTime(&u.Day), text(&u.Tenant), text(&u.Provider), &u.StoredBytes}, amountFields(&u.Amounts)...)
			})
		rest, restErr := unwritten(r, scope, days, now)
		all = append(all, rest...)
		return cmp.Or(err, restErr)
	})
	order := func(a, b fleet.DayUsage) int {
		return cmp.Or(a.Day.Compare(b.Day), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Provider, b.Provider))
	}
	slices.SortStableFunc(all, order)
	for _, u := range all {
		if last := len(merged) - 1; last >= 0 && order(merged[last], u) == 0 {
			u.Amounts, merged = u.Plus(merged[last].Amounts), merged[:last]
		}
		merged = append(merged, u)
	}
	return slices.DeleteFunc(merged, func(u fleet.DayUsage) bool { return u.Amounts == fleet.Amounts{} && u.StoredBytes == 0 }), err
}

// TenantUsages sums some days for each tenant that has or had a session, the costliest first.
func (d *DB) TenantUsages(ctx context.Context, scope fleet.Scope, days fleet.Days, now time.Time) ([]fleet.TenantUsage, error) {
	var parts []fleet.TenantUsage
	err := d.atOneMoment(ctx, func(r runner) error {
		wanted := inDays(days).and(within(scope, "tenant"))
		written, writtenErr := scanAll(r, `SELECT tenant, CAST(SUM(running) AS BIGINT), CAST(SUM(leaked) AS BIGINT), CAST(SUM(idle) AS BIGINT),
			SUM(cost), SUM(leak_cost), SUM(saved) FROM usage_days`+wanted.text()+" GROUP BY tenant", wanted.args,
			func(u *fleet.TenantUsage) []any { return append([]any{text(&u.Tenant)}, amountFields(&u.Amounts)...) })
		tenants := where("tenant <> ?", totalsTenant).and(within(scope, "tenant"))
		counted, countedErr := scanAll(r, "SELECT tenant, "+sumOfTotals+`, CAST(SUM(CASE WHEN state IN ('starting', 'running', 'paused') THEN total ELSE 0 END) AS BIGINT)
			FROM session_counts`+tenants.text()+" GROUP BY tenant", tenants.args,
			func(u *fleet.TenantUsage) []any { return []any{text(&u.Tenant), &u.Sessions, &u.Live} })
		rest, err := unwritten(r, scope, days, now)
		parts = append(written, counted...)
		for _, u := range rest {
			parts = append(parts, fleet.TenantUsage{Tenant: u.Tenant, Amounts: u.Amounts})
		}
		return cmp.Or(writtenErr, countedErr, err)
	})
	last, lastErr := d.usageIn(ctx, scope, fleet.Days{First: days.Last, Last: days.Last}, now)
	for _, u := range last {
		parts = append(parts, fleet.TenantUsage{Tenant: u.Tenant, StoredBytes: u.StoredBytes})
	}
	sums := map[fleet.Tenant]fleet.TenantUsage{}
	for _, part := range parts {
		sum := sums[part.Tenant]
		sums[part.Tenant] = fleet.TenantUsage{
			Tenant: part.Tenant, Amounts: sum.Plus(part.Amounts), StoredBytes: sum.StoredBytes + part.StoredBytes, Sessions: sum.Sessions + part.Sessions, Live: sum.Live + part.Live,
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b fleet.TenantUsage) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Running, a.Running), cmp.Compare(a.Tenant, b.Tenant))
	}), cmp.Or(err, lastErr)
}

// HourlyCosts returns what an hour like this moment would cost on each provider.
func (d *DB) HourlyCosts(ctx context.Context, scope fleet.Scope) (map[sandbox.ProviderName]fleet.Amounts, error) {
	wanted := within(scope, "tenant")
	sums, err := scanAll(d.reader(ctx), "SELECT provider, CAST(SUM(cost) AS BIGINT), CAST(SUM(leak_cost) AS BIGINT) FROM usage_rates"+wanted.text()+" GROUP BY provider", wanted.args,
		func(r *rates) []any { return []any{text(&r.provider), &r.cost, &r.leakCost} })
	costs := map[sandbox.ProviderName]fleet.Amounts{}
	for _, sum := range sums {
		costs[sum.provider] = fleet.Amounts{Cost: float64(sum.cost) / billion, LeakCost: float64(sum.leakCost) / billion}
	}
	return costs, err
}
