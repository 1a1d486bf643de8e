package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// meter sets how a sandbox's time counts from now on. It commits with the change of state
// behind it, so each stretch is counted once. idled means that policy has just paused it.
func (c *change) meter(row fleet.Sandbox, idled bool) {
	meter := fleet.Meter{Sandbox: row.Ref}
	switch {
	case row.Class == fleet.ClassForeign:
		return
	case row.State == sandbox.StateRunning && row.Class.Leaked() && !row.Unfinished():
		meter.Kind = fleet.MeterLeaked
	case row.State == sandbox.StateRunning:
		meter.Kind = fleet.MeterRunning
	case row.State.Asleep() && row.Class == fleet.ClassBound:
		old, err := c.tx.Meter(row.Ref)
		c.check(err)
		if idled || old.Kind == fleet.MeterIdle {
			meter.Kind = fleet.MeterIdle
		}
	}
	if meter.Kind != "" {
		meter.Session = row.Session
		meter.User = cmp.Or(c.session.User, row.User)
		meter.CostPerHour = c.settings.Price(row.Ref.Provider, c.session.Profile)
	}
	c.check(c.tx.PutMeter(meter, c.now))
}

// Metering keeps the meters true to the configured prices.
type Metering struct {
	db *DB

	// priced are the latest settings that this replica has applied. Each applies its own only
	// once, so that replicas whose files differ do not take turns for ever.
	priced atomic.Pointer[settings.Version]
}

// Reprice applies the configured prices to every meter. It also starts the meters
// of sandboxes that an earlier release left running.
func (m *Metering) Reprice(ctx context.Context, in *settings.Version) error {
	if m.priced.Load() == in {
		return nil
	}
	return withLease(ctx, m.db.store.Lease, "prices", func(ctx context.Context, lease fleet.Lease) error {
		installation, err := m.db.Installation(ctx)
		if err == nil && installation.Prices != priceDigest(in) {
			err = m.meterAll(ctx, lease, priceDigest(in))
		}
		if err == nil {
			m.priced.Store(in)
		}
		return err
	})
}

func (m *Metering) meterAll(ctx context.Context, lease fleet.Lease, prices string) error {
	var rows []sandbox.Ref
	all := m.db.MatchingSandboxes(ctx, fleet.AllTenants(), fleet.SandboxFilter{})
	err := fleet.Each(all, func(row fleet.Sandbox) { rows = append(rows, row.Ref) })
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(rows, recordBatch) {
		if err := lease.Update(ctx, func(tx fleet.Tx) error { return m.meterBatch(tx, batch) }); err != nil {
			return err
		}
	}
	_, err = m.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		in := c.Installation()
		in.Prices = prices
		return c.tx.PutInstallation(in)
	})
	return err
}

func (m *Metering) meterBatch(tx fleet.Tx, refs []sandbox.Ref) error {
	for _, ref := range refs {
		row, err := tx.Sandbox(ref)
		if errors.Is(err, fleet.ErrNoRecord) {
			continue // The row has been deleted since it was listed.
		}
		if err != nil {
			return err
		}
		_, err = m.db.changeIn(tx, row.Session, fleet.BySystem(), func(c *change) error {
			c.meter(row, false)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func priceDigest(in *settings.Version) string {
	sum := sha256.New()
	for _, prov := range in.Configured {
		fmt.Fprintln(sum, prov.Name, prov.CostPerHour)
	}
	for _, profile := range in.Profiles {
		fmt.Fprintln(sum, profile.Name, profile.Provider, in.Price(profile.Provider, profile.Name))
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
