package sqlite

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"github.com/sandboard/sandboard/internal/preview/child"
	"github.com/sandboard/sandboard/internal/preview/table"
)

var errDamaged = errors.New("it is damaged, or only half written")

// conn is a connection through SQLite's C interface. The database/sql driver can
// neither turn views and virtual tables off, nor read only the start of a value.
type conn struct {
	tls *libc.TLS
	db  uintptr
	// scratch has room for a pointer that SQLite returns, or for two variadic arguments.
	scratch uintptr
	// texts are C strings that are freed with the connection.
	texts []uintptr
}

const scratchBytes = 16

// settings keep a file's own code from running, and let a damaged file be read as far as it goes.
var settings = map[int32]int32{
	lib.SQLITE_DBCONFIG_ENABLE_VIEW:    0,
	lib.SQLITE_DBCONFIG_ENABLE_TRIGGER: 0,
	lib.SQLITE_DBCONFIG_TRUSTED_SCHEMA: 0,
	// Otherwise a column that cannot be found would be shown as its own name.
	lib.SQLITE_DBCONFIG_DQS_DML: 0,
	// Despite its name, this only makes SQLite bear a cut file, and statements that it cannot parse.
	lib.SQLITE_DBCONFIG_WRITABLE_SCHEMA:  1,
	lib.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE: 1,
}

// pragmas start with the locking mode, in which a write-ahead log needs no -shm file.
var pragmas = []string{"locking_mode = EXCLUSIVE", "query_only = ON", "cell_size_check = ON", "cache_size = -2000"}

