package preview

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/net/html"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// survives fails on a panic too, which Render would turn into a fallback.
func survives(t *testing.T, name, data string, opts Options) *Preview {
	t.Helper()
	// These readers do not crash, so they can run where the fuzzer sees their coverage.
	kind := KindOfName(name)
	opts.inProcess = kind == KindMarkdown || kind == KindNotebook
	p := render(t, fileOf(name, data), opts)
	if strings.Contains(p.Fallback, "parser failed") || (p.Body == nil) != (data == "") {
		t.Fatalf("%s: body %T, fallback %q", name, p.Body, p.Fallback)
	}
	return p
}

func FuzzRender(f *testing.F) {
	files := samples.Files()
	for i, file := range files {
		if kind := KindOfName(file.Path); kind != KindParquet && kind != KindDatabase { // These are nothing without their ends.
			file.Data = file.Data[:min(len(file.Data), 4096)]
		}
		f.Add(uint8(i), string(file.Data), uint16(0), uint8(0))
	}
	f.Fuzz(func(t *testing.T, name uint8, data string, at uint16, encoding uint8) {
		opts := Options{Position: Position{int64(at / 2), at%2 == 1}, Row: int(at % 8), Sheet: int(at / 8 % 4)}
		if i := int(encoding); 0 < i && i < len(Encodings) {
			opts.Encoding = Encodings[i].Name
		}
		survives(t, files[int(name)%len(files)].Path, data, opts)
	})
}

// What encoding/csv reads, ours reads alike, but for empty rows and CRs.
func FuzzCSV(f *testing.F) {
	f.Add("a,\"b\n\"\"c\"\"\",\n\n,\"\"")
	f.Add("\"a\"b,c\"\r\n\"open")
	f.Fuzz(func(t *testing.T, data string) {
		r := csvReader{in: bufio.NewReader(strings.NewReader(data)), separator: ','}
		var got [][]string
		row, err := r.row(true)
		for ; err == nil; row, err = r.row(true) {
			got = append(got, row)
		}
		standard := csv.NewReader(strings.NewReader(data))
		standard.FieldsPerRecord = -1
		want, invalid := standard.ReadAll()
		if invalid != nil || !errors.Is(err, io.EOF) || strings.Contains(data, "\r") {
			return
		}
		empty := func(row []string) bool { return len(row) == 1 && row[0] == "" }
		if got, want = slices.DeleteFunc(got, empty), slices.DeleteFunc(want, empty); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("def f():\n  '''é\n\n'''\n")
	f.Fuzz(func(t *testing.T, data string) {
		if data == "" || !utf8.ValidString(data) || printable(data) != data || strings.ContainsAny(data, "\r\ufeff") {
			return
		}
		if got := readThrough(t, fileOf("a.py", data), len(data)%2 == 0); got != data {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"a\"{": [1, {}, [[]], "\\"], "b": null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		formatted, err := formatJSON(data, maxFormattedBytes)
		if err != nil {
			return
		}
		var before, after bytes.Buffer
		if err := errors.Join(json.Compact(&before, data), json.Compact(&after, formatted)); err != nil || before.String() != after.String() {
			t.Errorf("got %q, %v", formatted, err)
		}
		if foreseen := must(measureJSON(data)).formattedBytes; len(formatted) > foreseen {
			t.Errorf("%d bytes, where at most %d were foreseen", len(formatted), foreseen)
		}
	})
}

func FuzzSheet(f *testing.F) {
	f.Add(`<row r="2"><c r="B2" s="1"><v>1.5</v></c><c t="s"><v>0</v></c><c t="inlineStr"><is><t>a</t></is></c><c><f>A1</f></c></row>`, `<si><r><t>a</t></r></si>`)
	f.Fuzz(func(t *testing.T, rows, shared string) {
		page, _ := survives(t, "a.xlsx", workbookOf(rows, shared), Options{}).Body.(*Table)
		if page != nil && slices.ContainsFunc(page.Rows, func(row table.Row) bool { return len(row.Cells) > page.Width }) {
			t.Errorf("a row is wider than %+v", page)
		}
	})
}

// A change to a zip's bytes only breaks its checksum, so these vary the XML inside.
func FuzzOffice(f *testing.F) {
	f.Add(`<p><pPr><outlineLvl val="1"/><numPr><numId val="1"/></numPr></pPr><hyperlink r:id="a"><r><rPr><b/></rPr><t>a</t><footnoteReference id="1"/></r></hyperlink></p>`)
	f.Add(`<tbl><tr><tc><tcPr><gridSpan val="2"/><vMerge/></tcPr><p><r><drawing><blip r:embed="a"/></drawing></r></p></tc></tr></tbl>`)
	f.Add(`<sp><ph type="title"/><txBody><p><pPr lvl="2"><buAutoNum type="romanLcParenR" startAt="3"/></pPr><r><t>a</t></r></p></txBody></sp><graphicFrame><tbl><tr><tc/></tr></tbl></graphicFrame>`)
	f.Fuzz(func(t *testing.T, content string) {
		survives(t, "a.docx", docxOf(content), Options{Row: len(content) % 3})
		survives(t, "a.pptx", pptxOf(content, 1), Options{})
	})
}

func FuzzDocumentsAreInert(f *testing.F) {
	for _, text := range hostileHTML {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if document, ok := survives(t, "a.md", text, Options{}).Body.(*Document); ok {
			checkInert(t, document.HTML)
		}
		if book, ok := survives(t, "a.ipynb", notebookOf(text), Options{}).Body.(*Notebook); ok {
			checkInert(t, book.Cells[0].Prose+book.Cells[1].Outputs[0].HTML+SpansHTML(book.Cells[1].Code))
			if image := book.Cells[1].Outputs[1].Image; image.Base64 != "" && !inlineImage.MatchString("data:"+image.MediaType+";base64,"+image.Base64) {
				t.Errorf("image %q", image)
			}
		}
	})
}

// A frame's policy stops scripts and fetches. This is about what it cannot stop.
func FuzzFrameLeadsNowhere(f *testing.F) {
	for _, text := range hostileHTML {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		written := frameOf(t, text, nil)
		page, err := html.ParseWithOptions(strings.NewReader(written), html.ParseOptionEnableScripting(false))
		if err != nil {
			return // Nested too deeply for this parser.
		}
		for node := range page.Descendants() {
			if node.Type == html.ElementNode && slices.Contains(dropped, node.DataAtom) {
				t.Errorf("%s in %q", node.Data, written)
			}
			for _, a := range node.Attr {
				if a.Key == "href" && !strings.HasPrefix(a.Val, "#") && !strings.HasPrefix(a.Val, "data:image/") {
					t.Errorf("a link to %q in %q", a.Val, written)
				}
			}
		}
	})
}
