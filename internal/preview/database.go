package preview

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/chroma/v2/lexers"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/sqlite"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// Limits on a database, beside those of its reader.
const (
	// A table's rows are counted only if the file is no larger than this.
	maxCountedDatabaseBytes = 32 << 20
	// maxReadings bounds the tries at a database that changes while it is read.
	maxReadings = 4
	// maxRecoveryTime bounds the reading of a -wal or -journal, which must be read whole.
	maxRecoveryTime = MaxTime / 2
)

// database shows a page of a table. Looking takes no lock, so the database's program
// may write meanwhile. A reading stands if the files did not change under it, or if
// it gives the same rows as the one before.
func (s *renderer) database() (Body, error) {
	started := time.Now()
	file := s.source
	var last *databaseReading
	for count := 1; ; count++ {
		reading := s.readDatabase(file)
		// Another reading is begun only while there is ample time for it.
		outOfTime := time.Since(started) > MaxTime/3
		if s.openCompanion == nil || s.ctx.Err() != nil {
			return s.adopt(reading)
		}
		again, err := s.companion("")
		if err != nil {
			return nil, errors.New("it was moved or deleted while it was read")
		}
		if reading.agreesWith(last) || !reading.overtaken(again) {
			return s.adopt(reading)
		}
		if count == maxReadings || outOfTime {
			reading.warn("This database was being written while it was read, so the rows may be of different " +
				"moments, or not committed. Load the page again.")
			return s.adopt(reading)
		}
		file, last = again, reading
	}
}

func (s *renderer) adopt(reading *databaseReading) (Body, error) {
	s.out.Warnings, s.out.Notes = reading.out.Warnings, reading.out.Notes
	return reading.table, reading.failure
}

// companion opens the file whose name adds a suffix to this one's.
func (s *renderer) companion(suffix string) (*source, error) {
	file, err := s.openCompanion(s.ctx, suffix)
	if err != nil {
		return nil, err
	}
	return newSource(s.ctx, file, "", false)
}

// databaseReading is one try at a database. Its renderer has warnings and notes of its own.
type databaseReading struct {
	*renderer
	// wal and journal are nil if there is none.
	wal, journal *source
	table        *Table
	failure      error
}

func (s *renderer) readDatabase(file *source) *databaseReading {
	own := &renderer{source: file, opts: s.opts, out: &Preview{Entry: s.out.Entry}, openCompanion: s.openCompanion}
	r := &databaseReading{renderer: own}
	db, err := r.open()
	if err != nil {
		r.failure = err
		return r
	}
	defer db.Close()
	r.table, r.failure = r.chosenTable(db)
	return r
}

func (r *databaseReading) open() (*sqlite.Database, error) {
	if r.openCompanion == nil {
		const versionAt, walVersion = 18, 2
		if len(r.head) > versionAt && r.head[versionAt] == walVersion {
			r.warnUnread(sqlite.WALSuffix, "may be beside this database, and was not looked for")
		}
		return sqlite.Open(sqlite.Files{Database: r.section()})
	}
	r.wal = r.openLog(sqlite.WALSuffix)
	r.journal = r.openLog(sqlite.JournalSuffix)

	recovery, cancel := context.WithTimeout(r.ctx, maxRecoveryTime)
	defer cancel()
	r.readLogsUnder(recovery)
	db, err := sqlite.Open(sqlite.Files{Database: r.section(), WAL: r.wal.section(), Journal: r.journal.section()})
	r.readLogsUnder(r.ctx)
	if err == nil && db.RolledBack {
		r.note("A transaction is under way, or was interrupted. Its changes are not committed, and are not shown.")
	}
	if err == nil || recovery.Err() == nil || r.ctx.Err() != nil {
		return db, err
	}
	const tooSlow = "is too large to read in time"
	if r.wal != nil {
		r.warnUnread(sqlite.WALSuffix, tooSlow)
	}
	if r.journal != nil {
		r.warnUnread(sqlite.JournalSuffix, tooSlow)
	}
	r.wal, r.journal = nil, nil
	return sqlite.Open(sqlite.Files{Database: r.section()})
}

func (r *databaseReading) openLog(suffix string) *source {
	log, err := r.companion(suffix)
	if err != nil && errs.CodeOf(err) != errs.CodeFileNotFound {
		r.warnUnread(suffix, "cannot be read")
	}
	if err != nil || log.size == 0 {
		return nil
	}
	return log
}

