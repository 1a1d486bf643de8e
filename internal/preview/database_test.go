package preview

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/sandboard/sandboard/internal/workspace"
)

// folder is a workspace on disk. Like a remote one, it opens a file anew for each read.
type folder struct {
	workspace.Files
	t   *testing.T
	dir string
	// beforeRead may change the files, or fail the read.
	beforeRead func(ctx context.Context, name string, offset int64) error
}

func newFolder(t *testing.T) *folder { return &folder{t: t, dir: t.TempDir()} }

func (f *folder) entry(path workspace.Path, stat func(string) (fs.FileInfo, error)) (workspace.Entry, error) {
	name := filepath.Join(f.dir, path.Rel())
	info, err := stat(name)
	if err != nil {
		return workspace.Entry{}, workspace.FileNotFound(path)
	}
	target, _ := os.Readlink(name)
	kind := workspace.TypeOf(info.Mode())
	return workspace.Entry{Path: path, Type: kind, Size: info.Size(), Modified: info.ModTime(), Target: target}, nil
}

func (f *folder) Stat(_ context.Context, path workspace.Path) (workspace.Entry, error) {
	return f.entry(path, os.Lstat)
}

func (f *folder) Open(_ context.Context, path workspace.Path) (workspace.File, error) {
	entry, err := f.entry(path, os.Stat)
	if err == nil && entry.Type != workspace.TypeFile {
		err = workspace.NotFile(path, entry.Type)
	}
	return folderFile{f, entry}, err
}

type folderFile struct {
	folder *folder
	entry  workspace.Entry
}

func (f folderFile) Entry() workspace.Entry { return f.entry }
func (f folderFile) Close() error           { return nil }

func (f folderFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	name := f.entry.Path.Rel()
	if hook := f.folder.beforeRead; hook != nil {
		if err := hook(ctx, name, offset); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(filepath.Join(f.folder.dir, name))
	if err != nil {
		return nil, workspace.FileNotFound(f.entry.Path)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

// program holds app.db open until the test ends, and returns a way to run more statements.
func (f *folder) program(statements string) (run func(string)) {
	db := must(sql.Open("sqlite", filepath.Join(f.dir, "app.db")))
	db.SetMaxOpenConns(1)
	f.t.Cleanup(func() { db.Close() })
	run = func(statements string) { must(db.Exec(statements)) }
	run("PRAGMA synchronous = OFF; PRAGMA cache_size = 10;" + statements)
	return run
}

func (f *folder) render(name string, opts Options) (*Preview, error) {
	opts.Files = f
	return Render(f.t.Context(), must(f.Open(f.t.Context(), workspace.Root.Child(name))), opts)
}

func (f *folder) show(name string, opts Options) (page *Table, notes string) {
	f.t.Helper()
	p := must(f.render(name, opts))
	return bodyOf[*Table](f.t, p), notesOf(p)
}

func (f *folder) contents() map[string]string {
	contents := map[string]string{}
	for _, entry := range must(os.ReadDir(f.dir)) {
		contents[entry.Name()] = string(must(os.ReadFile(filepath.Join(f.dir, entry.Name()))))
	}
	return contents
}

const (
	inWALMode = "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
	// fiveHundredRows have a page each, so an update of them all spills into the file.
	fiveHundredRows = `CREATE TABLE t (id INTEGER PRIMARY KEY, state, filler);
		WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 500)
		INSERT INTO t SELECT n, 'committed', zeroblob(3000) FROM c;`
	uncommitted = `BEGIN; UPDATE t SET state = 'tentative'; INSERT INTO t SELECT id + 500, state, filler FROM t;`
)

func wantCommitted(t *testing.T, page *Table) {
	t.Helper()
	if page.Total != 500 || len(page.Rows) == 0 {
		t.Fatalf("%d of %d rows. %s", len(page.Rows), page.Total, page.NoRows)
	}
	for _, row := range page.Rows {
		if state := row.Cells[1].Text; state != "committed" {
			t.Fatalf("row %d is %s", row.Number, state)
		}
	}
}

func TestAnOpenDatabaseShowsWhatIsCommitted(t *testing.T) {
	t.Parallel()
	const rolledBack = "A transaction is under way, or was interrupted. Its changes are not committed, and are not shown."
	for name, c := range map[string]struct{ statements, notes string }{
		"all in the log":        {inWALMode + fiveHundredRows, ""},
		"an update in the log":  {inWALMode + fiveHundredRows + uncommitted, ""},
		"an update in the file": {fiveHundredRows + uncommitted, rolledBack},
		"a journal with many headers": {
			fiveHundredRows + "PRAGMA synchronous = NORMAL; PRAGMA cache_size = 150;" + uncommitted, rolledBack,
		},
		"small pages":            {"PRAGMA page_size = 512;" + fiveHundredRows + uncommitted, rolledBack},
		"large pages":            {"PRAGMA page_size = 65536;" + fiveHundredRows + uncommitted, rolledBack},
		"a journal that is kept": {"PRAGMA journal_mode = PERSIST;" + fiveHundredRows, ""},
		"a log that has started anew": {
			inWALMode + fiveHundredRows + `UPDATE t SET state = 'stale' WHERE id = 1; PRAGMA wal_checkpoint(RESTART);
			UPDATE t SET state = 'committed' WHERE id = 1;`, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := newFolder(t)
			files.program(c.statements)
			before := files.contents()
			for _, row := range []int{1, 401} {
				page, notes := files.show("app.db", Options{Row: row})
				wantCommitted(t, page)
				if notes != c.notes {
					t.Errorf("the notes are %q", notes)
				}
			}
			if !maps.Equal(before, files.contents()) {
				t.Error("looking changed the files")
			}
		})
	}
}

func TestALinkToADatabaseFindsItsLog(t *testing.T) {
	files := newFolder(t)
	files.program(inWALMode + fiveHundredRows)
	must(0, os.Symlink("app.db", filepath.Join(files.dir, "latest.db")))
	page, _ := files.show("latest.db", Options{})
	wantCommitted(t, page)
}

func TestADatabaseThatChangesUnderTheReaderIsReadAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, meanwhile string }{
		"an update begins":    {fiveHundredRows, uncommitted},
		"an update goes on":   {fiveHundredRows + "BEGIN; UPDATE t SET state = 'tentative' WHERE id > 450;", "UPDATE t SET state = 'tentative'"},
		"an update is undone": {fiveHundredRows + uncommitted, "ROLLBACK"},
		"the log is emptied":  {inWALMode + fiveHundredRows, "PRAGMA wal_checkpoint(TRUNCATE)"},
	} {
		t.Run(name, func(t *testing.T) {
			files := newFolder(t)
			run := files.program(c.before)
			files.beforeRead = func(_ context.Context, _ string, offset int64) error {
				if offset >= blockBytes {
					files.beforeRead = nil
					run(c.meanwhile)
				}
				return nil
			}
			page, notes := files.show("app.db", Options{})
			wantCommitted(t, page)
			if files.beforeRead != nil || strings.Contains(notes, "being written") {
				t.Errorf("nothing changed, or the notes are %q", notes)
			}
		})
	}
}

