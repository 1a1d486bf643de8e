package db

import (
	"context"
	"database/sql"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// rewrites follow the migration of their number. They fold text, which only Go does alike for both databases.
var rewrites = map[int64][]func(context.Context, *sql.Tx) error{
	18: {composeSearchTexts, foldUsersUsage},
}

// changedTexts runs a query for a key and a text, and returns the texts that an edit changes.
func changedTexts[Key comparable](ctx context.Context, tx *sql.Tx, query string, edit func(string) string) (map[Key]string, error) {
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	changed := map[Key]string{}
	for rows.Next() {
		var key Key
		var was string
		if err := rows.Scan(&key, &was); err != nil {
			return nil, err
		}
		if now := edit(was); now != was {
			changed[key] = now
		}
	}
	return changed, rows.Err()
}

// composeSearchTexts lets accents find the sessions whose text was stored with them apart from their letters.
func composeSearchTexts(ctx context.Context, tx *sql.Tx) error {
	changed, err := changedTexts[int64](ctx, tx, "SELECT n, body FROM session_text", func(body string) string {
		if norm.NFKC.IsNormalString(body) {
			return body
		}
		return body + "\n" + foldCase(norm.NFKC.String(body))
	})
	for n, body := range changed {
		if _, err := tx.ExecContext(ctx, "UPDATE session_text SET body = $1 WHERE n = $2", body, n); err != nil {
			return err
		}
	}
	return err
}

// foldUsersUsage makes one user of names that differ only in case.
func foldUsersUsage(ctx context.Context, tx *sql.Tx) error {
	changed, err := changedTexts[string](ctx, tx, "SELECT DISTINCT user_name, user_name FROM user_usage", strings.ToLower)
	if err != nil || len(changed) == 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, "CREATE INDEX user_usage_to_fold ON user_usage (user_name)"); err != nil {
		return err
	}
	for was, now := range changed {
		_, err := tx.ExecContext(ctx, `INSERT INTO user_usage (tenant, user_name, day, running, cost)
			SELECT tenant, $1, day, running, cost FROM user_usage WHERE user_name = $2 ON CONFLICT (tenant, user_name, day)
			DO UPDATE SET running = user_usage.running + excluded.running, cost = user_usage.cost + excluded.cost`, now, was)
		if err == nil {
			_, err = tx.ExecContext(ctx, "DELETE FROM user_usage WHERE user_name = $1", was)
		}
		if err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, "DROP INDEX user_usage_to_fold")
	return err
}
