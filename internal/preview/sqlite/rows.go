package sqlite

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	lib "modernc.org/sqlite/lib"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// A query loads the whole of each value that it selects. So one that is longer than
// maxLoadedBytes is left out, and its start is read by itself. SQLite can do that
// only in a table with a rowid and no generated column. In other tables, the values
// of a row share maxLoadedRowBytes, and one that is longer shows only its size.
const (
	maxLoadedBytes    = 16 << 10
	maxLoadedRowBytes = 32 << 20
)

// longMark starts the text that a query gives in place of a long value. No file can hold it.
var longMark = rand.Text()

// What PRAGMA table_xinfo says of a generated column.
const (
	generatedOnRead  = 2
	generatedOnWrite = 3
)

// Rows reads the rows of a stored table, in the order of its key.
type Rows struct {
	Columns []table.Column

	conn      *conn
	tableName string
	columns   []column
	// from names the table, and keeps SQLite from reading an index in its place.
	from string
	// rowID is a name for the rowid, or "" if the start of a value cannot be read by itself.
	rowID string
	// encoding is how the file stores text.
	encoding encoding.Encoding
	query    *statement
}

type column struct {
	name string
	// computed marks a generated column that is not stored. Selecting it would run the file's code.
	computed bool
}

// Rows starts after the first skip rows of a table. Close them before the database.
func (d *Database) Rows(t *Table, skip int) (*Rows, error) {
	r := &Rows{conn: d.conn, tableName: t.exactName}
	if err := r.readColumns(); err != nil {
		return nil, err
	}
	if err := r.readKey(); err != nil {
		return nil, err
	}
	if err := r.readEncoding(); err != nil {
		return nil, err
	}
	query, err := r.conn.prepare(fmt.Sprintf("SELECT %s FROM %s LIMIT -1 OFFSET %d", r.selection(), r.from, skip))
	if err != nil {
		return nil, err
	}
	r.query = query
	return r, nil
}

func (r *Rows) readColumns() error {
	// A column may take any of the rowid's names for itself.
	rowIDs := []string{"rowid", "_rowid_", "oid"}
	err := r.conn.each("PRAGMA table_xinfo("+quoted(r.tableName)+")", func(row *statement) error {
		name := row.text(1)
		declaredType := fmt.Sprintf("%.100s", row.text(2))
		generated := row.integer(6)
		r.columns = append(r.columns, column{name: name, computed: generated == generatedOnRead})
		r.Columns = append(r.Columns, table.Column{Name: table.Visible(name), Type: table.Visible(declaredType)})
		rowIDs = slices.DeleteFunc(rowIDs, func(rowID string) bool { return strings.EqualFold(rowID, name) })
		if generated == generatedOnRead || generated == generatedOnWrite {
			rowIDs = nil
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(r.columns) == 0 {
		return fmt.Errorf("its definition is damaged, or has more than %d columns", table.MaxColumns)
	}
	// SQLite's limit on a query's columns is the same as ours on a table's.
	if len(rowIDs) > 0 && len(r.columns) < table.MaxColumns {
		r.rowID = rowIDs[0]
	}
	return nil
}

func (r *Rows) readKey() error {
	name := quoted(r.tableName)
	r.from = name + " NOT INDEXED"
	// Of all tables, only one WITHOUT ROWID is also an index.
	withoutRowID := false
	err := r.conn.each("PRAGMA index_info("+name+")", func(*statement) error {
		withoutRowID = true
		return nil
	})
	if err != nil || !withoutRowID {
		return err
	}
	r.rowID = ""
	return r.conn.each("PRAGMA index_list("+name+")", func(row *statement) error {
		if origin := row.text(3); origin == "pk" {
			r.from = name + " INDEXED BY " + quoted(row.text(1))
		}
		return nil
	})
}

func (r *Rows) readEncoding() error {
	return r.conn.each("PRAGMA encoding", func(row *statement) error {
		switch row.text(0) {
		case "UTF-16le":
			r.encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
		case "UTF-16be":
			r.encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
		default:
			r.encoding = encoding.Nop
		}
		return nil
	})
}

// selection has a term for each column, and then the rowid. Neither typeof nor
// octet_length loads the value that it is asked about.
func (r *Rows) selection() string {
	const term = "CASE WHEN octet_length(%[1]s) > %[2]d THEN '%[3]s' || typeof(%[1]s) || ' ' || octet_length(%[1]s) " +
		"ELSE %[1]s END"
	longest := maxLoadedBytes
	if r.rowID == "" {
		longest = maxLoadedRowBytes / len(r.columns)
	}
	var terms []string
	for _, c := range r.columns {
		if c.computed {
			terms = append(terms, "NULL")
		} else {
			terms = append(terms, fmt.Sprintf(term, quoted(c.name), longest, longMark))
		}
	}
	if r.rowID != "" {
		terms = append(terms, r.rowID)
	}
	return strings.Join(terms, ", ")
}

// Next gives the next row's cells, and [io.EOF] after the last.
func (r *Rows) Next() ([]table.Cell, error) {
	more, err := r.query.step()
	if err != nil {
		return nil, err
	}
	if !more {
		return nil, io.EOF
	}
	cells := make([]table.Cell, len(r.columns))
	for i := range cells {
		if cells[i], err = r.cell(i); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

func (r *Rows) cell(i int) (table.Cell, error) {
	if r.columns[i].computed {
		return table.Cell{Remark: "not computed"}, nil
	}
	switch r.query.class(i) {
	case lib.SQLITE_NULL:
		return table.Null, nil
	case lib.SQLITE_INTEGER:
		return table.Cell{Text: strconv.FormatInt(r.query.integer(i), 10)}, nil
	case lib.SQLITE_FLOAT:
		return table.Float(r.query.float(i), 64), nil
	case lib.SQLITE_BLOB:
		blob := r.query.bytes(i)
		return table.Binary(blob, int64(len(blob))), nil
	}
	text := r.query.bytes(i)
	if description, isLong := bytes.CutPrefix(text, []byte(longMark)); isLong {
		return r.longCell(i, string(description))
	}
	if shown := table.ValueBytes(len(r.columns)); len(text) > shown {
		return table.StringStart(text[:shown], int64(len(text))), nil
	}
	return table.String(text), nil
}

// longCell shows a value that the query has only described, as in "blob 70000".
func (r *Rows) longCell(i int, description string) (table.Cell, error) {
	var (
		class string
		size  int64
		start []byte
	)
	_, err := fmt.Sscan(description, &class, &size)
	if err == nil && r.rowID != "" {
		rowID := r.query.integer(len(r.columns))
		start, err = r.conn.valueStart(r.tableName, r.columns[i].name, rowID, table.ValueBytes(len(r.columns)))
	}
	if err != nil {
		return table.Cell{}, err
	}
	if class == "blob" {
		return table.Binary(start, size), nil
	}
	start, err = r.encoding.NewDecoder().Bytes(start)
	return table.StringStart(start, size), err
}

// Count counts all the table's rows, which reads each of its pages.
func (r *Rows) Count() (count int, err error) {
	err = r.conn.each("SELECT count(*) FROM "+r.from, func(row *statement) error {
		count = int(row.integer(0))
		return nil
	})
	return count, err
}

// Close ends the query.
func (r *Rows) Close() { r.query.close() }
