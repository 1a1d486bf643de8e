package db

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

var templates = &table[fleet.Template]{
	name:    "templates",
	key:     "tenant, name",
	columns: "tenant, name, changed, tags",
	fields: func(t *fleet.Template) []any {
		return []any{text(&t.Tenant), text(&t.Name), asTime(&t.Changed), asJSON(&t.Tags)}
	},
}

var builds = &table[fleet.Build]{
	name:    "builds",
	key:     "id",
	columns: "id, tenant, name, state, changed, request, progress",
	fields: func(b *fleet.Build) []any {
		return []any{text(&b.ID), text(&b.Tenant), text(&b.Name), text(&b.State), asTime(&b.Changed), text(&b.Request), asJSON(&b.BuildProgress)}
	},
}

// Templates implements [fleet.Store].
func (d *DB) Templates(ctx context.Context) ([]fleet.Template, error) {
	return templates.all(d.reader(ctx), "ORDER BY tenant, name")
}

func (t *tx) TemplatesOf(tenant fleet.Tenant) ([]fleet.Template, error) {
	return templates.all(t, "WHERE tenant = ?", tenant)
}

func (t *tx) PutTemplate(template fleet.Template) error { return templates.put(t, template) }

// BuiltProfilesInUse implements [fleet.Store].
func (d *DB) BuiltProfilesInUse(ctx context.Context) ([]fleet.ProfileName, error) {
	const query = "SELECT DISTINCT profile FROM sessions WHERE state <> 'ended' AND profile LIKE '%/%'"
	return scanAll(d.reader(ctx), query, nil, func(name *fleet.ProfileName) []any { return []any{text(name)} })
}

// Build implements [fleet.Store].
func (d *DB) Build(ctx context.Context, id fleet.BuildID) (fleet.Build, error) {
	return builds.one(d.reader(ctx), "WHERE id = ?", id)
}

func (t *tx) Build(id fleet.BuildID) (fleet.Build, error) { return builds.one(t, "WHERE id = ?", id) }

func (t *tx) PutBuild(build fleet.Build) error { return builds.put(t, build) }

func (t *tx) CountUnfinishedBuilds(tenant fleet.Tenant) (n int, err error) {
	err = scanOne(t, "SELECT COUNT(*) FROM builds WHERE state IN ('waiting', 'building') AND tenant = ?", []any{tenant}, &n)
	return n, err
}

// RunningBuilds implements [fleet.Store].
func (d *DB) RunningBuilds(ctx context.Context) ([]fleet.BuildID, error) {
	const query = "SELECT id FROM builds WHERE state = 'building' ORDER BY changed"
	return scanAll(d.reader(ctx), query, nil, func(id *fleet.BuildID) []any { return []any{text(id)} })
}

// PruneBuilds implements [fleet.Store].
func (d *DB) PruneBuilds(ctx context.Context, ended, registered time.Time) error {
	const statement = "DELETE FROM builds WHERE state IN ('ready', 'error') AND changed < ? OR state = 'waiting' AND changed < ?"
	return d.Update(ctx, func(in fleet.Tx) error { return in.(*tx).exec(statement, asTime(&ended), asTime(&registered)) })
}
