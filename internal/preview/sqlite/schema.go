package sqlite

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// Limits on a schema.
const (
	MaxTables         = 500
	maxSchemaBytes    = 4 << 20
	maxStatementBytes = 256 << 10
)

// Kind is what a table is.
type Kind string

// The kinds. The rows of the last two would have to be computed.
const (
	Stored  Kind = "table"
	View    Kind = "view"
	Virtual Kind = "virtual table"
)

// Table is a table or a view.
type Table struct {
	Name string
	Kind Kind
	// Statements made it, and then its indexes and triggers.
	Statements []string
	root       uint32
}

func (f *File) readSchema() error {
	c, err := f.cursor(1)
	byName, size := map[string]*Table{}, 0
	var others [][2]string
	for err == nil {
		var row []value
		if row, err = f.schemaRow(c); err != nil {
			break
		}
		kind, name, of, statement := string(row[0].start), string(row[1].start), string(row[2].start), string(row[4].start)
		if size += 64 + len(name) + len(of) + len(statement); size > maxSchemaBytes {
			return limit.TooBig("its schema is", maxSchemaBytes)
		}
		if kind != string(Stored) && kind != string(View) {
			others = append(others, [2]string{of, statement})
			continue
		}
		if len(f.Tables) == MaxTables {
			return limit.TooMany("tables", MaxTables)
		}
		t := &Table{Name: table.Visible(fmt.Sprintf("%.100s", name)), Kind: Kind(kind), Statements: []string{statement}, root: uint32(row[3].integer)}
		if t.Kind == Stored && t.root == 0 {
			t.Kind = Virtual
		}
		f.Tables, byName[strings.ToLower(name)] = append(f.Tables, t), t
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	for _, other := range others {
		if t := byName[strings.ToLower(other[0])]; t != nil && other[1] != "" {
			t.Statements = append(t.Statements, other[1])
		}
	}
	slices.SortStableFunc(f.Tables, func(a, b *Table) int { return a.rank() - b.rank() })
	return nil
}

// rank puts first what people come to see, and SQLite's own tables last.
func (t *Table) rank() int {
	switch {
	case strings.HasPrefix(t.Name, "sqlite_"):
		return 2
	case t.Kind != Stored:
		return 1
	}
	return 0
}

// schemaRow gives a type, a name, a table's name, a root page and a statement.
func (f *File) schemaRow(c *cursor) ([]value, error) {
	e, err := c.next()
	if err != nil {
		return nil, err
	}
	row, _, err := f.record(e, maxStatementBytes, 5)
	switch {
	case err == nil && len(row) != 5, errors.Is(err, table.ErrTooWide):
		return nil, errDamaged
	case err == nil && row[4].size > maxStatementBytes:
		return nil, limit.TooBig("a statement of its schema is", maxStatementBytes)
	}
	return row, err
}

// Rows reads the rows of a stored table, in the order of its key.
type Rows struct {
	Columns []table.Column
	file    *File
	layout  layout
	cursor  *cursor
}

// Rows starts at a table's first row.
func (f *File) Rows(t *Table) (*Rows, error) {
	layout, err := layoutOf(t.Statements[0])
	if err != nil {
		return nil, err
	}
	r := &Rows{file: f, layout: layout}
	for _, c := range layout {
		r.Columns = append(r.Columns, c.Column)
	}
	r.cursor, err = f.cursor(t.root)
	return r, err
}

// Next gives the next row's cells if they are to be kept, and [io.EOF] after the last.
func (r *Rows) Next(keep bool) ([]table.Cell, error) {
	e, err := r.cursor.next()
	if err != nil || !keep {
		return nil, err
	}
	values, rowID, err := r.file.record(e, int64(table.ValueBytes(len(r.layout))), table.MaxColumns)
	if err != nil {
		return nil, err
	}
	cells := make([]table.Cell, len(r.layout))
	for i, c := range r.layout {
		switch {
		case c.computed:
			cells[i].Remark = "not computed"
		case c.isRowID:
			cells[i] = value{class: integer, integer: rowID}.cell(c)
		case c.place < len(values):
			cells[i] = values[c.place].cell(c)
		default: // The column was added after the row was written.
			cells[i] = c.missing
		}
	}
	return cells, nil
}
