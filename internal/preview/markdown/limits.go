package markdown

import (
	"bytes"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// The parser keeps a node for each mark, takes quadratic time over the marks of
// one paragraph, and pads every row of a table.
const (
	maxNesting        = 32
	maxMarks          = 80_000
	maxParagraphMarks = 10_000
)

// Crowded reports whether half of the marks that a page may have are used.
func (r *Renderer) Crowded() bool { return r.marks > maxMarks/2 }

// checkLimits refuses, in one pass, what would cost the parser too much.
func (r *Renderer) checkLimits(text []byte) error {
	var inParagraph, rows, columns int
	for line := range bytes.Lines(text) {
		r.marks++
		if len(bytes.TrimSpace(line)) == 0 {
			r.marks += rows * columns
			inParagraph, rows, columns = 0, 0, 0
			continue
		}
		if nesting(line) > maxNesting {
			return limit.TooMany("levels of nesting", maxNesting)
		}
		for _, c := range line {
			switch c {
			case '*', '_', '[', ']', '<', '`', '~', '@', ':', '$':
				inParagraph++
				r.marks++
			}
		}
		r.marks += nesting(line)
		rows, columns = rows+1, max(columns, bytes.Count(line, []byte("|")))
		switch {
		case inParagraph > maxParagraphMarks:
			return limit.TooMany("marks in one paragraph", maxParagraphMarks)
		case r.marks+rows*columns > maxMarks:
			return limit.TooMany("lines, marks and table cells", maxMarks)
		}
	}
	r.marks += rows * columns
	return nil
}

// nesting counts the quote and list markers that open a line.
func nesting(line []byte) (depth int) {
	if len(bytes.Trim(line, "-* \t\r\n")) == 0 && bytes.Count(line, []byte(" ")) < 4*maxNesting {
		return 0 // A rule.
	}
	for i, c := range line {
		switch {
		case c == '>':
			depth++
		case bytes.IndexByte([]byte("-+*.)"), c) >= 0 && i+1 < len(line) && (line[i+1] == ' ' || line[i+1] == '\t'):
			depth++
		case c != ' ' && c != '\t' && (c < '0' || c > '9'):
			return depth
		}
	}
	return depth
}
