package server_test

import (
	"archive/zip"
	"bytes"
	"database/sql"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/ipynb"
	"github.com/sandboard/sandboard/internal/preview/office"
	"github.com/sandboard/sandboard/internal/preview/parquet"
	"github.com/sandboard/sandboard/internal/preview/table"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// fetch reads a page to its end, and keeps none of it.
func (a filesApp) fetch(address string) {
	response, err := a.Admin.Stream(http.MethodGet, address, nil)
	filesMust(0, err)
	defer response.Body.Close()
	if filesMust(io.Copy(io.Discard, response.Body)); response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s: status %d", address, response.StatusCode)
	}
}

// filesCompare runs the two in turn, and reports their medians and the ratio.
func filesCompare(b *testing.B, ours, baseline func()) {
	var times [2][]time.Duration
	for b.Loop() {
		for range 5 {
			for i, run := range []func(){ours, baseline} {
				start := time.Now()
				run()
				times[i] = append(times[i], time.Since(start))
			}
		}
	}
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "ms")
	b.ReportMetric(median(times[1]), "baseline-ms")
	b.ReportMetric(median(times[0])/median(times[1]), "ratio")
}

// A page of a 2 GiB log may take 1.5 times the same page of a 2 MiB one.
func BenchmarkFilesLogPage(b *testing.B) {
	app := filesStart(b, servertest.Options{})
	var small []byte
	for n := 0; len(small) < 2<<20; n++ {
		small = append(small, samples.LogLine(n, time.Unix(int64(n), 0))...)
	}
	app.put("small.log", string(small))
	big, copies := filesMust(os.Create(filepath.Join(app.dir, "big.log"))), 1024
	defer big.Close()
	if testing.Short() {
		copies = 16
	}
	for range copies {
		filesMust(big.Write(small))
	}
	// Otherwise the audit's own sync would wait behind this file.
	filesMust(0, big.Sync())
	for _, page := range [][2]string{{"first", "0"}, {"last", "end"}} {
		b.Run(page[0], func(b *testing.B) {
			of := func(name string) func() { return func() { app.fetch(filesURL("", name, "at", page[1])) } }
			filesCompare(b, of("big.log"), of("small.log"))
		})
	}
}

// The first page of 100,000 entries may take twice as long as ls -l.
func BenchmarkFilesFolderPage(b *testing.B) {
	app, entries := filesStart(b, servertest.Options{}), 100_000
	if testing.Short() {
		entries = 10_000
	}
	for i := range entries {
		app.put(fmt.Sprintf("many/frame-%d.png", i), "")
	}
	filesCompare(b, func() { app.fetch(filesURL("", "many")) }, func() {
		filesMust(0, exec.CommandContext(b.Context(), "ls", "-l", filepath.Join(app.dir, "many")).Run())
	})
}

func filesZip(parts ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for part := range slices.Chunk(parts, 2) {
		filesMust(io.WriteString(filesMust(w.Create(part[0])), part[1]))
	}
	filesMust(0, w.Close())
	return out.String()
}

// filesParquet has one row in each group. All of its cells are one stored page of this size.
func filesParquet(columns, groups, size int) string {
	encode := func(v any) string { return string(filesMust(thrift.Marshal(&thrift.CompactProtocol{}, v))) }
	page := encode(&format.PageHeader{
		UncompressedPageSize: int32(size), CompressedPageSize: int32(size), DataPageHeader: thrift.New(format.DataPageHeader{NumValues: 1}),
	}) + string(binary.LittleEndian.AppendUint32(nil, uint32(size-4))) + strings.Repeat("'", size-4)
	column := format.SchemaElement{Name: "a", Type: thrift.New(format.ByteArray), LogicalType: format.LogicalType{Value: &format.StringType{}}}
	chunk := format.ColumnChunk{MetaData: format.ColumnMetaData{DataPageOffset: 4, TotalCompressedSize: int64(len(page))}}
	footer := encode(&format.FileMetaData{
		Schema:    append([]format.SchemaElement{{NumChildren: thrift.New(int32(columns))}}, slices.Repeat([]format.SchemaElement{column}, columns)...),
		RowGroups: slices.Repeat([]format.RowGroup{{NumRows: 1, Columns: slices.Repeat([]format.ColumnChunk{chunk}, columns)}}, groups),
	})
	return "PAR1" + page + footer + string(binary.LittleEndian.AppendUint32(nil, uint32(len(footer)))) + "PAR1"
}