func connect(vfsName string) (*conn, error) {
	c := &conn{tls: libc.NewTLS()}
	c.scratch = c.tls.Alloc(scratchBytes)
	if err := c.open(vfsName); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) open(vfsName string) error {
	// SQLite rolls a journal back only if it may write. The file system keeps the writes to itself.
	const flags = lib.SQLITE_OPEN_READWRITE
	code := lib.Xsqlite3_open_v2(c.tls, c.cString(databaseName), c.scratch, flags, c.cString(vfsName))
	c.db = c.returned()
	if err := c.check(code); err != nil {
		return err
	}
	for setting, value := range settings {
		code := lib.Xsqlite3_db_config(c.tls, c.db, setting, libc.VaList(c.scratch, value, uintptr(0)))
		if err := c.check(code); err != nil {
			return err
		}
	}
	// Without their modules, no virtual table can be opened.
	if err := c.check(lib.Xsqlite3_drop_modules(c.tls, c.db, 0)); err != nil {
		return err
	}
	if err := c.check(lib.Xsqlite3_collation_needed(c.tls, c.db, 0, cFunction(addCollation))); err != nil {
		return err
	}
	// The last pragma makes SQLite load the schema.
	lib.Xsqlite3_progress_handler(c.tls, c.db, 1, cFunction(stopStatistics), c.db)
	defer lib.Xsqlite3_progress_handler(c.tls, c.db, 0, 0, 0)
	for _, pragma := range pragmas {
		if err := c.each("PRAGMA "+pragma, func(*statement) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// stopStatistics interrupts the queries of sqlite_stat1 and sqlite_stat4 that SQLite
// makes by itself, and does without. A file could give those tables generated
// columns, and no setting turns the queries off. They are known by their first column.
func stopStatistics(tls *libc.TLS, db uintptr) int32 {
	newest := lib.Xsqlite3_next_stmt(tls, db, 0)
	first := libc.GoString(lib.Xsqlite3_column_name(tls, newest, 0))
	return libc.Bool32(strings.EqualFold(first, "tbl") || strings.EqualFold(first, "idx"))
}

// addCollation stands in for a collation that only the file's own program has. SQLite
// will not open a key without it, but a scan in stored order compares nothing.
func addCollation(tls *libc.TLS, _, db uintptr, encoding int32, name uintptr) {
	lib.Xsqlite3_create_collation(tls, db, name, encoding, 0, cFunction(compareNothing))
}

func compareNothing(*libc.TLS, uintptr, int32, uintptr, int32, uintptr) int32 { return 0 }

// cFunction gives the translated C code a pointer to a top-level function.
func cFunction[F any](function F) uintptr { return *(*uintptr)(unsafe.Pointer(&function)) }

func (c *conn) close() {
	lib.Xsqlite3_close_v2(c.tls, c.db)
	for _, text := range c.texts {
		libc.Xfree(c.tls, text)
	}
	c.tls.Free(scratchBytes)
	c.tls.Close()
}

// cString returns a null pointer if memory has run out, which SQLite refuses.
func (c *conn) cString(text string) uintptr {
	pointer, _ := libc.CString(text)
	c.texts = append(c.texts, pointer)
	return pointer
}

// returned is the pointer that SQLite has stored in scratch.
func (c *conn) returned() uintptr { return libc.AtomicLoadPUintptr(c.scratch) }

// check words a result code for the reader.
func (c *conn) check(code int32) error {
	switch code {
	case lib.SQLITE_OK, lib.SQLITE_ROW, lib.SQLITE_DONE:
		return nil
	case lib.SQLITE_CORRUPT:
		return errDamaged
	case lib.SQLITE_NOTADB:
		return errors.New("it is encrypted, or its content is not what its name says")
	case lib.SQLITE_NOMEM:
		return child.ErrMemory
	}
	message := libc.GoString(lib.Xsqlite3_errmsg(c.tls, c.db))
	return fmt.Errorf("SQLite says “%.200s”", table.Visible(message))
}

// each visits the rows of a query.
func (c *conn) each(query string, visit func(*statement) error) error {
	s, err := c.prepare(query)
	if err != nil {
		return err
	}
	defer s.close()
	for {
		more, err := s.step()
		if !more {
			return err
		}
		if err := visit(s); err != nil {
			return err
		}
	}
}

// valueStart reads the first bytes of a long value, and none of the rest.
func (c *conn) valueStart(tableName, columnName string, rowID int64, length int) ([]byte, error) {
	code := lib.Xsqlite3_blob_open(
		c.tls, c.db, c.cString("main"), c.cString(tableName), c.cString(columnName), rowID, 0, c.scratch)
	if err := c.check(code); err != nil {
		return nil, err
	}
	blob := c.returned()
	defer lib.Xsqlite3_blob_close(c.tls, blob)
	buffer := c.tls.Alloc(length)
	defer c.tls.Free(length)
	if err := c.check(lib.Xsqlite3_blob_read(c.tls, blob, buffer, int32(length), 0)); err != nil {
		return nil, err
	}
	return bytes.Clone(libc.GoBytes(buffer, length)), nil
}

// statement is a query under way. Its columns count from 0.
type statement struct {
	conn   *conn
	handle uintptr
}

func (c *conn) prepare(query string) (*statement, error) {
	if err := c.check(lib.Xsqlite3_prepare_v2(c.tls, c.db, c.cString(query), -1, c.scratch, 0)); err != nil {
		return nil, err
	}
	return &statement{conn: c, handle: c.returned()}, nil
}

func (s *statement) step() (more bool, err error) {
	code := lib.Xsqlite3_step(s.conn.tls, s.handle)
	return code == lib.SQLITE_ROW, s.conn.check(code)
}

func (s *statement) close() { lib.Xsqlite3_finalize(s.conn.tls, s.handle) }

// class is the type of a value, such as SQLITE_TEXT.
func (s *statement) class(column int) int32 {
	return lib.Xsqlite3_column_type(s.conn.tls, s.handle, int32(column))
}

func (s *statement) integer(column int) int64 {
	return lib.Xsqlite3_column_int64(s.conn.tls, s.handle, int32(column))
}

func (s *statement) float(column int) float64 {
	return lib.Xsqlite3_column_double(s.conn.tls, s.handle, int32(column))
}

// bytes is a blob, or text in UTF-8. It is valid until the next step.
func (s *statement) bytes(column int) []byte {
	read := lib.Xsqlite3_column_text
	if s.class(column) == lib.SQLITE_BLOB {
		read = lib.Xsqlite3_column_blob
	}
	start := read(s.conn.tls, s.handle, int32(column))
	return libc.GoBytes(start, int(lib.Xsqlite3_column_bytes(s.conn.tls, s.handle, int32(column))))
}

func (s *statement) text(column int) string { return string(s.bytes(column)) }

// quoted makes any name an identifier.
func quoted(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
