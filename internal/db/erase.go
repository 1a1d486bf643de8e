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

func (t *tx) EraseSession(key, pseudonym fleet.SessionKey) error {
	session, err := t.Session(key)
	if err != nil {
		return err
	}
	// After the first failure no statement runs, and the transaction fails with that.
	run := func(statement string, args ...any) { _ = t.exec(statement, append(args, key.Tenant, key.ID)...) }
	run("DELETE FROM session_text WHERE n = (SELECT n FROM sessions WHERE tenant = ? AND id = ?)")
	run("DELETE FROM sessions WHERE tenant = ? AND id = ?")
	for _, table := range []string{"commands", "outputs", "shares", "reasons"} {
		run("DELETE FROM " + table + ofSession)
	}
	// Events keep their numbers, which have no gap. A sandbox's row keeps a lagging list from bringing it back.
	run("UPDATE events SET session = ?, path = '', reason = '', detail = '', archive = '', command = ''"+ofSession, pseudonym.ID)
	run("UPDATE audit SET session = ?, path = '', reason = '', detail = '', command = '' WHERE "+unindexed("tenant")+" = ? AND session = ?", pseudonym.ID)
	run("UPDATE sandboxes SET session = ?, user_name = '', title = '', removal = '{}', problem = '{}' WHERE state = 'gone' AND tenant = ? AND session = ?", pseudonym.ID)
	run("UPDATE plans SET to_redact = TRUE WHERE id IN (SELECT plan FROM plan_items" + ofSession + ")")
	run("UPDATE plan_items SET session = ?, user_name = '', title = '', why = ?, detail = '', archive = ''"+ofSession, pseudonym.ID, fleet.WhyErased)
	// What is left are saves that were cut off. Their rows stay until no late byte can come.
	run("UPDATE archives SET name = '', why = '', commands = 'null'" + ofSession)
	return errors.Join(t.countSessions(key.Tenant, SessionCount{Provider: session.Provider, State: session.State()}, -1),
		t.eraseUsage(key), t.eraseLineage(session, pseudonym), t.eraseLastError(session))
}

// eraseUsage leaves the tenant's totals.
func (t *tx) eraseUsage(key fleet.SessionKey) error {
	type charge struct {
		fleet.Consumer
		day time.Time
	}
	charges, err := scanAll(t, "SELECT user_name, day, running, cost FROM session_usage"+ofSession, []any{key.Tenant, key.ID},
		func(c *charge) []any { return []any{text(&c.User), asTime(&c.day), millis{&c.Running}, &c.Cost} })
	for _, c := range charges {
		err = cmp.Or(err, t.chargeUser(key.Tenant, c.User, c.day, -c.Running, -c.Cost),
			t.exec("DELETE FROM user_usage WHERE tenant = ? AND user_name = ? AND day = ? AND running <= 0", key.Tenant, c.User, c.day))
	}
	return cmp.Or(err, t.exec("DELETE FROM session_usage"+ofSession, key.Tenant, key.ID))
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
