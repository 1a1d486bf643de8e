package preview

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var theEnd = Position{Offset: math.MaxInt64, Before: true}

func encode(name, text string) string {
	return must(must(encodingNamed(name)).codec.NewEncoder().String(text))
}

// readThrough joins all the pages of a file, from its start or from its end.
func readThrough(t *testing.T, file *memFile, backwards bool) string {
	t.Helper()
	var pages []string
	at := Position{}
	if backwards {
		at = theEnd
	}
	for more := true; more; {
		text := bodyOf[*Text](t, render(t, file, Options{View: ViewText, Position: at}))
		var page strings.Builder
		for _, line := range text.Lines {
			if page.WriteString(line.String()); !line.Unfinished {
				page.WriteString("\n")
			}
		}
		pages = append(pages, page.String())
		if at, more = (Position{Offset: text.End}), text.End < text.Size; backwards {
			at, more = Position{Offset: text.Start, Before: true}, text.Start > 0
		}
		if len(pages) > int(file.size)+1 {
			t.Fatalf("paging is stuck at %+v", at)
		}
	}
	if backwards {
		slices.Reverse(pages)
	}
	return strings.Join(pages, "")
}

func TestPagesAddUpToTheFileInEitherDirection(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		var text strings.Builder
		for range 6 {
			// U+0A0A and U+010A hold a newline's byte in UTF-16.
			piece := []string{"\n", "short line\n", "é报😀", "\u0a0a\u010a\n", "x"}[random.IntN(5)]
			text.WriteString(strings.Repeat(piece, random.IntN([]int{3, 3000, 40000}[random.IntN(3)])))
		}
		encoding := []string{"utf-8", "utf-16le", "utf-16be", "utf-32le"}[round%4]
		file := fileOf("a.txt", encode(encoding, "\ufeff"+text.String()))
		for _, backwards := range []bool{false, true} {
			if got := readThrough(t, file, backwards); got != text.String() {
				t.Errorf("round %d, %s, backwards %t: %d bytes differ from the %d written", round, encoding, backwards, len(got), text.Len())
			}
		}
	}
}

func TestLinesKeepTheirNumbersOnEveryPage(t *testing.T) {
	var log strings.Builder
	for i := range 2500 {
		fmt.Fprintf(&log, "%d\r\n", i+1)
	}
	first := show[*Text](t, "a.log", log.String(), Options{})
	for _, at := range []Position{{}, {Offset: first.End}, theEnd} {
		lines := show[*Text](t, "a.log", log.String(), Options{Position: at}).Lines
		if len(lines) != PageLines || slices.ContainsFunc(lines, func(l Line) bool { return fmt.Sprint(l.Number) != l.String() }) {
			t.Errorf("at %+v: %d lines from %+v", at, len(lines), lines[0])
		}
	}
}

func TestAPageOfAHugeFileReadsLittle(t *testing.T) {
	for _, c := range []struct {
		name, data string
		size       int64
		says       string
	}{
		{"job.log", "a line of a log\n", 2 << 30, ""},
		{"one-line.txt", "abcdefgh", 50e6, "line"},
		{"one-line.json", "[1,2,3] ", 50e6, "limit of 4.0 MiB"},
		{"zeros.txt", "\x00\x00\x00\x00", 50e6, "NUL bytes"},
	} {
		for _, at := range []Position{{}, {Offset: c.size / 2}, theEnd} {
			file := repeated(c.name, c.data, c.size)
			p := render(t, file, Options{Position: at})
			if wantText(t, p.Fallback+notesOf(p), c.says); file.read > PageBytes+2*sniffBytes {
				t.Errorf("%s at %d: read %d bytes", c.name, at.Offset, file.read)
			}
		}
	}
}

func TestEncodingsAreNamedByTheFileOrTheReader(t *testing.T) {
	for _, c := range []struct {
		encoding, text string
		bom            bool
	}{
		{"utf-8", "Größe 报告", true}, {"utf-16le", "Größe 报告", true}, {"utf-16be", "Größe 报告", true},
		{"gbk", "季度报告", false}, {"iso-8859-7", "Άρτα", false}, {"koi8-r", "Отчёт", false}, {"windows-1252", "Größe 5 €", false}, {"utf-16le", "Größe", false},
	} {
		for _, name := range []string{"a.txt", "a.csv", "a.md"} {
			data, opts := encode(c.encoding, "\ufeff"[:map[bool]int{true: 3}[c.bom]]+c.text+"\n"), Options{}
			if p := render(t, fileOf(name, data), opts); p.Misread == c.bom {
				t.Errorf("%s in %s: misread is %t", name, c.encoding, p.Misread)
			}
			if !c.bom {
				opts.Encoding = c.encoding
			}
			p := render(t, fileOf(name, data), opts)
			if wantText(t, fmt.Sprint(p.Body), c.text); p.Misread || p.Encoding.Name != c.encoding {
				t.Errorf("%s in %s: read as %s, misread %t", name, c.encoding, p.Encoding.Name, p.Misread)
			}
		}
	}
}

func TestCodeIsHighlightedAndLogsAreMarked(t *testing.T) {
	code := show[*Text](t, "a.py", "def f():\n    return \"<b>\"\n", Options{}).Lines
	wantText(t, string(SpansHTML(code[1].Spans)), `<span class="hl-keyword">return</span>`, `<span class="hl-string">&#34;&lt;b&gt;&#34;</span>`)

	log := show[*Text](t, "a.log", "fine\a\n\x1b[31mERROR\x1b[0m no disk\n", Options{}).Lines
	if !slices.Equal(textsOf(log), []string{"fine␇", "ERROR no disk"}) || log[0].Level != "" || log[1].Level != "error" {
		t.Errorf("got %+v", log)
	}
}

func TestAProgressBarShowsItsLastState(t *testing.T) {
	for _, c := range []struct {
		name, data, want string
		opts             Options
	}{
		{"a.log", "start\r\n\r 10%|#  |\r\x1b[K100%|###|\r\nend", "start 100%|###| end", Options{}},
		{"out.txt", "step one\rstep two\r        \r\n", "step two", Options{}},
		{"still-running.txt", "1/9 files\r2/9 files\r", "2/9 files", Options{}},
		{"a.log", "10%\r20%\n", "10%\n20%", Options{Redraws: true}},
		{"old-mac.txt", "one\rtwo\r", "one\ntwo", Options{}},
		{"a.csv", "a,5%\rb,6%\r", "a,5%\nb,6%", Options{View: ViewText}},
	} {
		text := show[*Text](t, c.name, c.data, c.opts)
		got := SpansHTML([]Span{{Text: strings.Join(textsOf(text.Lines), " ")}})
		if string(got) != c.want || text.Redrawn == strings.Contains(c.want, "\n") {
			t.Errorf("%q is %q, and redrawn is %t", c.data, got, text.Redrawn)
		}
	}
}
