package db

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// rewriteAll reads each row again, since it may have changed or gone.
func (s tableSearch) rewriteAll(t *tx, rows []textRow) error {
	for _, seen := range rows {
		var byKey clause
		for i, name := range columnNames(s.table.key) {
			value := seen.key[i]
			if stored, isText := value.(string); isText {
				value = unescape(stored)
			}
			byKey = byKey.and(where(name+" = ?", value))
		}
		var now textRow
		if err := s.read(t, byKey, func(row textRow) { now = row }); err != nil {
			return err
		}
		if now.values == nil || now.owner != seen.owner {
			continue
		}
		if err := s.rewrite(t, now, byKey); err != nil {
			return err
		}
	}
	return nil
}

func (s tableSearch) rewrite(t *tx, row textRow, byKey clause) error {
	switch s.table.name {
	case bySession.table:
		return t.disownUsage(byKey)
	case sessions.name:
		return s.rewriteSession(t, row, byKey)
	}
	return s.rewriteColumns(t, row, byKey)
}

func (s tableSearch) rewriteColumns(t *tx, row textRow, byKey clause) error {
	for i, column := range s.columns {
		r := redaction{names: s.search.Names}
		value := r.column(column.kind, row.values[i])
		if r.replaced == 0 {
			continue
		}
		args := append([]any{value}, byKey.args...)
		if err := t.exec("UPDATE "+s.table.name+" SET "+column.name+" = ?"+byKey.text(), args...); err != nil {
			return err
		}
	}
	return nil
}

// rewriteSession also brings the search index up to date, and tells the engine.
func (s tableSearch) rewriteSession(t *tx, row textRow, byKey clause) error {
	before, err := t.Session(row.owner)
	if err != nil {
		return err
	}
	if err := s.rewriteColumns(t, row, byKey); err != nil {
		return err
	}
	after, err := t.Session(row.owner)
	if err != nil {
		return err
	}
	if err := t.PutSession(after); err != nil {
		return err
	}
	return s.search.Rewritten(t, before)
}

// RedactExports implements [fleet.Store].
func (d *DB) RedactExports(ctx context.Context, ids fleet.ErasedIDs, reach fleet.Reach) error {
	exports := listing{ranges: only(where("action = ?", auth.AuditExported)), order: bySeq}
	for entry, err := range auditLog.walk(d.reader(ctx), exports) {
		if query := ids.RedactQuery(entry.Detail, reach); err == nil && query != entry.Detail {
			err = d.write(ctx, func(t *tx) error {
				return t.exec("UPDATE audit SET detail = ? WHERE seq = ? AND detail = ?", query, entry.Seq, entry.Detail)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
