package preview

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// allRows reads every page of a table.
func allRows(t *testing.T, file *memFile, sheet int) (columns []string, rows []table.Row) {
	t.Helper()
	for next := 1; next > 0; {
		p := render(t, file, Options{Sheet: sheet, Row: next})
		page := bodyOf[*Table](t, p)
		if next, rows, columns = page.Next, append(rows, page.Rows...), nil; notesOf(p)+page.NoRows != "" {
			t.Fatalf("%s: %s%s", file.path, notesOf(p), page.NoRows)
		}
		for _, column := range page.Columns {
			columns = append(columns, column.Name)
		}
		if next == 0 && page.Total != len(rows) {
			t.Errorf("%s has %d rows, and says %d", file.path, len(rows), page.Total)
		}
	}
	return columns, rows
}

// survivesDamage changes a few bytes at a time.
func survivesDamage(t *testing.T, file *memFile, rounds int) {
	random := rand.New(rand.NewPCG(5, 6))
	for range rounds {
		data := []byte(file.data)
		for range 1 + random.IntN(8) {
			data[random.IntN(len(data))] = []byte{0, 0x7f, 0xff, byte(random.Uint32())}[random.IntN(4)]
		}
		survives(t, file.path.Name(), string(data), Options{Row: 1 + 400*random.IntN(2), Sheet: random.IntN(4)})
	}
}

func TestParquetFromPyarrow(t *testing.T) {
	t.Parallel()
	file := writtenByPython(t, "parquet.py", "pyarrow")

	t.Run("types", func(t *testing.T) {
		page := bodyOf[*Table](t, render(t, file("types.parquet"), Options{}))
		wantRows(t, page, []string{
			"true", "-128", "4294967295", "18446744073709551615", "0.1", "3.0", "-1.5", "-12345678901234567890.05", "报告␀", "00ff [binary, 2 B]",
			"00000000-0000-0000-0000-000000000001", "1969-12-31", "14:30:05.25", "2025-03-01 14:30:05.25", "2025-03-01 14:30:05.25",
			"[[1, null], [], null]", `{"a": "say \"x\"", "b": [{"c": 1}, {"c": null}]}`, `{"k": [1], "l": []}`,
		}, slices.Repeat([]string{" [NULL]"}, 18))
		wantText(t, page.Schema[0].Text, "decimal: decimal(30, 2)\n", "local: timestamp\n", "utc: timestamp (UTC)\n",
			"list: list<list<int64>>\n", "struct<a: string, b: list<struct<c: int64>>>", "map<string, list<int64>>")
		wantRows(t, bodyOf[*Table](t, render(t, file("old.parquet"), Options{})), []string{"2025-03-01 14:30:05.25", "-0.05"})
	})
	t.Run("codecs and encodings", func(t *testing.T) {
		names := strings.Fields("outgrown-dictionary plain delta split")
		for _, codec := range strings.Fields("none snappy gzip zstd brotli lz4") {
			names = append(names, codec+"-1.0", codec+"-2.0")
		}
		for _, name := range names {
			_, rows := allRows(t, file("rows-"+name+".parquet"), 0)
			for i, got := range cellsOf(&Table{Page: table.Page{Rows: rows}}) {
				if want := writtenRow(i + 1); !slices.Equal(got, want) || rows[i].Number != i+1 || len(rows) != 1000 {
					t.Fatalf("%s: row %d of %d is %q, want %q", name, i+1, len(rows), got, want)
				}
			}
		}
	})
	t.Run("no rows", func(t *testing.T) {
		if columns, rows := allRows(t, file("empty.parquet"), 0); len(columns) != 5 || len(rows) != 0 {
			t.Errorf("got %q and %d rows", columns, len(rows))
		}
	})
	t.Run("long values", func(t *testing.T) {
		_, rows := allRows(t, file("long.parquet"), 0)
		last := rows[299].Cells
		wantText(t, last[0].Text+last[0].Remark+last[1].Text+last[1].Remark, "[0.5, 0.5, ", "… and more", "é… 9.8 KiB in all")
	})
	t.Run("a page past the limit costs only its column", func(t *testing.T) {
		p := render(t, file("bomb.parquet"), Options{})
		wantRows(t, bodyOf[*Table](t, p), []string{"1", " [not read]"})
		wantText(t, notesOf(p), "bomb: a page of it is larger than the limit of 16 MiB")
	})
	t.Run("the end of a huge file", func(t *testing.T) {
		huge := file("huge.parquet")
		page := bodyOf[*Table](t, render(t, huge, Options{Row: 3e6}))
		if wantRows(t, page, []string{"99999"}); page.Total != 3e6 || huge.read > huge.size/8 {
			t.Errorf("%d rows, after reading %d of %d bytes", page.Total, huge.read, huge.size)
		}
	})
	t.Run("damage", func(t *testing.T) {
		for _, name := range strings.Fields("types rows-none-1.0 rows-delta rows-split") {
			survivesDamage(t, file(name+".parquet"), 60)
		}
	})
}

