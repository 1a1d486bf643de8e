package preview

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// Limits on CSV. A row can only be found by reading all that come before it.
const (
	MaxCSVBytes        = 256 << 20
	maxCountedCSVBytes = 8 << 20
)

// Separator parts the cells of a row.
type Separator struct {
	Name string
	char byte
}

// Separators are those that a reader may choose. Of two that fit a file equally
// well the earlier wins, since commas also turn up in numbers and prose.
var Separators = []Separator{{"tab", '\t'}, {"semicolon", ';'}, {"comma", ','}, {"pipe", '|'}}

func separatorNamed(name string) (Separator, bool) {
	i := slices.IndexFunc(Separators, func(s Separator) bool { return s.Name == name })
	return Separators[max(0, i)], i >= 0
}

func (s *renderer) csv() (Body, error) {
	raw, err := s.stream(s.start, s.size)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	var text io.Reader = &limit.Reader{From: raw, Left: MaxCSVBytes, Err: limit.TooBig("the part before them is", MaxCSVBytes)}
	if s.encoding.Name != utf8Encoding.Name {
		text = transform.NewReader(text, s.encoding.codec.NewDecoder())
	}
	r := csvReader{in: bufio.NewReaderSize(text, 64<<10)}
	p, separator := table.NewPager(s.opts.Row), s.separator(r.in)
	r.separator, s.out.Encoding = separator.char, s.encoding
	err = s.fill(p, func() error {
		texts, err := r.row(p.Wants())
		if err == nil {
			p.Add(s.csvCells(texts, r.runaway))
			s.warnOfQuote(p.Seen, r.runaway)
		}
		return err
	}, func() bool { return s.size <= maxCountedCSVBytes })
	p.MarkHeading()
	return &Table{Page: p.Page, Separator: separator}, err
}

func (s *renderer) csvCells(texts []string, open runaway) []table.Cell {
	cells := table.Texts(texts...)
	for i, text := range texts {
		if !utf8.ValidString(text) || s.encoding.Name != utf8Encoding.Name && strings.ContainsRune(text, utf8.RuneError) {
			s.out.Misread = true
		}
		if cells[i].Text = table.Visible(text); open.lines > 0 && i == open.column {
			cells[i].Doubt = table.OpenQuote
		}
	}
	return cells
}

// warnOfQuote speaks of rows on other pages too, since they change the count of rows.
func (s *renderer) warnOfQuote(row int, open runaway) {
	const most = 3
	switch {
	case open.lines == 0 || len(s.out.Warnings) == most:
	case open.toTheEnd:
		s.warn("A quote in row %d is never closed, so the rest of the file is in that cell.", row)
	default:
		s.warn("A quote in row %d seems not to be closed, so %d lines of the file are in that one row. The Text view shows them apart.", row, open.lines)
	}
}

// separator is the reader's choice, or what Excel's "sep=" line says, which it
// consumes, or the one that gives the most rows of one width.
func (s *renderer) separator(in *bufio.Reader) Separator {
	// A failure to read comes back with the first row.
	sample, _ := in.Peek(in.Size())
	best, _ := separatorNamed("comma")
	if path.Ext(strings.ToLower(s.out.Entry.Path.Name())) == ".tsv" {
		best, _ = separatorNamed("tab")
	}
	most, tied := 0, false
	for _, candidate := range Separators {
		line, _, _ := bytes.Cut(sample, []byte("\n"))
		if strings.EqualFold(strings.TrimSpace(string(line)), "sep="+string(candidate.char)) {
			_, _ = in.Discard(len(line) + 1)
			best, tied = candidate, false
			break
		}
		if rows := evenRows(sample, candidate.char); rows > most {
			best, most, tied = candidate, rows, false
		} else if rows == most && best.char == ';' && candidate.char == ',' && !commaInText.Match(sample) {
			best, tied = candidate, rows > 0
		}
	}
	if chosen, ok := separatorNamed(s.opts.Separator); ok {
		return chosen
	}
	if tied {
		s.note("Commas and semicolons both fit this file, and it is split at commas. The separator can be changed below.")
	}
	return best
}

// commaInText is one in a number, or in prose.
var commaInText = regexp.MustCompile(`\d,\d|, `)

// evenRows counts the rows of the commonest width above one. A separator that
// leaves quotes in the middle of cells is the wrong one for that row.
func evenRows(sample []byte, separator byte) int {
	r := csvReader{in: bufio.NewReader(bytes.NewReader(sample)), separator: separator}
	widths, most := map[int]int{}, 0
	for range 100 {
		cells, err := r.row(true)
		if errors.Is(err, table.ErrTooWide) {
			return max(most, 1)
		} else if err != nil {
			break
		}
		if len(cells) > 1 && !r.strayQuote {
			widths[len(cells)]++
			most = max(most, widths[len(cells)])
		}
	}
	return most
}
