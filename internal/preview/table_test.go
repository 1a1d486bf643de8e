package preview

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/preview/table"
)

func TestCSVAsPeopleSaveItGivesTheSameTable(t *testing.T) {
	want := [][]string{{"id", "note", "price"}, {"007", "two\nlines", "1,50"}, {"1e3", `a "b"`, "2,00"}, {"", " x ", "3,25"}}
	clean := "id,note,price\n007,\"two\nlines\",\"1,50\"\n1e3,\"a \"\"b\"\"\",\"2,00\"\n, x ,\"3,25\"\n"
	semicolons := "id;note;price\n007;\"two\nlines\";1,50\n1e3;\"a \"\"b\"\"\";2,00\n; x ;3,25\n"
	ends := func(end string) string {
		return strings.NewReplacer("two\n", "two\n", "\n", end).Replace(clean)
	}
	for how, c := range map[string]struct{ data, separator string }{
		"clean":           {clean, "comma"},
		"no last newline": {strings.TrimSpace(clean), "comma"},
		"BOM":             {"\ufeff" + clean, "comma"},
		"CRLF":            {ends("\r\n"), "comma"},
		"CR":              {ends("\r"), "comma"},
		"semicolons":      {semicolons, "semicolon"},
		"sep= line":       {"sep=;\r\n" + semicolons, "semicolon"},
		"tabs":            {strings.ReplaceAll(semicolons, ";", "\t"), "tab"},
		"pipes":           {strings.ReplaceAll(semicolons, ";", "|"), "pipe"},
		"UTF-16 and tabs": {encode("utf-16le", "\ufeff"+strings.ReplaceAll(semicolons, ";", "\t")), "tab"},
	} {
		t.Run(how, func(t *testing.T) {
			table := show[*Table](t, "a.csv", c.data, Options{})
			if wantRows(t, table, want...); table.Separator.Name != c.separator || table.Total != len(want) {
				t.Errorf("%d rows, separated by %s", table.Total, table.Separator.Name)
			}
		})
	}
}

func isHeading(row table.Row) bool { return row.Heading }

func TestCSVDropsNothingFromAnUntidyFile(t *testing.T) {
	p := render(t, fileOf("a.csv", "Sales, Q3\n\na;b;c\n1;5\" nail;\"x\"y\n1;2;3;4\n\"open;\nend"), Options{})
	table := bodyOf[*Table](t, p)
	wantRows(t, table, []string{"Sales, Q3"}, []string{""}, []string{"a", "b", "c"},
		[]string{"1", `5" nail`, `"x"y`}, []string{"1", "2", "3", "4"}, []string{"\"open;\nend [open quote]"})
	if table.Width != 4 || slices.IndexFunc(table.Rows, isHeading) != 2 {
		t.Errorf("got %+v", table)
	}
	wantText(t, notesOf(p), "row 6 is never closed")
}

func TestCSVWarnsOfAQuoteThatSwallowsRows(t *testing.T) {
	between := strings.Repeat("5,plain,6\n", 67)
	for how, c := range map[string]struct{ data, warning string }{
		"ended by a quoted cell":    {"1,\"open,2\n" + between + "3,\"a, b\",4\n", "row 2 seems not to be closed, so 69 lines"},
		"ended by an inch":          {"1,\"open,2\n" + between + "3,nail 5\",4\n", "69 lines"},
		"ended in another column":   {"1,\"open,2\n" + between + "3,nail,5\"\n", "69 lines"},
		"ended on the next line":    {"1,\"open,2\n3,nail 5\",4\n", "2 lines"},
		"on a later page":           {strings.Repeat(between, 4) + "1,\"open,2\n" + between, "row 270 is never closed"},
		"longer than a row may be":  {"1,\"open,2\n" + strings.Repeat(between, 2000), "a quote is not closed"},
		"closed, around an address": {"1,\"Lee\n1 High St, Flat 2\nLeeds\nUK\",2\n", ""},
	} {
		if got := notesOf(render(t, fileOf("a.csv", "a,b,c\n"+c.data), Options{})); !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
			t.Errorf("%s: %q", how, got)
		}
	}
}

