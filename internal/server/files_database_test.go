package server_test

import (
	"database/sql"
	"maps"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

func TestFilesShowAnOpenDatabaseAsItsProgramWouldReadIt(t *testing.T) {
	app := filesStart(t, servertest.Options{})
	const fill = `PRAGMA synchronous = OFF; PRAGMA cache_size = 10; CREATE TABLE t (state, filler);
		WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 500)
		INSERT INTO t SELECT 'paid in full', zeroblob(1000) FROM c;
		BEGIN; UPDATE t SET state = 'tentative';`
	databases := map[string]string{"wal.db": "PRAGMA journal_mode = WAL;" + fill, "journal.db": fill}
	for name, statements := range databases {
		program := filesMust(sql.Open("sqlite", filepath.Join(app.dir, name)))
		defer program.Close()
		filesMust(program.Exec(statements))
	}
	look := func(banner ...string) {
		t.Helper()
		for name := range databases {
			page := app.Admin.Get(filesURL("", name))
			page.Want(http.StatusOK, append(banner, "paid in full", "of 500")...).Without("tentative")
		}
	}
	look()
	looks := map[string]int{}
	for _, entry := range app.Audit(filesLooks) {
		looks[entry.Path.Rel()]++
	}
	if !maps.Equal(looks, map[string]int{"wal.db": 1, "wal.db-wal": 1, "journal.db": 1, "journal.db-journal": 1}) {
		t.Errorf("the audit holds %v", looks)
	}

	filesMust(app.Core.Sessions.End(t.Context(), app.key, false, fleet.Cause{Actor: servertest.Tester}))
	look("Archive from")
}