// writtenRow is what testdata/parquet.py puts in row n.
func writtenRow(n int) []string {
	text, list := fmt.Sprint("row ", n/3), []string{}
	if n%7 == 0 {
		text = " [NULL]"
	}
	for i := range n % 4 {
		list = append(list, fmt.Sprint(n+i))
	}
	return []string{fmt.Sprint(n * n * (1 - n%2*2)), text, fmt.Sprintf("%.1f", float64(n)/2), "[" + strings.Join(list, ", ") + "]", fmt.Sprint(n%2 == 1)}
}

func parquetOf(footer string) string {
	return "PAR1" + footer + string(binary.LittleEndian.AppendUint32(nil, uint32(len(footer)))) + "PAR1"
}

func TestAParquetFooterCannotAskForMemory(t *testing.T) {
	for footer, why := range map[string]string{
		"\x29\xfc\xff\xff\xff\xff\x07":         "limit of 50,000", // A schema of two billion fields.
		strings.Repeat("\x1c", 4<<20):          "damaged",         // Structs within structs.
		"\x19" + strings.Repeat("\x19", 4<<20): "damaged",         // Lists within lists.
		strings.Repeat("\x00", 9<<20):          "limit of 8.0 MiB",
	} {
		wantText(t, render(t, fileOf("a.parquet", parquetOf(footer)), Options{}).Fallback, why)
	}
}

func TestDatabasesFromSQLite(t *testing.T) {
	t.Parallel()
	file := writtenByPython(t, "databases.py", "sqlite3")

	for _, name := range []string{"512", "4096", "65536"} {
		t.Run("pages of "+name, func(t *testing.T) {
			var want map[string][][]string
			must(0, json.Unmarshal([]byte(file(name+".json").data), &want))
			database := file(name + ".db")
			sheets := bodyOf[*Table](t, render(t, database, Options{})).Sheets
			if len(sheets) != len(want) {
				t.Errorf("the tables are %v", sheets)
			}
			for i, sheet := range sheets {
				columns, rows := allRows(t, database, i+1)
				got := [][]string{columns}
				for _, row := range rows {
					var texts []string
					for _, cell := range row.Cells {
						texts = append(texts, cell.Text)
					}
					got = append(got, texts)
				}
				if !slices.EqualFunc(got, want[sheet.Name], slices.Equal) {
					t.Errorf("%s is\n%.500s, and to SQLite\n%.500s", sheet.Name, fmt.Sprint(got), fmt.Sprint(want[sheet.Name]))
				}
			}
		})
	}
	t.Run("nothing runs", func(t *testing.T) {
		p := render(t, file("traps.sqlite"), Options{})
		page := bodyOf[*Table](t, p)
		wantRows(t, page, []string{" [NULL]", strings.Repeat("x", 4096) + " [… 2.9 MiB in all]", strings.Repeat("00", 16) + " [… binary, 20 B]", " [not computed]", "9"})
		wantText(t, notesOf(p)+Line{Spans: page.Schema}.String(), "traps.sqlite-wal", "CREATE TRIGGER wipe")
		for _, sheet := range []Sheet{{"endless", "view"}, {"search", "virtual table"}} {
			other := bodyOf[*Table](t, render(t, file("traps.sqlite"), Options{Sheet: 1 + slices.Index(page.Sheets, sheet)}))
			wantText(t, other.NoRows+Line{Spans: other.Schema}.String(), "This is a "+sheet.Remark, sheet.Name)
		}
	})
	t.Run("a very wide row says what is cut", func(t *testing.T) {
		cells := cellsOf(bodyOf[*Table](t, render(t, file("wide.sqlite"), Options{})))[0]
		if fits := strings.Repeat("x", 1024); cells[24] != fits || cells[25] != fits+" [… 1.0 KiB in all]" {
			t.Errorf("values of 1,024 and 1,025 bytes are shown as %q", cells[24:26])
		}
	})
	t.Run("the start of a huge file", func(t *testing.T) {
		huge := file("huge.sqlite")
		if page := bodyOf[*Table](t, render(t, huge, Options{})); page.Total != -1 || page.Next != 201 || huge.read > 2<<20 {
			t.Errorf("total %d, next %d, after reading %d bytes", page.Total, page.Next, huge.read)
		}
		wantText(t, bodyOf[*Table](t, render(t, huge, Options{Row: 40000})).Rows[0].Cells[0].Text, "40000")
	})
	t.Run("damage", func(t *testing.T) { survivesDamage(t, fileOf("a.sqlite", sample("exports/shop.sqlite")), 200) })
}

func TestADamagedTableIsNotTakenForAShortOne(t *testing.T) {
	const pageSize = 1024
	whole := sample("exports/shop.sqlite")
	p := render(t, fileOf("a.sqlite", whole[:len(whole)-8*pageSize]), Options{Row: 300})
	if wantText(t, notesOf(p), "are not shown", "half written"); bodyOf[*Table](t, p).Total != -1 {
		t.Error("the rows were counted")
	}

	// The first table's root becomes its own last child.
	looped := []byte(whole)
	binary.BigEndian.PutUint32(looped[pageSize+8:], 2)
	if page := show[*Table](t, "a.sqlite", string(looped), Options{}); page.Total != -1 {
		t.Errorf("%d rows", page.Total)
	}
}