func TestCSVSurvivesAStrayNULAndASpaceBeforeAQuote(t *testing.T) {
	wantRows(t, show[*Table](t, "a.csv", "id, name\x00\n1, \"Tent, small\"\n", Options{}), []string{"id", " name␀"}, []string{"1", "Tent, small"})
}

func TestTheReaderOverrulesTheSeparator(t *testing.T) {
	wantRows(t, show[*Table](t, "a.csv", "a;1,5\n", Options{Separator: "comma"}), []string{"a;1", "5"})
}

func TestPagesOfATableHoldEveryRowOnce(t *testing.T) {
	for _, width := range []int{2, 700} {
		var data strings.Builder
		for i := range 450 {
			fmt.Fprintf(&data, "%d%s\n", i+1, strings.Repeat(",x", width-1))
		}
		seen := 0
		for next := 1; next > 0; {
			table := show[*Table](t, "a.csv", data.String(), Options{Row: next})
			for _, row := range table.Rows {
				if seen++; row.Number != seen || row.Cells[0].Text != fmt.Sprint(seen) || len(row.Cells) != width {
					t.Fatalf("row %d is %.100v", seen, row)
				}
			}
			if next > 1 && (table.Header == nil || table.Header.Number != 1) {
				t.Errorf("the page from row %d lacks the header", next)
			}
			next = table.Next
		}
		if seen != 450 {
			t.Errorf("%d columns: saw %d rows", width, seen)
		}
	}
}

func TestTheFirstPageOfAHugeCSVReadsLittle(t *testing.T) {
	file := repeated("a.csv", "a,b,c\n", 6<<30)
	if table := bodyOf[*Table](t, render(t, file, Options{})); table.Total != -1 || table.Next != 201 || file.read > 1<<20 {
		t.Errorf("total %d, next %d, after reading %d bytes", table.Total, table.Next, file.read)
	}
}

func TestListingsShowNamesAndReadNoContents(t *testing.T) {
	listed := show[*Table](t, "a.zip", zipOf(map[string]string{"../up": "12345", "b/": ""}), Options{})
	wantText(t, fmt.Sprint(cellsOf(listed)), "../up 5 B", "b/")

	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(0, w.WriteHeader(&tar.Header{Name: "big", Size: 8 << 20}))
	must(w.Write(make([]byte, 8<<20)))
	must(0, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "big"}))
	must(0, w.Close())
	file := fileOf("a.tar", out.String())
	wantText(t, fmt.Sprint(cellsOf(bodyOf[*Table](t, render(t, file, Options{})))), "big 8.0 MiB", "link → big")
	if file.read > 2<<20 {
		t.Errorf("read %d bytes", file.read)
	}
}

func TestATarThatUnpacksPastTheLimitIsCut(t *testing.T) {
	packed := func(data []byte) string {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		must(w.Write(data))
		must(0, w.Close())
		return out.String()
	}
	var header bytes.Buffer
	must(0, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "zeros", Size: 1 << 30}))
	p := render(t, fileOf("a.tgz", packed(header.Bytes())+strings.Repeat(packed(make([]byte, 1<<20)), 1024)), Options{})
	wantText(t, fmt.Sprint(cellsOf(bodyOf[*Table](t, p)))+notesOf(p), "zeros 1.0 GiB", "after row 1", "limit of 256 MiB")
}

func TestCommasWinATieUnlessTheyAreInNumbersOrProse(t *testing.T) {
	tied := render(t, fileOf("a.csv", "Ana,a;b\nBob,c;d\n"), Options{})
	wantRows(t, bodyOf[*Table](t, tied), []string{"Ana", "a;b"}, []string{"Bob", "c;d"})
	wantText(t, notesOf(tied), "both fit")
	wantRows(t, show[*Table](t, "a.csv", "Ana;1,5\nBob;2,5\n", Options{}), []string{"Ana", "1,5"}, []string{"Bob", "2,5"})
}
