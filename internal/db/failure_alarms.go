package db

import (
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

var mutes = &table[fleet.Mute]{
	name:    "failure_mutes",
	key:     "grp, tenant",
	columns: "grp, tenant, actor, reason, since",
	fields: func(m *fleet.Mute) []any {
		return []any{text(&m.Group), text(&m.Tenant), text(&m.By), text(&m.Reason), asTime(&m.Since)}
	},
}

func (t *tx) PutMute(mute fleet.Mute) error { return mutes.put(t, mute) }

func (t *tx) DeleteMute(id fleet.GroupID, tenant fleet.Tenant) (bool, error) {
	deleted, err := t.affected("DELETE FROM failure_mutes WHERE grp = ? AND tenant = ?", id, tenant)
	return deleted > 0, err
}

// NewlySpreading prefers the tenant, since all who would hear of the whole fleet hear of that too.
func (t *tx) NewlySpreading(id fleet.GroupID, met fleet.Tenant, now time.Time) (tenant fleet.Tenant, began bool, _ error) {
	own, err := t.raiseIfSpreading(id, met, now)
	if err != nil {
		return "", false, err
	}
	all, err := t.raiseIfSpreading(id, "", now)
	if own {
		return met, true, err
	}
	return "", all, err
}

func (t *tx) raiseIfSpreading(id fleet.GroupID, tenant fleet.Tenant, now time.Time) (bool, error) {
	raised, err := present(scanOne(t, "SELECT 1 FROM failure_alarms WHERE grp = ? AND tenant = ?", []any{id, tenant}, new(int)))
	if raised || err != nil {
		return false, err
	}
	spreading, err := groupReader{t, Narrow(fleet.AllTenants(), tenant), now}.spreading(where("grp = ?", id))
	if len(spreading) == 0 {
		return false, err
	}
	return true, t.exec("INSERT INTO failure_alarms (grp, tenant) VALUES (?, ?)", id, tenant)
}