func TestADatabaseThatNeverRestsSaysSo(t *testing.T) {
	files := newFolder(t)
	run := files.program("CREATE TABLE t AS SELECT 0 AS n")
	files.beforeRead = func(context.Context, string, int64) error {
		run("UPDATE t SET n = n + 1")
		return nil
	}
	_, notes := files.show("app.db", Options{})
	wantText(t, notes, "was being written while it was read")
}

func TestALogThatCannotBeReadIsNamed(t *testing.T) {
	t.Parallel()
	withLog := func(t *testing.T) *folder {
		files := newFolder(t)
		files.program(fiveHundredRows + inWALMode + "UPDATE t SET state = 'newer'")
		return files
	}
	t.Run("not a file", func(t *testing.T) {
		files := newFolder(t)
		files.program(fiveHundredRows)
		must(0, os.Mkdir(filepath.Join(files.dir, "app.db-wal"), 0o755))
		page, notes := files.show("app.db", Options{})
		wantCommitted(t, page)
		wantText(t, notes, "app.db-wal cannot be read")
	})
	t.Run("the provider fails", func(t *testing.T) {
		files, broken := withLog(t), errors.New("the connection broke")
		files.beforeRead = func(_ context.Context, name string, _ int64) error {
			if name == "app.db-wal" {
				return broken
			}
			return nil
		}
		if _, err := files.render("app.db", Options{}); !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("too slow", func(t *testing.T) {
		t.Parallel()
		files := withLog(t)
		files.beforeRead = func(_ context.Context, name string, offset int64) error {
			if name == "app.db-wal" && offset == blockBytes {
				time.Sleep(maxRecoveryTime)
			}
			return nil
		}
		page, notes := files.show("app.db", Options{})
		wantCommitted(t, page)
		wantText(t, notes, "app.db-wal is too large to read in time")
	})
}

func TestAChildThatRunsOutOfTimeSaysSo(t *testing.T) {
	files := newFolder(t)
	files.program(fiveHundredRows)
	file := must(files.Open(t.Context(), workspace.Root.Child("app.db")))
	s := must(open(t.Context(), file, Options{Row: 400}))
	files.beforeRead = func(ctx context.Context, _ string, _ int64) error {
		<-ctx.Done()
		return ctx.Err()
	}
	_, err := s.until(time.Now().Add(2*windDown), s.viewInChild)
	if err == nil || err.Error() != errTooSlow.Error() || s.err != nil {
		t.Errorf("got %v and %v", err, s.err)
	}
}

func TestOddTablesAreReadAsStored(t *testing.T) {
	t.Parallel()
	const rewrite = "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET "
	long := strings.Repeat("x", 4096)
	for name, c := range map[string]struct {
		statements string
		want       [][]string
	}{
		"long values": {
			"CREATE TABLE t AS SELECT printf('%.*c', 70000, 'x') AS rowid, zeroblob(70000)",
			[][]string{{long + " [… 68 KiB in all]", strings.Repeat("00", 16) + " [… binary, 68 KiB]"}},
		},
		"a long value in UTF-16": {
			"PRAGMA encoding = 'UTF-16be'; CREATE TABLE t AS SELECT printf('%.*c', 35000, 'x')",
			[][]string{{long[:2048] + " [… 68 KiB in all]"}},
		},
		"a long value with no rowid": {
			"CREATE TABLE t (a PRIMARY KEY, b) WITHOUT ROWID; INSERT INTO t VALUES (1, printf('%.*c', 70000, 'x'))",
			[][]string{{"1", long + " [… 68 KiB in all]"}},
		},
		"dates and NULs": {
			"CREATE TABLE t (a DATETIME, b); INSERT INTO t VALUES ('2025-03-01T10:00:00+02:00', 'a' || char(0) || 'b')",
			[][]string{{"2025-03-01T10:00:00+02:00", "a␀b"}},
		},
		"an index in another order": {
			`CREATE TABLE t (a PRIMARY KEY, b) WITHOUT ROWID; CREATE INDEX i ON t (b);
			INSERT INTO t VALUES (1, 9), (2, 8)`,
			[][]string{{"1", "9"}, {"2", "8"}},
		},
		"the program's own collation and function": {
			"CREATE TABLE t (a PRIMARY KEY, b AS (a) STORED) WITHOUT ROWID; INSERT INTO t VALUES ('x');" + rewrite +
				"sql = 'CREATE TABLE t (a PRIMARY KEY COLLATE LOCALIZED, b AS (own(a)) STORED) WITHOUT ROWID'",
			[][]string{{"x", "x"}},
		},
		"statistics that are computed": {
			`CREATE TABLE t AS SELECT 1; CREATE TABLE s (tbl, idx); INSERT INTO s VALUES ('t', NULL);` + rewrite +
				`name = 'sqlite_stat1', tbl_name = 'sqlite_stat1',
				sql = 'CREATE TABLE sqlite_stat1 (tbl, idx, stat AS (hex(zeroblob(400000000))))' WHERE name = 's'`,
			[][]string{{"1"}},
		},
		"a statement that cannot be parsed": {
			"CREATE TABLE t AS SELECT 1; CREATE VIEW v AS SELECT 1;" + rewrite + "sql = 'CREATE VIEW v ?' WHERE name = 'v'",
			[][]string{{"1"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := newFolder(t)
			files.program(c.statements)
			page, _ := files.show("app.db", Options{})
			wantRows(t, page, c.want...)
		})
	}
	for _, disguised := range []string{"VIEW t AS SELECT 6 * 7", "VIRTUAL TABLE t USING dbstat"} {
		t.Run("a table that is a "+disguised, func(t *testing.T) {
			files := newFolder(t)
			files.program("CREATE TABLE t (a);" + rewrite + "sql = 'CREATE " + disguised + "'")
			page, _ := files.show("app.db", Options{})
			wantRows(t, page)
			wantText(t, page.NoRows, "cannot be read")
		})
	}
	t.Run("a row past the end", func(t *testing.T) {
		files := newFolder(t)
		files.program(fiveHundredRows)
		_, notes := files.show("app.db", Options{Row: 900})
		wantText(t, notes, "the last is row 500")
	})
}
