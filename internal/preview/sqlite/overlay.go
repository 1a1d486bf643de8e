package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"modernc.org/sqlite/vfs"
)

// What a database's companions add to its name.
const (
	WALSuffix     = "-wal"
	JournalSuffix = "-journal"
)

const databaseName = "/database"

// Files are a database and its companions. A companion that does not exist is nil.
type Files struct{ Database, WAL, Journal *io.SectionReader }

// overlay is the only file system that SQLite sees. It lets SQLite recover a database
// as its program would, and keeps every write away from the real files.
type overlay struct {
	database *databaseFile
	logs     map[string]*logFile
}

func newOverlay(files Files) (*overlay, error) {
	size, err := wholePages(files.Database)
	if err != nil {
		return nil, err
	}
	journal := &logFile{content: files.Journal}
	return &overlay{
		database: &databaseFile{
			content:  files.Database,
			size:     size,
			journal:  journal,
			restored: map[int64]int64{},
		},
		logs: map[string]*logFile{
			databaseName + WALSuffix:     {content: files.WAL},
			databaseName + JournalSuffix: journal,
		},
	}, nil
}

// wholePages is a database's size without a last page that is cut short. SQLite would
// fill that with zeros, and show them as rows.
func wholePages(database *io.SectionReader) (int64, error) {
	const magic = "SQLite format 3\x00"
	var header [len(magic) + 2]byte
	_, _ = database.ReadAt(header[:], 0) // SQLite reports what cannot be read, or is no database.
	if string(header[:len(magic)]) != magic {
		return database.Size(), nil
	}
	pageBytes := int64(binary.BigEndian.Uint16(header[len(magic):]))
	if pageBytes == 1 {
		pageBytes = 1 << 16
	}
	if pageBytes < minPageBytes || database.Size() < pageBytes {
		return 0, errDamaged
	}
	return database.Size() - database.Size()%pageBytes, nil
}

func (o *overlay) Open(name string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if name == databaseName {
		return o.database, flags, nil
	}
	if log := o.logs[name]; log != nil {
		return log, flags, nil
	}
	return nil, 0, fs.ErrNotExist
}

func (o *overlay) Delete(name string, _ bool) error {
	if log := o.logs[name]; log != nil {
		log.content = nil
	}
	return nil
}

func (o *overlay) Access(name string, _ vfs.AccessFlag) (bool, error) {
	log := o.logs[name]
	return name == databaseName || log != nil && log.content != nil, nil
}

func (*overlay) FullPathname(name string) (string, error) { return name, nil }

// inMemory has the methods that a file with no storage need not act on.
type inMemory struct{}

func (inMemory) Close() error            { return nil }
func (inMemory) Sync(vfs.SyncFlag) error { return nil }

// logFile is a write-ahead log or a journal. A reader changes one only to discard it.
type logFile struct {
	inMemory
	content *io.SectionReader
	// lastPage is a copy of the last page that was read, and lastPageAt its offset.
	lastPage   []byte
	lastPageAt int64
}

const minPageBytes = 512

func (f *logFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.content == nil {
		return 0, io.EOF
	}
	n, err := f.content.ReadAt(p, offset)
	if n >= minPageBytes {
		f.lastPage = append(f.lastPage[:0], p[:n]...)
		f.lastPageAt = offset
	}
	return n, err
}

func (f *logFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), f.Truncate(0) }

func (f *logFile) Truncate(int64) error {
	f.content = nil
	return nil
}

func (f *logFile) Size() (int64, error) {
	if f.content == nil {
		return 0, nil
	}
	return f.content.Size(), nil
}

// databaseFile is the database, with the pages that a rollback has put back.
//
// A rollback writes each page straight after reading it from the journal. Only its
// place there is kept, so that a journal of any size takes little memory.
type databaseFile struct {
	inMemory
	content *io.SectionReader
	size    int64

	journal *logFile
	// restored maps a page's offset here to its offset in restoredFrom, which
	// stays readable after SQLite has discarded the journal.
	restored     map[int64]int64
	restoredFrom *io.SectionReader
	pageBytes    int64
}

func (f *databaseFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= f.size {
		return 0, io.EOF
	}
	if f.rolledBack() {
		// SQLite never reads across the end of a page.
		within := offset % f.pageBytes
		if at, ok := f.restored[offset-within]; ok {
			return f.restoredFrom.ReadAt(p, at+within)
		}
	}
	return f.content.ReadAt(p, offset)
}

func (f *databaseFile) WriteAt(p []byte, offset int64) (int, error) {
	switch {
	case f.journal.content != nil && bytes.Equal(p, f.journal.lastPage):
		f.restoredFrom = f.journal.content
		f.pageBytes = int64(len(p))
		f.restored[offset] = f.journal.lastPageAt
	case offset < f.size:
		return 0, errors.New("only a rollback may write")
	}
	// Any other write adds zeros to a file that has shrunk, which is how a read past its end is filled.
	f.size = max(f.size, offset+int64(len(p)))
	return len(p), nil
}

func (f *databaseFile) Truncate(size int64) error {
	f.size = size
	return nil
}

func (f *databaseFile) Size() (int64, error) { return f.size, nil }

func (f *databaseFile) rolledBack() bool { return f.restoredFrom != nil }
