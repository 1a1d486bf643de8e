package db

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// failuresPerTurn is small, since each one that is deleted is also taken off its counts.
const failuresPerTurn = 50

type failureRow struct {
	n       int64
	step    fleet.StepID
	group   fleet.GroupID
	session fleet.SessionKey
	who     string
	at      time.Time
	profile fleet.ProfileName
	image   string
	founded bool
}

var failures = &table[failureRow]{
	name:    "failures",
	columns: "n, step, grp, tenant, session, who, at, profile, image, founded",
	fields: func(f *failureRow) []any {
		return []any{
			&f.n, text(&f.step), text(&f.group), text(&f.session.Tenant), text(&f.session.ID), text(&f.who),
			asTime(&f.at), text(&f.profile), text(&f.image), &f.founded,
		}
	},
}

// whoOf takes a session that has no user for a user of its own.
func whoOf(session fleet.Session) string {
	name := cmp.Or(foldCase(strings.TrimSpace(session.User)), "\n"+string(session.Key.ID))
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(name)))
}

func (t *tx) AddUnsorted(run fleet.CommandRun) error {
	return t.addUnsorted(run.Session, fleet.StepID(run.ID))
}

// addUnsorted ignores a step that is no command of the session's, since a sandbox may name any.
func (t *tx) addUnsorted(key fleet.SessionKey, id fleet.StepID) error {
	return t.exec(`INSERT INTO unsorted (command, tenant, session) SELECT id, tenant, session FROM commands
		WHERE id = ? AND `+unindexed("tenant")+` = ? AND session = ? AND NOT terminal ON CONFLICT DO NOTHING`, id, key.Tenant, key.ID)
}

// Unsorted implements [fleet.Store].
func (d *DB) Unsorted(ctx context.Context, limit int) ([]fleet.CommandRun, error) {
	return commands.all(d.reader(ctx), "WHERE id IN (SELECT command FROM unsorted"+limitClause+")", limit)
}

func (t *tx) TakeUnsorted(run fleet.CommandRun) (bool, error) {
	taken, err := t.affected("DELETE FROM unsorted WHERE command = ? AND (SELECT state FROM commands WHERE id = ?) = ?",
		run.ID, run.ID, run.State)
	return taken > 0, err
}

func (t *tx) PutFailure(failed fleet.FailedStep) (fleet.GroupID, error) {
	row := failureRow{
		step:    failed.Step,
		session: failed.Session.Key,
		who:     whoOf(failed.Session),
		at:      failed.At,
		profile: failed.Session.Profile,
		image:   failed.Image,
	}
	if err := scanOne(t, "SELECT n FROM commands WHERE id = ?", []any{failed.Step}, &row.n); err != nil {
		return "", err
	}
	if _, err := t.deleteFailures(where("n = ?", row.n)); err != nil {
		return "", err
	}
	if err := t.joinGroup(&row, failed.Fault); err != nil {
		return "", err
	}
	return row.group, t.recount(row, 1, func() error { return failures.put(t, row) })
}

// joinGroup founds the fault's group if there is none, and the session may.
func (t *tx) joinGroup(row *failureRow, fault fleet.Fault) error {
	const find = "SELECT id FROM failure_groups WHERE body = ? AND kind = ?"
	if found, err := present(scanOne(t, find, []any{fault.Text, fault.Kind}, text(&row.group))); found || err != nil {
		return err
	}
	var founded int
	key := row.session
	if err := scanOne(t, "SELECT COUNT(*) FROM failures"+ofSession+" AND founded", []any{key.Tenant, key.ID}, &founded); err != nil {
		return err
	}
	if founded >= fleet.MaxGroupsFounded && fault != fleet.OtherFaults {
		return t.joinGroup(row, fleet.OtherFaults)
	}
	row.group = ident.New[fleet.GroupID]("g-")
	row.founded = true
	return t.exec("INSERT INTO failure_groups (id, kind, body, folded) VALUES (?, ?, ?, ?)", row.group, fault.Kind, fault.Text, foldCase(fault.Text))
}

