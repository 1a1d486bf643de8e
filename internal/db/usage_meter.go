package db

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// openMeter is a meter whose session has been charged up to since.
type openMeter struct {
	fleet.Meter
	since time.Time
}

var meters = &table[openMeter]{
	name: "meters", key: "sandbox, provider", number: "n", columns: "provider, sandbox, tenant, session, user_name, kind, cost_per_hour, since",
	fields: func(m *openMeter) []any {
		return []any{
			text(&m.Sandbox.Provider), text(&m.Sandbox.ID), text(&m.Session.Tenant), text(&m.Session.ID), text(&m.User), text(&m.Kind), &m.CostPerHour, asTime(&m.since),
		}
	},
}

// notIdle is spelled as in the partial indexes.
const notIdle = "kind <> 'idle'"

// chargeEvery is how far a running sandbox's session and user may lag behind its tenant.
const chargeEvery = 10 * time.Minute

func (t *tx) meter(ref sandbox.Ref) (openMeter, error) {
	meter, err := meters.one(t, "WHERE sandbox = ? AND provider = ?", ref.ID, ref.Provider)
	_, err = present(err)
	return meter, err
}

func (t *tx) Meter(ref sandbox.Ref) (fleet.Meter, error) {
	meter, err := t.meter(ref)
	return meter.Meter, err
}

func (t *tx) PutMeter(meter fleet.Meter, now time.Time) error {
	old, err := t.meter(meter.Sandbox)
	if err != nil || old.Meter == meter || old.Kind == "" && meter.Kind == "" {
		return err
	}
	// A replica whose clock is behind must not count a stretch again.
	now = latest(now.Truncate(time.Millisecond), old.since)
	if err := errors.Join(t.charge(old, now), t.changeRates(old.Meter, -1, now), t.changeRates(meter, 1, now)); err != nil {
		return err
	}
	if meter.Kind == "" {
		return t.exec("DELETE FROM meters WHERE sandbox = ? AND provider = ?", meter.Sandbox.ID, meter.Sandbox.Provider)
	}
	return meters.put(t, openMeter{meter, now})
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// charge adds a meter's time up to now to its session and its user.
func (t *tx) charge(m openMeter, now time.Time) error {
	if m.Kind == "" || m.Kind == fleet.MeterIdle {
		return nil
	}
	for day, ran := range fleet.SplitByDay(m.since, now) {
		if ran == 0 {
			continue
		}
		err := t.exec(`INSERT INTO session_usage (tenant, session, day, user_name, running, cost) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT (tenant, session, day, user_name) DO UPDATE SET running = session_usage.running + excluded.running, cost = session_usage.cost + excluded.cost`,
			m.Session.Tenant, m.Session.ID, day, m.User, millis{&ran}, ran.Hours()*m.CostPerHour)
		if err := cmp.Or(err, t.chargeUser(m.Session.Tenant, m.User, day, ran, ran.Hours()*m.CostPerHour)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) chargeUser(tenant fleet.Tenant, user string, day time.Time, ran fleet.Seconds, cost float64) error {
	if user == "" {
		return nil
	}
	return t.exec(`INSERT INTO user_usage (tenant, user_name, day, running, cost) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (tenant, user_name, day) DO UPDATE SET running = user_usage.running + excluded.running, cost = user_usage.cost + excluded.cost`,
		tenant, strings.ToLower(user), day, millis{&ran}, cost)
}

// SettleUsage implements [fleet.Store].
func (d *DB) SettleUsage(ctx context.Context, now time.Time) error {
	now = now.Truncate(time.Millisecond)
	err := d.inBatches(ctx, now, func(t *tx) (int64, error) {
		due, err := usageRates.all(t, "WHERE as_of < ? AND running + idle + stored_bytes > 0"+limitClause, fleet.DayOf(now), batchSize)
		for _, r := range due {
			err = cmp.Or(err, t.advance(&r, now), usageRates.put(t, r))
		}
		return int64(len(due)), err
	})
	return errors.Join(err, d.inBatches(ctx, now, func(t *tx) (int64, error) {
		due, err := meters.all(t, "WHERE "+notIdle+" AND since < ? ORDER BY since"+limitClause, now.Add(-chargeEvery), batchSize/5)
		for _, m := range due {
			err = cmp.Or(err, t.charge(m, now), meters.put(t, openMeter{m.Meter, now}))
		}
		return int64(len(due)), err
	}))
}