func filesDatabase(b *testing.B, columns, rows, size int) string {
	path := filepath.Join(b.TempDir(), "a.sqlite")
	database := filesMust(sql.Open("sqlite", path))
	defer database.Close()
	filesMust(database.Exec("CREATE TABLE t AS SELECT ?1"+strings.Repeat(", ?1", columns-1)+" FROM json_each(?2)",
		strings.Repeat("'", size), "[0"+strings.Repeat(",0", rows-1)+"]"))
	return string(filesMust(os.ReadFile(path)))
}

// filesCostly are the files that cost most: each is at a limit, and made of what
// takes most room to parse or to escape.
func filesCostly(b *testing.B) map[string]func() string {
	r := strings.Repeat
	fill := func(piece string, size int) string { return r(piece, (size-300)/len(piece)) }
	workbook := func(rows, shared string) string {
		return filesZip("xl/workbook.xml", `<workbook><sheets><sheet name="One" r:id="r1"/></sheets></workbook>`,
			"xl/_rels/workbook.xml.rels", `<Relationships><Relationship Id="r1" Target="sheet.xml"/></Relationships>`,
			"xl/sheet.xml", "<worksheet><sheetData>"+rows+"</sheetData></worksheet>", "xl/sharedStrings.xml", "<sst>"+shared+"</sst>")
	}
	document := func(body string) string {
		return filesZip("word/document.xml", "<document><body>"+body+"</body></document>",
			"word/_rels/document.xml.rels", `<Relationships><Relationship Id="a" Target="a.png"/></Relationships>`,
			"word/a.png", string(samples.Data("charts/revenue.png"))+r("\x00", office.MaxPictureBytes-64<<10))
	}
	notebook := func(outputs string) string { return `{"cells": [{"outputs": [` + outputs + `{}]}]}` }
	return map[string]func() string{
		"line.txt":     func() string { return r(`"`, 50e6) },
		"tokens.py":    func() string { return r(r("1+", 60)+"\n", 2000) },
		"values.json":  func() string { return "[" + fill("1,", preview.MaxJSONBytes) + "1]" },
		"values.jsonl": func() string { return r("["+r(`"",`, 50)+"1]\n", 2000) },
		"marks.md":     func() string { return r(r("*a* ", 4000)+"\n\n", 9) },
		"table.md":     func() string { return r("a|", 100) + "\n" + r("-|", 100) + "\n" + r(r("a|", 100)+"\n", 750) },
		"words.md":     func() string { return fill("a ", preview.MaxMarkdownBytes) },
		"quotes.md":    func() string { return r("'", 800<<10) },
		"prose.ipynb": func() string {
			return `{"cells": [{"cell_type": "markdown", "source": "` + fill("a ", ipynb.MaxValueBytes) + `"}]}`
		},
		"plots.ipynb":  func() string { return notebook(r(`{"data": {"image/png": "`+r("A", 80<<10)+`"}},`, 1000)) },
		"photos.ipynb": func() string { return notebook(r(`{"data": {"image/png": "`+fill("A", ipynb.MaxValueBytes)+`"}},`, 5)) },
		"lines.ipynb":  func() string { return notebook(r(`{"text": [`+fill(`"'",`, ipynb.MaxValueBytes)+`""]},`, 3)) },
		"svg.ipynb": func() string {
			return notebook(`{"data": {"image/svg+xml": "` + fill("a", ipynb.MaxValueBytes) + `"}},`)
		},
		"text.ipynb": func() string { return notebook(r(`{"text": "`+r("'", 63<<10)+`"},`, 128)) },
		"html.ipynb": func() string { return notebook(r(`{"data": {"text/html": "`+r("'", 600<<10)+`"}},`, 13)) },
		"many.ipynb": func() string { return notebook(r(`{},`, 49_000)) },
		"cells.csv":  func() string { return r(fill("'", table.MaxRowBytes)+"\n", 12) },
		"wide.csv":   func() string { return r(r("a,", table.MaxColumns-1)+"\n", 2000) },
		"rows.xlsx": func() string {
			return workbook(r("<row>"+r("<c><v>1.5</v></c>", 99)+`<c t="s"><v>499999</v></c></row>`, 20_000), r("<si><t>some text</t></si>", 500_000))
		},
		"strings.xlsx": func() string {
			return workbook(r(`<row><c t="s"><v>0</v></c></row>`, 200), "<si><t>"+r("'", 32_000)+"</t></si>")
		},
		"runs.docx": func() string {
			return document(r("<p>"+r("<r><t>'</t></r><r><rPr><b/></rPr><t>'</t></r>", 13_000)+"</p>", 5))
		},
		"text.docx": func() string { return document(r("<p>"+r("<r><t>"+r("'", 500<<10)+"</t></r>", 31)+"</p>", 2)) },
		"pictures.docx": func() string {
			return document("<p>" + r(`<r><drawing><blip r:embed="a"/></drawing></r>`, 10) + "</p>")
		},
		"cells.pptx": func() string {
			return filesZip("ppt/presentation.xml", `<presentation><sldIdLst>`+r(`<sldId r:id="a"/>`, 50)+`</sldIdLst></presentation>`,
				"ppt/_rels/presentation.xml.rels", `<Relationships><Relationship Id="a" Target="a.xml"/></Relationships>`,
				"ppt/a.xml", "<sld><cSld><spTree><graphicFrame><tbl><tr>"+r("<tc/>", 85_000)+"</tr></tbl></graphicFrame></spTree></cSld></sld>")
		},
		"pages.parquet":  func() string { return filesParquet(4, 1, parquet.MaxPageBytes) },
		"wide.parquet":   func() string { return filesParquet(table.MaxColumns, 1, 5<<10) },
		"footer.parquet": func() string { return filesParquet(100, 900, 8) },
		"wide.sqlite":    func() string { return filesDatabase(b, table.MaxColumns, 3, 5<<10) },
		"entries.zip":    func() string { return filesZip(slices.Repeat([]string{"a/", ""}, 70_000)...) },
		"text.html":      func() string { return fill("&", preview.MaxHTMLBytes) },
		"style.html":     func() string { return "<style>" + fill("<", preview.MaxHTMLBytes) },
		"value.html":     func() string { return `<img src="data:` + fill("&", preview.MaxHTMLBytes) + `">` },
		"attributes.html": func() string {
			tag := []byte("<p")
			for i := 0; len(tag) < preview.MaxHTMLBytes-10; i++ {
				tag = fmt.Appendf(tag, " %x", i)
			}
			return string(tag)
		},
		"images.html": func() string { return `<img src="big.png">` + fill("<p>a", preview.MaxHTMLBytes) },
	}
}

