package db

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const howToList = `An erasure does not know what it holds.
Open internal/db/erase_columns.go, find or add the table's entry in textTables, and add the column to one list:
  plain       ids, states and other words of Sandboard's own, or a copy that follows from another column
  prose       text that a person writes, such as a reason or a title
  verbatim    text that must stay as it was given, such as a path or a command line
  record      JSON that may hold either; labels, for a JSON object of prose
  user        a session's user; actor, for whoever did something
  unsearched  sealed or encoded text, which goes with its session
A new table with people's text also needs key and place. With the columns tenant and session, it needs
owner: ownedBySession, and erased: rowsDeleted or rowsBlanked.`

func TestEveryTextColumnIsListedForErasure(t *testing.T) {
	d, err := Open(t.Context(), Options{Database: filepath.Join(t.TempDir(), "sandboard.db"), NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	stored, err := scanAll(d.reader(t.Context()), `SELECT t.name || '.' || c.name
		FROM pragma_table_list t, pragma_table_info(t.name) c
		WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite_%' AND t.name <> ?
		AND c.type NOT IN ('BIGINT', 'INTEGER', 'BOOLEAN', 'DOUBLE PRECISION')`,
		[]any{versionTable}, func(name *string) []any { return []any{name} })
	if err != nil {
		t.Fatal(err)
	}

	listed := map[string]bool{}
	for _, table := range textTables {
		names := columnNames(table.plain + "," + table.unsearched)
		for _, column := range table.searched() {
			names = append(names, column.name)
		}
		for _, name := range names {
			listed[table.name+"."+name] = true
		}
		if len(table.searched()) > 0 && (table.key == "" || table.place == "") {
			t.Errorf("The entry of %s in textTables has people's text, so give it a key and a place.", table.name)
		}
		if slices.Contains(stored, table.name+".session") && (table.owner != ownedBySession || table.erased == 0) {
			t.Errorf("The table %s names sessions, so in textTables give it owner: ownedBySession, "+
				"and erased: rowsDeleted or rowsBlanked.", table.name)
		}
	}
	var missing []string
	for _, column := range stored {
		if !listed[column] {
			missing = append(missing, column)
		}
		delete(listed, column)
	}
	if len(missing) > 0 {
		t.Errorf("This is in no list: %s. %s", strings.Join(missing, ", "), howToList)
	}
	for column := range listed {
		t.Errorf("The database has no text column %s. Take it out of textTables in erase_columns.go.", column)
	}
}
