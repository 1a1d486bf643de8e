package db

import (
	"context"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// The most of each thing that one stretch of a story holds.
const (
	storySteps       = 100
	storyTurns       = 20
	storyEvents      = 100
	storyCheckpoints = 50
)

// newest returns a session's last rows up to a time, or with a zero time up to now.
func newest[T any](r runner, t *table[T], rows clause, order []string, until time.Time, limit int) ([]T, error) {
	rows = rows.and(when(!until.IsZero(), where(order[0]+" <= ?", until)))
	page, err := t.page(r, listing{ranges: only(rows), order: order, descending: true}, Paging{Limit: limit})
	return page.Items, err
}

var byEventTime = []string{"at", "seq"}

func eventsOfNote(key fleet.SessionKey) clause { return inSession(key).and(where("NOT routine")) }

// KeyEvents returns a session's last events that are not everyday work, newest first.
func (d *DB) KeyEvents(ctx context.Context, key fleet.SessionKey, limit int) ([]fleet.Event, error) {
	return newest(d.reader(ctx), events, eventsOfNote(key), byEventTime, time.Time{}, limit)
}

// LastFailure returns the last step that failed in the agent's latest turn with any steps.
func (d *DB) LastFailure(ctx context.Context, key fleet.SessionKey) (fleet.Step, error) {
	turn, err := turns.one(d.reader(ctx),
		ofSession+" AND kind IN ('named', 'inferred') AND steps > 0 ORDER BY n DESC LIMIT 1", key.Tenant, key.ID)
	if err != nil {
		return fleet.Step{}, err
	}
	if turn.Failed == 0 {
		return fleet.Step{}, fleet.ErrNoRecord
	}
	return stepsWithLines.one(d.reader(ctx),
		ofSession+" AND failed AND "+unindexed("turn")+" = ? ORDER BY started DESC, n DESC LIMIT 1",
		key.Tenant, key.ID, turn.ID)
}

// Story returns the stretch that ends at until, or with a zero time now. It reaches back as far as all
// of its lists do, so it costs the same however long the session is.
func (d *DB) Story(
	ctx context.Context,
	key fleet.SessionKey,
	filter fleet.StoryFilter,
	until time.Time,
) (story fleet.Story, err error) {
	r := d.reader(ctx)
	trouble := filter == fleet.StoryTrouble
	noted := eventsOfNote(key).and(when(trouble, where("trouble")))
	if story.Events, err = newest(r, events, noted, byEventTime, until, storyEvents+1); err != nil {
		return story, err
	}
	if filter != fleet.StoryKeyEvents {
		rows := inSession(key).and(when(trouble, where("failed")))
		if story.Steps, err = newest(r, stepsWithLines, rows, byStart, until, storySteps+1); err != nil {
			return story, err
		}
	}
	var begun []fleet.Turn
	if filter == "" {
		if begun, err = newest(r, turns, inSession(key), byStart, until, storyTurns+1); err != nil {
			return story, err
		}
		rows := inSession(key).and(where("ready AND " + notOfAStep))
		if story.Checkpoints, err = newest(r, checkpoints, rows, byCreation, until, storyCheckpoints+1); err != nil {
			return story, err
		}
	}
	strands := []strand{
		timed[fleet.Event]{&story.Events, storyEvents, func(e fleet.Event) time.Time { return e.Time }},
		timed[fleet.Step]{&story.Steps, storySteps, func(s fleet.Step) time.Time { return s.Started }},
		timed[fleet.Turn]{&begun, storyTurns, func(t fleet.Turn) time.Time { return t.Started }},
		timed[fleet.Checkpoint]{&story.Checkpoints, storyCheckpoints, func(c fleet.Checkpoint) time.Time { return c.Created }},
	}
	story.Until = until
	for _, s := range strands {
		story.Earlier = fleet.Later(story.Earlier, s.firstLeftOut())
	}
	if !until.IsZero() && story.Earlier.Equal(until) {
		// Too much happened in one instant for any page, and paging must still move on.
		story.Earlier = until.Add(-time.Nanosecond)
	}
	for _, s := range strands {
		s.keepAfter(story.Earlier)
	}
	for _, turn := range begun {
		story.Begun = append(story.Begun, turn.ID)
	}
	return story, nil
}

// strand is one of a story's lists, read with one row more than it may show.
type strand interface {
	// firstLeftOut is the time of that row, or zero if there is none.
	firstLeftOut() time.Time
	keepAfter(time.Time)
}

type timed[T any] struct {
	rows  *[]T
	limit int
	time  func(T) time.Time
}

func (t timed[T]) firstLeftOut() time.Time {
	if len(*t.rows) <= t.limit {
		return time.Time{}
	}
	return t.time((*t.rows)[t.limit])
}

func (t timed[T]) keepAfter(edge time.Time) {
	*t.rows = slices.DeleteFunc(*t.rows, func(row T) bool { return !t.time(row).After(edge) })
}

// turnEnd selects a checkpoint of the first or the last step that changed files in the turn of the outer query.
func turnEnd(column, direction string) string {
	return `CASE WHEN change_count = 0 THEN '' ELSE COALESCE((SELECT ` + column + ` FROM steps s
		WHERE s.tenant = turns.tenant AND s.session = turns.session AND s.turn = turns.id AND checkpoint_after <> ''
		ORDER BY s.started ` + direction + `, s.n ` + direction + ` LIMIT 1), '') END`
}

// TurnSpans returns those of a session's turns that have one of the ids, in any order.
func (d *DB) TurnSpans(ctx context.Context, key fleet.SessionKey, ids []fleet.TurnID) ([]fleet.TurnSpan, error) {
	rows := inSession(key).and(among("id", ids))
	query := "SELECT " + turns.columns + ", " + turnEnd("checkpoint_before", "ASC") + ", " +
		turnEnd("checkpoint_after", "DESC") + " FROM turns" + rows.text()
	return scanAll(d.reader(ctx), query, rows.args, func(span *fleet.TurnSpan) []any {
		return append(turns.fields(&span.Turn), text(&span.Before), text(&span.After))
	})
}