// recount keeps failure_hours in step with a change that adds or deletes one row.
func (t *tx) recount(row failureRow, by int, change func() error) error {
	before, err := t.latestBeside(row)
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	after, err := t.latestBeside(row)
	err = cmp.Or(err, t.countFailure(row, by))
	for column, was := range before {
		if now := after[column]; now.n != was.n {
			err = cmp.Or(err, t.addToHour(was, column, -1), t.addToHour(now, column, 1))
		}
	}
	if by < 0 {
		hour := hourOf(row)
		err = cmp.Or(err, t.exec("DELETE FROM failure_hours"+hour.text()+" AND total = 0", hour.args...))
	}
	return err
}

// latestBeside returns, by the column that counts it, the latest failure in the row's group of its user and of its session.
func (t *tx) latestBeside(row failureRow) (map[string]failureRow, error) {
	latest := func(column, value string) (failureRow, error) {
		found, err := failures.one(t, "WHERE grp = ? AND tenant = ? AND "+column+" = ? ORDER BY at DESC, n DESC LIMIT 1",
			row.group, row.session.Tenant, value)
		_, err = present(err)
		return found, err
	}
	ofUser, userErr := latest("who", row.who)
	ofSession, err := latest("session", string(row.session.ID))
	return map[string]failureRow{"users": ofUser, "sessions": ofSession}, cmp.Or(userErr, err)
}

func hourOf(row failureRow) clause {
	return where("grp = ? AND hour = ? AND tenant = ? AND profile = ? AND image = ?",
		row.group, row.at.Truncate(time.Hour), row.session.Tenant, row.profile, row.image)
}

func (t *tx) countFailure(row failureRow, by int) error {
	return t.exec(`INSERT INTO failure_hours (grp, hour, tenant, profile, image, total, sessions, users, earliest, latest)
		VALUES (?, ?, ?, ?, ?, ?, 0, 0, ?, ?) ON CONFLICT (grp, hour, tenant, profile, image) DO UPDATE SET
		total = failure_hours.total + excluded.total,
		earliest = CASE WHEN excluded.earliest < failure_hours.earliest THEN excluded.earliest ELSE failure_hours.earliest END,
		latest = CASE WHEN excluded.latest > failure_hours.latest THEN excluded.latest ELSE failure_hours.latest END`,
		append(hourOf(row).args, by, row.at, row.at)...)
}

func (t *tx) addToHour(row failureRow, column string, by int) error {
	if row.n == 0 {
		return nil
	}
	hour := hourOf(row)
	return t.exec("UPDATE failure_hours SET "+column+" = "+column+" + ?"+hour.text(), append([]any{by}, hour.args...)...)
}

// deleteFailures deletes a few of the rows, and each group that has none left.
func (t *tx) deleteFailures(rows clause) (deleted int64, _ error) {
	some, err := failures.all(t, rows.text()+limitClause, append(rows.args, failuresPerTurn)...)
	for _, row := range some {
		err = cmp.Or(err,
			t.recount(row, -1, func() error { return t.exec("DELETE FROM failures WHERE n = ?", row.n) }),
			t.dropGroupIfEmpty(row.group))
	}
	return int64(len(some)), err
}

func (t *tx) deleteAllFailures(key fleet.SessionKey) error {
	for {
		if deleted, err := t.deleteFailures(inSession(key)); err != nil || deleted == 0 {
			return err
		}
	}
}

func (t *tx) dropGroupIfEmpty(id fleet.GroupID) error {
	dropped, err := t.affected("DELETE FROM failure_groups WHERE id = ? AND NOT EXISTS (SELECT 1 FROM failures WHERE grp = ?)", id, id)
	if dropped == 0 {
		return err
	}
	return errors.Join(t.exec("DELETE FROM failure_mutes WHERE grp = ?", id), t.exec("DELETE FROM failure_alarms WHERE grp = ?", id))
}
