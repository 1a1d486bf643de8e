package db

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

const ofSession = " WHERE tenant = ? AND session = ?"

func holdingsOf(q querier, key fleet.SessionKey) (h fleet.Holdings, err error) {
	sums := []string{
		"COUNT(*) FROM sandboxes" + ofSession + " AND " + notGone,
		"COUNT(*) FROM archives" + ofSession + " AND ready",
		"CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM archives" + ofSession,
		"COUNT(*) FROM commands" + ofSession,
		"COUNT(*) FROM outputs" + ofSession + " AND NOT recording",
		"COUNT(*) FROM outputs" + ofSession + " AND recording",
		"COUNT(*) FROM events" + ofSession,
		"COUNT(*) FROM audit WHERE " + unindexed("tenant") + " = ? AND session = ?",
	}
	h.Sessions = 1
	err = scanOne(q, "SELECT (SELECT "+strings.Join(sums, "), (SELECT ")+")", slices.Repeat([]any{key.Tenant, key.ID}, len(sums)),
		&h.Sandboxes, &h.Checkpoints, &h.StoredBytes, &h.Commands, &h.Outputs, &h.Recordings, &h.Events, &h.AuditEntries)
	return h, err
}

// Holdings implements [fleet.Store].
func (d *DB) Holdings(ctx context.Context, key fleet.SessionKey) (fleet.Holdings, error) {
	return holdingsOf(d.reader(ctx), key)
}

func (t *tx) Holdings(key fleet.SessionKey) (fleet.Holdings, error) { return holdingsOf(t, key) }

// Forks implements [fleet.Store].
func (d *DB) Forks(ctx context.Context, key fleet.SessionKey) ([]fleet.Session, error) {
	return sessions.all(d.reader(ctx), "WHERE tenant = ? AND forked_from = ? AND forked_from <> ''", key.Tenant, key.ID)
}

// EndedSessions implements [fleet.Store].
func (d *DB) EndedSessions(ctx context.Context, before time.Time) iter.Seq2[fleet.Session, error] {
	return sessions.walk(d.reader(ctx), listing{ranges: only(where("ended <> 0 AND ended < ?", before)), order: []string{"ended", "n"}})
}

// eraseRows deletes or blanks a session's rows in one table: all of them, or up to a limit.
func (t *tx) eraseRows(table textTable, key, pseudonym fleet.SessionKey, limit int) (int64, error) {
	tenant := "tenant"
	if table.name == auditLog.name {
		tenant = unindexed(tenant) // Its index by session leaves the tenant out.
	}
	rows := where(tenant+" = ? AND session = ?", key.Tenant, key.ID).and(where(table.where))
	if limit > 0 {
		some := "SELECT " + table.key + " FROM " + table.name + rows.text() + limitClause
		rows = where("("+table.key+") IN ("+some+")", append(rows.args, limit)...)
	}
	switch table.erased {
	case rowsDeleted:
		return t.affected("DELETE FROM "+table.name+rows.text(), rows.args...)
	case rowsBlanked:
		args := append([]any{pseudonym.ID}, rows.args...)
		return t.affected("UPDATE "+table.name+" SET session = ?, "+table.blanks()+rows.text(), args...)
	default:
		return 0, nil
	}
}

// blanks empties people's text, but for who did it.
func (t textTable) blanks() string {
	var set []string
	for _, name := range columnNames(strings.Join([]string{t.prose, t.user, t.verbatim, t.unsearched}, ",")) {
		set = append(set, name+" = ''")
	}
	for _, name := range columnNames(t.labels + "," + t.record) {
		set = append(set, name+" = '{}'")
	}
	if t.alsoBlanked != "" {
		set = append(set, t.alsoBlanked)
	}
	return strings.Join(set, ", ")
}

func (t *tx) EraseHistory(key, pseudonym fleet.SessionKey) (more bool, _ error) {
	if deleted, err := t.deleteFailures(inSession(key)); err != nil || deleted > 0 {
		return true, err
	}
	for _, table := range textTables {
		if table.perTurn == 0 {
			continue
		}
		n, err := t.eraseRows(table, key, pseudonym, table.perTurn)
		if err != nil || n == int64(table.perTurn) {
			return true, err
		}
	}
	return false, nil
}