func (r *databaseReading) readLogsUnder(ctx context.Context) {
	for _, log := range []*source{r.wal, r.journal} {
		if log != nil {
			log.ctx = ctx
		}
	}
}

func (r *databaseReading) warnUnread(suffix, why string) {
	effect := "The newest changes may be missing."
	if suffix == sqlite.JournalSuffix {
		effect = "Changes that are not committed may be shown."
	}
	r.warn("%s%s %s. %s", r.out.Entry.Path.Name(), suffix, why, effect)
}

// section is nil for no source.
func (s *source) section() *io.SectionReader {
	if s == nil {
		return nil
	}
	return io.NewSectionReader(s.randomAccess(), 0, s.size)
}

// overtaken reports whether the files have changed in a way that could spoil the
// reading. A log that has only grown does not.
func (r *databaseReading) overtaken(now *source) bool {
	sameTime := now.file.Entry().Modified.Equal(r.file.Entry().Modified)
	if !sameTime || now.size != r.size || !bytes.Equal(now.sniff(), r.sniff()) {
		return true
	}
	return startedAnew(r.wal) || startedAnew(r.journal)
}

// startedAnew goes by a log's header, which has random bytes for each use of the file.
func startedAnew(log *source) bool {
	if log == nil {
		return false
	}
	const headerBytes = 32
	before := log.head[:min(len(log.head), headerBytes)]
	stream, err := log.file.Read(log.ctx, 0, int64(len(before)))
	if err != nil {
		return true
	}
	defer stream.Close()
	now, err := io.ReadAll(stream)
	return err != nil || log.err != nil || !bytes.Equal(now, before)
}

// agreesWith leaves out the total, which never settles in a table that is being filled.
func (r *databaseReading) agreesWith(other *databaseReading) bool {
	return other != nil && r.whole() && other.whole() && reflect.DeepEqual(r.table.Rows, other.table.Rows)
}

func (r *databaseReading) whole() bool {
	return r.failure == nil && len(r.table.Rows) > 0 && len(r.out.Warnings) == 0
}

func (s *renderer) chosenTable(db *sqlite.Database) (*Table, error) {
	if len(db.Tables) == 0 {
		return &Table{NoRows: "This file holds no tables."}, nil
	}
	out := &Table{Sheet: s.chosenSheet("table", len(db.Tables))}
	for _, t := range db.Tables {
		tab := Sheet{Name: t.Name}
		if t.Kind != sqlite.Stored {
			tab.Remark = string(t.Kind)
		}
		out.Sheets = append(out.Sheets, tab)
	}
	chosen := db.Tables[out.Sheet-1]
	statements := table.Visible(strings.Join(chosen.Statements, ";\n") + ";")
	out.Schema = newHighlighter().code(statements, lexers.Get("sql"))
	if chosen.Kind != sqlite.Stored {
		out.NoRows = "This is a " + string(chosen.Kind) + ". Nothing in a file is ever run."
		return out, nil
	}
	page, err := s.storedRows(db, chosen)
	if err != nil {
		// One damaged table leaves the others within reach.
		out.NoRows = "This table cannot be read: " + err.Error() + "."
		return out, s.readFailureOr(nil)
	}
	out.Page = page
	return out, nil
}

func (s *renderer) storedRows(db *sqlite.Database, t *sqlite.Table) (table.Page, error) {
	skip := max(0, s.opts.Row-1)
	rows, err := db.Rows(t, skip)
	if err != nil {
		return table.Page{}, err
	}
	defer rows.Close()
	p := table.NewPager(s.opts.Row, rows.Columns...)
	p.Seen = skip
	next := func() error {
		cells, err := rows.Next()
		if err == nil {
			p.Add(cells)
			return nil
		}
		if !errors.Is(err, io.EOF) || len(p.Rows) > 0 {
			return err
		}
		// The table ended somewhere among the rows that were skipped.
		if p.Seen, err = rows.Count(); err != nil {
			return err
		}
		return io.EOF
	}
	if err := s.fill(p, next, func() bool { return false }); err != nil {
		return table.Page{}, err
	}
	if p.Next > 0 && s.size <= maxCountedDatabaseBytes {
		// The page is good even if a later part of the table is not.
		if total, err := rows.Count(); err == nil {
			p.Total = total
		}
	}
	return p.Page, nil
}
