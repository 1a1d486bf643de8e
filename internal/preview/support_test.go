package preview

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

// memFile counts what is read of it. Past the end of data, data repeats.
type memFile struct {
	path workspace.Path
	data string
	size int64
	read int64
	// broken ends every stream that reaches past the first page.
	broken error
}

func fileOf(name, data string) *memFile { return repeated(name, data, int64(len(data))) }

func repeated(name, data string, size int64) *memFile {
	return &memFile{path: workspace.Root.Child(name), data: data, size: size}
}

func (f *memFile) Entry() workspace.Entry {
	return workspace.Entry{Path: f.path, Type: workspace.TypeFile, Size: f.size}
}

func (f *memFile) Close() error { return nil }

func (f *memFile) Read(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(f, offset, min(length, f.size-offset))), nil
}

func (f *memFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if f.broken != nil && offset+int64(len(p)) > sniffBytes+PageBytes {
		return 0, f.broken
	}
	for n < len(p) {
		n += copy(p[n:], f.data[(offset+int64(n))%int64(len(f.data)):])
	}
	f.read += int64(n)
	return n, nil
}

// memFiles holds contents by relative path. It can only open them.
type memFiles struct {
	workspace.Files
	content map[string]string
}

func (m memFiles) Open(_ context.Context, path workspace.Path) (workspace.File, error) {
	data, ok := m.content[path.Rel()]
	if !ok {
		return nil, workspace.FileNotFound(path)
	}
	return fileOf(path.Rel(), data), nil
}

type testLinks struct{}

func (testLinks) Page(path workspace.Path) string  { return "/page" + string(path) }
func (testLinks) Image(path workspace.Path) string { return "/image" + string(path) }

func render(t testing.TB, file workspace.File, opts Options) *Preview {
	t.Helper()
	opts.Links = testLinks{}
	p, err := Render(t.Context(), file, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func bodyOf[B Body](t testing.TB, p *Preview) B {
	t.Helper()
	body, ok := p.Body.(B)
	if !ok {
		t.Fatalf("%s is shown as %T, want %T (%s)", p.Entry.Path, p.Body, body, p.Fallback)
	}
	return body
}

func show[B Body](t testing.TB, name, data string, opts Options) B {
	t.Helper()
	return bodyOf[B](t, render(t, fileOf(name, data), opts))
}

func textsOf(lines []Line) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.String())
	}
	return texts
}

// cellsOf puts our words about a cell in brackets.
func cellsOf(page *Table) (rows [][]string) {
	for _, row := range page.Rows {
		var texts []string
		for _, cell := range row.Cells {
			if ours := cell.Remark + string(cell.Doubt); ours != "" {
				cell.Text += " [" + ours + "]"
			}
			texts = append(texts, cell.Text)
		}
		rows = append(rows, texts)
	}
	return rows
}

func wantRows(t testing.TB, table *Table, want ...[]string) {
	t.Helper()
	if got := cellsOf(table); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("rows are\n%q, want\n%q", got, want)
	}
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in %.2000q", part, got)
		}
	}
}

func notesOf(p *Preview) string { return strings.Join(slices.Concat(p.Warnings, p.Notes), " ") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func zipOf(parts map[string]string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		must(io.WriteString(must(w.Create(name)), parts[name]))
	}
	must(0, w.Close())
	return out.String()
}

// workbookOf makes a workbook of one sheet from the XML of its rows and strings.
func workbookOf(rows, shared string) string {
	return zipOf(map[string]string{
		"xl/workbook.xml":            `<workbook><sheets><sheet name="One" r:id="r1"/></sheets></workbook>`,
		"xl/_rels/workbook.xml.rels": `<Relationships><Relationship Id="r1" Type="x/worksheet" Target="sheet.xml"/></Relationships>`,
		"xl/sheet.xml":               `<worksheet><sheetData>` + rows + `</sheetData></worksheet>`,
		"xl/sharedStrings.xml":       `<sst>` + shared + `</sst>`,
	})
}

// writtenBy runs a program in an empty folder, with a picture as its last argument,
// and gives a way to open the files that it has written.
func writtenBy(t *testing.T, writer *exec.Cmd) func(name string) *memFile {
	t.Helper()
	writer.Dir = t.TempDir()
	must(0, os.WriteFile(filepath.Join(writer.Dir, "picture.png"), []byte(sample("charts/revenue.png")), 0o644))
	writer.Args = append(writer.Args, "picture.png")
	if output, err := writer.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return func(name string) *memFile {
		return fileOf(name, string(must(os.ReadFile(filepath.Join(writer.Dir, name)))))
	}
}

func writtenByPython(t *testing.T, script string, modules ...string) func(name string) *memFile {
	t.Helper()
	// The script is read here, so that go test runs again when it changes.
	source := must(os.ReadFile(filepath.Join("testdata", script)))
	return writtenBy(t, exec.CommandContext(t.Context(), testenv.Python(t, modules...), "-c", string(source)))
}
