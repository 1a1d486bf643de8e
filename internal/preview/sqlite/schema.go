// Package sqlite reads the rows that a database stores, as its program would find
// them: with what its write-ahead log has committed, and without what its journal
// would roll back. Nothing in the file runs, and only the pages needed are read.
//
// SQLite is translated C, in which a fault on a hostile file ends the process. Use
// this package only in a child.
package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"modernc.org/sqlite/vfs"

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
	// Name is fit to be shown.
	Name string
	Kind Kind
	// Statements made it, and then its indexes and triggers.
	Statements []string
	exactName  string
}

// Database is an open database.
type Database struct {
	// Tables include views and virtual tables, which store no rows.
	Tables []*Table
	// RolledBack is set if the file holds changes that were not committed, and are left out.
	RolledBack bool

	conn *conn
}

// Open reads the schema.
func Open(files Files) (*Database, error) {
	system, err := newOverlay(files)
	if err != nil {
		return nil, err
	}
	// The registration lasts as long as the child.
	name, _, err := vfs.Register(system)
	if err != nil {
		return nil, err
	}
	conn, err := connect(name)
	if err != nil {
		return nil, err
	}
	d := &Database{conn: conn}
	if err := d.readSchema(); err != nil {
		d.Close()
		return nil, err
	}
	d.RolledBack = system.database.rolledBack()
	return d, nil
}

// Close frees the database's memory.
func (d *Database) Close() { d.conn.close() }

func (d *Database) readSchema() error {
	// attached has the statements of indexes and triggers, by their table's name in lower case.
	attached := map[string][]string{}
	size := 0
	err := d.conn.each("SELECT type, name, tbl_name, rootpage, sql FROM sqlite_schema", func(row *statement) error {
		kind := Kind(row.text(0))
		name := row.text(1)
		owner := strings.ToLower(row.text(2))
		rootPage := row.integer(3)
		definition := row.text(4)
		size += 64 + len(name) + len(owner) + len(definition)
		switch {
		case len(definition) > maxStatementBytes:
			return limit.TooBig("a statement of its schema is", maxStatementBytes)
		case size > maxSchemaBytes:
			return limit.TooBig("its schema is", maxSchemaBytes)
		case kind != Stored && kind != View:
			if definition != "" {
				attached[owner] = append(attached[owner], definition)
			}
			return nil
		case len(d.Tables) == MaxTables:
			return limit.TooMany("tables", MaxTables)
		case kind == Stored && rootPage == 0:
			kind = Virtual
		}
		d.Tables = append(d.Tables, &Table{
			Name:       table.Visible(fmt.Sprintf("%.100s", name)),
			Kind:       kind,
			Statements: []string{definition},
			exactName:  name,
		})
		return nil
	})
	if err != nil {
		return err
	}
	for _, t := range d.Tables {
		t.Statements = append(t.Statements, attached[strings.ToLower(t.exactName)]...)
	}
	slices.SortStableFunc(d.Tables, func(a, b *Table) int { return a.rank() - b.rank() })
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
