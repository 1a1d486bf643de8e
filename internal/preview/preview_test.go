package preview

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/ipynb"
	"github.com/sandboard/sandboard/internal/preview/table"
)

func sample(path string) string { return string(samples.Data(path)) }

func TestTheSamplesShowEveryKind(t *testing.T) {
	seen := map[Kind]bool{}
	for _, file := range samples.Files() {
		p := render(t, fileOf(file.Path, string(file.Data)), Options{})
		if seen[p.Kind] = true; p.Fallback != "" || p.Body == nil || p.Kind.Rich() && p.View != ViewBest {
			t.Errorf("%s is shown as %q: %s", file.Path, p.View, p.Fallback)
		}
	}
	for kind := range extensions {
		if !seen[kind] {
			t.Errorf("no sample is of kind %s", kind)
		}
	}
	if !seen[KindBinary] {
		t.Error("no sample is shown as hex")
	}
}

func TestKindGoesByContentForMediaAndByNameForText(t *testing.T) {
	for _, c := range []struct {
		name, data string
		kind       Kind
		mediaType  string
	}{
		{"plot", sample("charts/revenue.png"), KindImage, "image/png"},
		{"plot.jpg", sample("charts/revenue.png"), KindImage, "image/png"},
		{"REPORT.CSV", "a,b\n", KindCSV, ""},
		{"notes.txt", "BM is where we start\n", KindText, ""},
		{"Makefile", "ID3 = 1\n", KindText, ""},
		{"page.png", "<html><script>alert(1)</script>", KindImage, ""},
		{"page.pdf", "<html><script>alert(1)</script>", KindPDF, ""},
		{"export", sample("reports/q3-sales.xlsx"), KindWorkbook, ""},
		{"letter.odt", zipOf(map[string]string{"content.xml": "<x/>"}), KindZip, ""},
		{"app.db", sample("exports/shop.sqlite"), KindDatabase, ""},
		{"part-00000", sample("exports/orders.parquet"), KindParquet, ""},
	} {
		kind, mediaType := render(t, fileOf(c.name, c.data), Options{}).Kind, must(MediaType(t.Context(), fileOf(c.name, c.data)))
		if kind != c.kind || mediaType != c.mediaType {
			t.Errorf("%s is %s of type %q, want %s of type %q", c.name, kind, mediaType, c.kind, c.mediaType)
		}
	}
}

// claimsGigabytes is a small zip whose index says that it unpacks to 3 GiB.
func claimsGigabytes(name string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(must(w.CreateRaw(&zip.FileHeader{Name: name, Method: zip.Deflate, CompressedSize64: 2, UncompressedSize64: 3 << 30})).Write([]byte{3, 0}))
	must(0, w.Close())
	return out.String()
}

func TestAViewThatCannotBeMadeFallsBackAndSaysWhy(t *testing.T) {
	half := func(path string) string { return sample(path)[:len(sample(path))/2] }
	longNames := map[string]string{}
	for i := range 80 {
		longNames[fmt.Sprintf("%060000d", i)] = ""
	}
	for _, c := range []struct {
		name, data string
		view       View
		why        string
	}{
		{"half.ipynb", half("notebooks/explore.ipynb"), ViewText, "half written"},
		{"half.json", half("reports/summary.json"), ViewText, "half written"},
		{"half.xlsx", half("reports/q3-sales.xlsx"), ViewHex, "half written"},
		{"half.zip", half("exports/deliverables.zip"), ViewHex, "half written"},
		{"wrong.json", "{\n\"a\": NaN\n}", ViewText, "line 2 is not valid JSON"},
		{"table.xlsx", "a,b\n1,2\n", ViewText, "not what its name says"},
		{"other.xlsx", zipOf(map[string]string{"a": "b"}), ViewHex, "a part of it is missing"},
		{"old.xlsx", "\xd0\xcf\x11\xe0\x00", ViewHex, "password"},
		{"bomb.xlsx", claimsGigabytes("xl/workbook.xml"), ViewHex, "limit of 8.0 MiB"},
		{"long.xlsx", workbookOf(`<row><c t="str"><v>`+strings.Repeat("a", 1<<20)+`</v></c></row>`, ""), ViewHex, "limit of 512 KiB"},
		{"lost.xlsx", workbookOf(`<row><c t="s"><v>7</v></c></row>`, ""), ViewHex, "string that it does not hold"},
		{"wide.xlsx", workbookOf(`<row><c r="XFD1"><v>7</v></c></row>`, ""), ViewHex, "limit of 2,000 columns"},
		{"error.png", "404 Not Found", ViewText, "not what its name says"},
		{"text.tar", strings.Repeat("text\n", 200), ViewText, "not a tar"},
		{"zeros.csv", "\x00\x00\x00", ViewHex, "NUL bytes"},
		{"list.ipynb", "[1]", ViewText, "does not hold a notebook's cells"},
		{"old.ipynb", `{"nbformat": 3}`, ViewText, "format 3"},
		{"big.ipynb", `{"cells": [{"source": "` + strings.Repeat(" ", ipynb.MaxValueBytes+1<<20), ViewText, "limit of 7.0 MiB"},
		{"half.docx", half("reports/sales-memo.docx"), ViewHex, "half written"},
		{"half.pptx", half("reports/board-review.pptx"), ViewHex, "half written"},
		{"half.parquet", half("exports/orders.parquet"), ViewHex, "half written"},
		{"half.sqlite", sample("exports/shop.sqlite")[:500], ViewHex, "half written"},
		{"text.sqlite", "CREATE TABLE t (a);", ViewText, "not what its name says"},
		{"text.docx", "# Report", ViewText, "not what its name says"},
		{"slides.docx", sample("reports/board-review.pptx"), ViewHex, "not what its name says"},
		{"bomb.docx", claimsGigabytes("word/document.xml"), ViewHex, "limit of 256 MiB"},
		{"bomb.pptx", claimsGigabytes("ppt/presentation.xml"), ViewHex, "limit of 256 MiB"},
		{"many.pptx", pptxOf("", 5001), ViewHex, "limit of 5,000 slides"},
		{"deep.json", strings.Repeat("[", 101) + strings.Repeat("]", 101), ViewText, "limit of 100 levels"},
		{"big.json", strings.Repeat(" ", MaxJSONBytes) + "1", ViewText, "limit of 4.0 MiB"},
		{"big.md", strings.Repeat("a", MaxMarkdownBytes+1), ViewText, "limit of 1.0 MiB"},
		{"deep.md", strings.Repeat("> ", 33) + "a", ViewText, "limit of 32 levels"},
		{"marks.md", strings.Repeat("*a[", 6000), ViewText, "marks in one paragraph"},
		{"tags.md", strings.Repeat("<b>", 101) + strings.Repeat("</b>", 101), ViewText, "limit of 100 levels"},
		{"big.html", strings.Repeat("a", MaxHTMLBytes+1), ViewText, "limit of 8.0 MiB"},
		{"wide.csv", strings.Repeat("a,", table.MaxColumns) + "a", ViewText, "limit of 2,000 columns"},
		{"long.csv", strings.Repeat("a", table.MaxRowBytes+1), ViewText, "limit of 1.0 MiB"},
		{"index.zip", zipOf(longNames), ViewHex, "limit of 4.0 MiB"},
	} {
		if p := render(t, fileOf(c.name, c.data), Options{}); p.View != c.view || p.Body == nil || !strings.Contains(p.Fallback, c.why) {
			t.Errorf("%s is shown as %q because %q, want %s because %q", c.name, p.View, p.Fallback, c.view, c.why)
		}
	}
}