func (t *tx) EraseSession(key, pseudonym fleet.SessionKey) error {
	session, err := t.Session(key)
	if err != nil {
		return err
	}
	for _, statement := range []string{
		"DELETE FROM session_text WHERE n = (SELECT n FROM sessions WHERE tenant = ? AND id = ?)",
		"DELETE FROM sessions WHERE tenant = ? AND id = ?",
		"UPDATE plans SET to_redact = TRUE WHERE id IN (SELECT plan FROM plan_items" + ofSession + ")",
		// What is left are saves that were cut off. Their rows stay until no late byte can come.
		"UPDATE archives SET name = '', why = '', commands = 'null', step = '', turn = ''" + ofSession,
	} {
		if err := t.exec(statement, key.Tenant, key.ID); err != nil {
			return err
		}
	}
	for _, table := range textTables {
		if _, err := t.eraseRows(table, key, pseudonym, 0); err != nil {
			return err
		}
	}
	return errors.Join(
		t.countSessions(key.Tenant, SessionCount{Provider: session.Provider, State: session.State()}, -1),
		t.eraseUsage(where("tenant = ? AND session = ?", key.Tenant, key.ID)),
		t.deleteAllFailures(key),
		t.eraseLineage(session, pseudonym),
		t.eraseLastError(session),
	)
}

// eraseUsage deletes some rows of session_usage, and takes them off their users. The tenant's totals stay.
func (t *tx) eraseUsage(rows clause) error {
	type charge struct {
		fleet.Consumer
		tenant fleet.Tenant
		day    time.Time
	}
	query := "DELETE FROM session_usage" + rows.text() + " RETURNING tenant, user_name, day, running, cost"
	charges, err := scanAll(t, query, rows.args, func(c *charge) []any {
		return []any{text(&c.tenant), text(&c.User), asTime(&c.day), millis{&c.Running}, &c.Cost}
	})
	if err != nil {
		return err
	}
	for _, c := range charges {
		if err := t.chargeUser(c.tenant, c.User, c.day, -c.Running, -c.Cost); err != nil {
			return err
		}
		const emptied = "DELETE FROM user_usage WHERE tenant = ? AND user_name = ? AND day = ? AND running <= 0"
		if err := t.exec(emptied, c.tenant, strings.ToLower(c.User), c.day); err != nil {
			return err
		}
	}
	return nil
}

// disownUsage keeps a row of session_usage for its session, under no user.
func (t *tx) disownUsage(row clause) error {
	err := t.exec(`INSERT INTO session_usage (tenant, session, day, user_name, running, cost)
		SELECT tenant, session, day, '', running, cost FROM session_usage`+row.text()+`
		ON CONFLICT (tenant, session, day, user_name)
		DO UPDATE SET running = session_usage.running + excluded.running, cost = session_usage.cost + excluded.cost`,
		row.args...)
	if err != nil {
		return err
	}
	return t.eraseUsage(row)
}

// eraseLineage takes a session's id out of the records of its source and its forks.
func (t *tx) eraseLineage(session fleet.Session, pseudonym fleet.SessionKey) error {
	key := session.Key
	rename := func(in fleet.SessionID, phrase string) (err error) {
		for _, log := range []string{events.name, auditLog.name} {
			err = cmp.Or(err, t.exec("UPDATE "+log+" SET detail = ?"+ofSession+" AND detail = ?", phrase+string(pseudonym.ID), key.Tenant, in, phrase+string(key.ID)))
		}
		return err
	}
	forks, err := sessions.all(t, "WHERE tenant = ? AND forked_from = ? AND forked_from <> ''", key.Tenant, key.ID)
	for _, fork := range forks {
		fork.ForkedFrom = pseudonym.ID
		err = cmp.Or(err, t.PutSession(fork), rename(fork.Key.ID, fleet.ForkOf))
	}
	if session.ForkedFrom != "" {
		err = cmp.Or(err, rename(session.ForkedFrom, fleet.ForkedInto))
	}
	return err
}

// eraseLastError drops a provider's latest error if that is about the session's sandbox, and so may name a file.
func (t *tx) eraseLastError(session fleet.Session) error {
	health, err := t.Health(session.Provider)
	if found, err := present(err); !found || session.LastSandbox == "" {
		return err
	}
	if !strings.Contains(health.LastError, string(session.LastSandbox)) && !slices.ContainsFunc(health.Failures, func(f fleet.Failure) bool { return f.Sandbox == session.LastSandbox }) {
		return nil
	}
	health.LastError = fleet.Redacted
	return t.PutHealth(health)
}
