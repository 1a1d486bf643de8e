package db

import (
	"cmp"
	"math"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// rates sum a tenant's meters on one provider, so that its usage can be brought up
// to date without reading any of them. They are whole numbers, which return to zero exactly.
type rates struct {
	tenant   fleet.Tenant
	provider sandbox.ProviderName
	// asOf is how far usage_days has come. It is zero until something is counted.
	asOf                  time.Time
	running, leaked, idle int64
	cost, leakCost, saved int64
	storedBytes           int64
}

const billion = 1e9

var usageRates = &table[rates]{
	name: "usage_rates", key: "tenant, provider", columns: "tenant, provider, as_of, running, leaked, idle, cost, leak_cost, saved, stored_bytes",
	fields: func(r *rates) []any {
		return []any{text(&r.tenant), text(&r.provider), asTime(&r.asOf), &r.running, &r.leaked, &r.idle, &r.cost, &r.leakCost, &r.saved, &r.storedBytes}
	},
}

// until returns the usage that has not been written to usage_days yet.
func (r rates) until(now time.Time) (days []fleet.DayUsage) {
	for day, d := range fleet.SplitByDay(cmp.Or(r.asOf, now), latest(now, r.asOf)) {
		cost := func(rate int64) float64 { return d.Hours() * float64(rate) / billion }
		days = append(days, fleet.DayUsage{Day: day, Tenant: r.tenant, Provider: r.provider, StoredBytes: r.storedBytes, Amounts: fleet.Amounts{
			Running: d * fleet.Seconds(r.running), Leaked: d * fleet.Seconds(r.leaked), Idle: d * fleet.Seconds(r.idle),
			Cost: cost(r.cost), LeakCost: cost(r.leakCost), Saved: cost(r.saved),
		}})
	}
	return days
}

func (r rates) isZero() bool { return r.running+r.idle+r.storedBytes == 0 }

// advance writes the usage up to now. The caller puts r.
func (t *tx) advance(r *rates, now time.Time) error {
	for _, u := range r.until(now) {
		// A day with nothing needs no row, but one that has a row must hear that nothing is stored any more.
		if r.isZero() {
			if err := t.exec("UPDATE usage_days SET stored_bytes = 0 WHERE day = ? AND tenant = ? AND provider = ?", u.Day, u.Tenant, u.Provider); err != nil {
				return err
			}
			break
		}
		err := t.exec(`INSERT INTO usage_days (day, tenant, provider, running, leaked, idle, cost, leak_cost, saved, stored_bytes) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT (day, tenant, provider) DO UPDATE SET running = usage_days.running + excluded.running, leaked = usage_days.leaked + excluded.leaked,
				idle = usage_days.idle + excluded.idle, cost = usage_days.cost + excluded.cost, leak_cost = usage_days.leak_cost + excluded.leak_cost,
				saved = usage_days.saved + excluded.saved, stored_bytes = excluded.stored_bytes`,
			u.Day, u.Tenant, u.Provider, millis{&u.Running}, millis{&u.Leaked}, millis{&u.Idle}, u.Cost, u.LeakCost, u.Saved, u.StoredBytes)
		if err != nil {
			return err
		}
	}
	r.asOf = latest(now, r.asOf)
	return nil
}

// changeRates adds a meter to its tenant's rates from now on, or with -1 takes it out.
func (t *tx) changeRates(m fleet.Meter, sign int64, now time.Time) error {
	if m.Kind == "" {
		return nil
	}
	r, err := usageRates.one(t, "WHERE tenant = ? AND provider = ?", m.Session.Tenant, m.Sandbox.Provider)
	if _, err := present(err); err != nil {
		return err
	}
	r.tenant, r.provider = m.Session.Tenant, m.Sandbox.Provider
	if err := t.advance(&r, now); err != nil {
		return err
	}
	switch price := sign * int64(math.Round(m.CostPerHour*billion)); m.Kind {
	case fleet.MeterIdle:
		r.idle, r.saved = r.idle+sign, r.saved+price
	case fleet.MeterLeaked:
		r.leaked, r.leakCost = r.leaked+sign, r.leakCost+price
		fallthrough
	default:
		r.running, r.cost = r.running+sign, r.cost+price
	}
	return usageRates.put(t, r)
}

// countStored follows a checkpoint's row, which is about to have a new size.
func (t *tx) countStored(id fleet.CheckpointID, tenant fleet.Tenant, provider sandbox.ProviderName, size int64) error {
	var was int64
	_, err := present(scanOne(t, "SELECT tenant, provider, size FROM archives WHERE id = ?", []any{id}, text(&tenant), text(&provider), &was))
	if err != nil || size == was {
		return err
	}
	// Days on which it had nothing must not get these bytes, so its count starts over.
	return t.exec(`INSERT INTO usage_rates (tenant, provider, stored_bytes) VALUES (?, ?, ?)
		ON CONFLICT (tenant, provider) DO UPDATE SET stored_bytes = usage_rates.stored_bytes + excluded.stored_bytes,
			as_of = CASE WHEN usage_rates.running + usage_rates.idle + usage_rates.stored_bytes = 0 THEN 0 ELSE usage_rates.as_of END`,
		tenant, provider, size-was)
}