func TestAFailureToReadIsNotBlamedOnTheFile(t *testing.T) {
	broken := errors.New("the connection broke")
	for name, data := range map[string]string{"a.csv": "a,b\n", "a.json": " ", "a.zip": "PK\x03\x04", "a.md": "a\n", "a.ipynb": " ", "a.docx": "PK\x03\x04", "a.parquet": "PAR1"} {
		file := repeated(name, data, 1<<20)
		file.broken = broken
		if p, err := Render(t.Context(), file, Options{}); !errors.Is(err, broken) {
			t.Errorf("%s: got %+v and %v", name, p, err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, opts := range []Options{{View: "raw"}, {Encoding: "ebcdic"}, {Separator: "x"}, {Row: -1}, {Position: Position{Offset: -1}}} {
		if _, err := Render(t.Context(), fileOf("a.csv", "a"), opts); errs.CodeOf(err) != errs.CodeInvalid {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}

func TestJSONKeepsNumbersAndKeysAndSpellsOutLetters(t *testing.T) {
	got := textsOf(show[*Text](t, "a.json", `{"z":12345678901234567890,"a":1.10,"z":"\u62a5\ud83d\ude00 \\u00e9 \u0022\u202e"}`+"\n\n", Options{}).Lines)
	want := []string{`{`, `  "z": 12345678901234567890,`, `  "a": 1.10,`, `  "z": "报😀 \\u00e9 \u0022\u202e"`, `}`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestJSONLinesKeepsAndMarksABadLine(t *testing.T) {
	p := render(t, fileOf("a.jsonl", "{\"a\":1}\n\n{\"a\":"), Options{})
	lines := bodyOf[*Text](t, p).Lines
	if !slices.Equal(textsOf(lines), []string{`{"a":1}`, "", `{"a":`}) || lines[0].Level != "" || lines[2].Level != "warning" {
		t.Errorf("got %+v", lines)
	}
	wantText(t, notesOf(p), "1 on this page")
}

func TestHexPages(t *testing.T) {
	data := "\x00AB" + strings.Repeat("\xff", 2*HexPageBytes)
	first := show[*Hex](t, "a.bin", data, Options{})
	if row := first.Rows[0]; !strings.HasPrefix(row.Digits, "00 41 42 ff") || !strings.HasPrefix(row.Text, ".AB.") || first.End != HexPageBytes {
		t.Errorf("the first page is %+v, and starts with %+v", first.Window, row)
	}
	last := show[*Hex](t, "a.bin", data, Options{Position: theEnd})
	if last.End != last.Size || last.Rows[len(last.Rows)-1].Digits != "ff ff ff" {
		t.Errorf("the last page is %+v", last.Window)
	}
}

// slowFile takes a second over each read.
type slowFile struct{ *memFile }

func (f slowFile) Read(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(f, offset, length)), nil
}

func (f slowFile) ReadAt(p []byte, offset int64) (int, error) {
	time.Sleep(time.Second)
	return f.memFile.ReadAt(p, offset)
}

func TestAViewThatTakesTooLongGivesWayToText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := render(t, slowFile{repeated("a.csv", "a,b\n", 1<<30)}, Options{Row: 1e6})
		wantText(t, p.Fallback+bodyOf[*Text](t, p).Lines[0].String(), "limit of 10s", "a,b")
	})
}
