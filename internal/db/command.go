package db

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

var commands = &table[fleet.CommandRun]{
	name: "commands", key: "id", number: "n",
	columns: `id, tenant, session, provider, sandbox, actor, line, dir, started, timeout, background, terminal, size,
		state, finished, exit_code, cause, error, signalled_by, signal_reason, printed, pid, program, survivors, cell`,
	fields: func(c *fleet.CommandRun) []any {
		return []any{
			text(&c.ID), text(&c.Session.Tenant), text(&c.Session.ID), text(&c.Sandbox.Provider), text(&c.Sandbox.ID), text(&c.Actor),
			text(&c.Line), text(&c.Dir), asTime(&c.Started), &c.Timeout, &c.Background, &c.Terminal, asJSON(&c.Size),
			text(&c.State), asTime(&c.Finished), &c.ExitCode, text(&c.Cause), text(&c.Error), text(&c.SignalledBy), text(&c.SignalReason), &c.Printed,
			&c.PID, asJSON(&c.Program), &c.Survivors, asJSON(&c.Cell),
		}
	},
}

func (t *tx) Command(id fleet.CommandID) (fleet.CommandRun, error) {
	return commands.one(t, "WHERE id = ?", id)
}

func (t *tx) PutCommand(run fleet.CommandRun) error { return commands.put(t, run) }

// Command implements [fleet.Store].
func (d *DB) Command(ctx context.Context, id fleet.CommandID) (fleet.CommandRun, error) {
	return commands.one(d.reader(ctx), "WHERE id = ?", id)
}

// RunningCommands implements [fleet.Store].
func (d *DB) RunningCommands(ctx context.Context) iter.Seq2[fleet.CommandRun, error] {
	return commands.walk(d.reader(ctx), listing{order: byNumber, ranges: only(where(`state = 'running' AND NOT EXISTS (
		SELECT 1 FROM sessions s WHERE s.tenant = commands.tenant AND s.id = commands.session AND s.sandbox = commands.sandbox AND s.sandbox_state = 'paused')`))})
}

// Commands lists a session's commands, newest first.
func (d *DB) Commands(ctx context.Context, scope fleet.Scope, key fleet.SessionKey, paging Paging) (Page[fleet.CommandRun], error) {
	l := listing{order: byNumber, descending: true}
	if scope.Has(key.Tenant) {
		l.ranges = only(where("tenant = ? AND session = ?", key.Tenant, key.ID))
	}
	return commands.page(d.reader(ctx), l, paging)
}

// CommandsAmong returns those of a session's commands that have one of the ids, or that are running.
func (d *DB) CommandsAmong(ctx context.Context, key fleet.SessionKey, ids []fleet.CommandID) ([]fleet.CommandRun, error) {
	ofSession := where(unindexed("tenant")+" = ? AND session = ?", key.Tenant, key.ID)
	named, running := among("id", ids).and(ofSession, where("state <> 'running'")), where("state = 'running'").and(ofSession)
	return commands.all(d.reader(ctx), named.text()+" UNION ALL SELECT "+commands.columns+" FROM commands"+running.text()+" ORDER BY started",
		slices.Concat(named.args, running.args)...)
}

func runningIn(q querier, key fleet.SessionKey) ([]fleet.CommandRun, error) {
	return commands.all(q, "WHERE tenant = ? AND session = ? AND state = 'running' ORDER BY n", key.Tenant, key.ID)
}

// RunningIn implements [fleet.Store].
func (d *DB) RunningIn(ctx context.Context, key fleet.SessionKey) ([]fleet.CommandRun, error) {
	return runningIn(d.reader(ctx), key)
}

func (t *tx) RunningIn(key fleet.SessionKey) ([]fleet.CommandRun, error) { return runningIn(t, key) }

// CommandsBetween implements [fleet.Store]. It looks at no more than the thousand that began last.
func (d *DB) CommandsBetween(ctx context.Context, key fleet.SessionKey, since, until time.Time) ([]fleet.CommandRun, error) {
	runs, err := commands.all(d.reader(ctx), `WHERE id IN (SELECT id FROM
		(SELECT id, state, finished FROM commands WHERE tenant = ? AND session = ? AND started <= ? ORDER BY n DESC LIMIT 1000) latest
		WHERE state = 'running' OR finished > ?) ORDER BY n DESC`+limitClause, key.Tenant, key.ID, until, since, fleet.MaxCheckpointCommands)
	slices.Reverse(runs)
	return runs, err
}
