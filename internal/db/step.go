package db

import (
	"context"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// A background step is recorded after later ones, so the order of the rows is not that of the steps.
var byStart = []string{"started", "n"}

const stepColumns = `id, tenant, session, turn, kind, actor, started, finished, failed,
	files, checkpoint_before, checkpoint_after, changes, change_count, doubt`

var steps = &table[fleet.Step]{
	name: "steps", key: "id", number: "n",
	columns: stepColumns + ", phrase",
	fields:  stepFields,
	fixed:   "tenant, session, turn, started",
}

// stepsWithLines is for reading. A command's line is stored once, with the command.
var stepsWithLines = &table[fleet.Step]{
	name: "steps",
	columns: stepColumns +
		", COALESCE((SELECT line FROM commands WHERE commands.id = steps.id AND NOT terminal), phrase)",
	fields: stepFields,
}

func stepFields(s *fleet.Step) []any {
	return []any{
		text(&s.ID), text(&s.Session.Tenant), text(&s.Session.ID), text(&s.Turn), text(&s.Kind), text(&s.Actor),
		asTime(&s.Started), asTime(&s.Finished), &s.Failed,
		text(&s.Files), text(&s.Before), text(&s.Checkpoint), changesField{&s.Changes}, &s.ChangeCount, text(&s.Doubt),
		text(&s.Text),
	}
}

// changesField is JSON that keeps the bytes of paths that are not UTF-8.
type changesField struct{ p *[]fleet.StepChange }

func (f changesField) Value() (driver.Value, error) {
	changes := slices.Clone(*f.p)
	for i, change := range changes {
		changes[i].Path = workspace.Path(escape(string(change.Path)))
	}
	return asJSON(&changes).Value()
}

func (f changesField) Scan(src any) error {
	err := asJSON(f.p).Scan(src)
	for i, change := range *f.p {
		(*f.p)[i].Path = workspace.Path(unescape(string(change.Path)))
	}
	return err
}

func inSession(key fleet.SessionKey) clause {
	return where("tenant = ? AND session = ?", key.Tenant, key.ID)
}

func (t *tx) Step(id fleet.StepID) (fleet.Step, error) { return steps.one(t, "WHERE id = ?", id) }

func (t *tx) PutStep(step fleet.Step) error { return steps.put(t, step) }

// SettleSteps adds zero to keep the planner off the index of times.
func (t *tx) SettleSteps(key fleet.SessionKey, by time.Time, files fleet.StepFiles) error {
	return t.exec("UPDATE steps SET files = ?"+ofSession+" AND files = 'set_aside' AND finished + 0 <= ?",
		files, key.Tenant, key.ID, by)
}

func (t *tx) LatestSteps(key fleet.SessionKey, until time.Time, limit int) ([]fleet.Step, error) {
	return steps.all(t, ofSession+" AND started <= ? ORDER BY started DESC, n DESC"+limitClause,
		key.Tenant, key.ID, until, limit)
}

// StepsAmong implements [fleet.Store].
func (d *DB) StepsAmong(ctx context.Context, key fleet.SessionKey, ids []fleet.StepID) ([]fleet.Step, error) {
	var found []fleet.Step
	for some := range slices.Chunk(ids, batchSize) {
		rows := among("id", some).and(where(unindexed("tenant")+" = ? AND session = ?", key.Tenant, key.ID))
		batch, err := stepsWithLines.all(d.reader(ctx), rows.text(), rows.args...)
		if err != nil {
			return nil, err
		}
		found = append(found, batch...)
	}
	return found, nil
}

// Steps lists a session's steps, newest first. If any turns are given, it lists only theirs.
func (d *DB) Steps(
	ctx context.Context,
	key fleet.SessionKey,
	turns []fleet.TurnID,
	paging Paging,
) (Page[fleet.Step], error) {
	l := listing{ranges: only(inSession(key)), order: byStart, descending: true}
	if len(turns) > 0 {
		l.ranges = split(l.ranges, "turn", turns)
	}
	return stepsWithLines.page(d.reader(ctx), l, paging)
}