// No preview may add more than 64 MiB to the server, from the request to the page's
// last byte. Nor may one within the limits reach the cap of its child process.
func BenchmarkFilesPreviewMemory(b *testing.B) {
	app := filesStart(b, servertest.Options{})
	app.put("big.png", string(samples.Data("charts/revenue.png"))+strings.Repeat("\x00", preview.MaxEmbeddedBytes-64<<10))
	for name, content := range filesCostly(b) {
		b.Run(name, func(b *testing.B) {
			app.put(name, content())
			route, most := "", 0.0
			if strings.HasSuffix(name, ".html") {
				route = "/frame"
			}
			app.Admin.Get(filesURL(route, name)).Without("more memory than the limit", "ended unexpectedly")
			for b.Loop() {
				most = max(most, testenv.AddedMemory(func() { app.fetch(filesURL(route, name)) }))
			}
			b.ReportMetric(most, "MiB-added")
		})
	}
}

// A preview in a child process is timed beside the same file's hex, which the server
// makes itself. One follows another at once, so each waits for its child to start.
func BenchmarkFilesPreviewInAChild(b *testing.B) {
	app := filesStart(b, servertest.Options{})
	app.putSamples()
	app.put("large.sqlite", filesDatabase(b, 2, 100_000, 120))
	for _, name := range []string{"README.md", "exports/orders.parquet", "exports/shop.sqlite", "large.sqlite"} {
		b.Run(filepath.Base(name), func(b *testing.B) {
			preview := func() { app.fetch(filesURL("", name)) }
			hex := func() { app.fetch(filesURL("", name, "view", "hex")) }
			filesCompare(b, preview, hex)
		})
	}
}
