package preview

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// csvReader differs from encoding/csv in what a viewer needs: it keeps empty
// rows and the line ends inside cells, shows a wrongly quoted cell as written,
// takes a lone CR for a line end, allows a space before a quote, and bounds a row.
type csvReader struct {
	in        *bufio.Reader
	separator byte
	cell      []byte
	// width is that of the widest row so far.
	width int
	// These describe the last row.
	unclosed, strayQuote bool
	runaway              runaway
}

// runaway is a cell whose quote has swallowed the rows after it, if lines is not 0.
type runaway struct {
	column, lines int
	toTheEnd      bool
}

// row gives the next row's cells, if they are to be kept.
func (r *csvReader) row(keep bool) (cells []string, err error) {
	r.strayQuote, r.runaway = false, runaway{}
	if !keep && r.skipPlainRow() {
		return nil, nil
	}
	room := table.MaxRowBytes
	for width := 1; width <= table.MaxColumns; width++ {
		end, err := r.readCell(room)
		if errors.Is(err, io.EOF) && (width > 1 || len(r.cell) > 0) {
			err = nil
		}
		if err != nil {
			return nil, err
		}
		room -= len(r.cell)
		if lines := r.swallowed(); lines > 0 {
			r.runaway = runaway{width - 1, lines, r.unclosed}
		}
		if keep {
			text, byTheRules := unquote(string(r.cell))
			cells, r.strayQuote = append(cells, text), r.strayQuote || !byTheRules
		}
		if end != r.separator {
			r.width = max(r.width, width)
			return cells, nil
		}
	}
	return nil, table.ErrTooWide
}

// skipPlainRow passes over a whole line at once, if it is at hand and has no quote.
func (r *csvReader) skipPlainRow() bool {
	buffered, _ := r.in.Peek(r.in.Buffered()) // That much is there.
	end := bytes.IndexByte(buffered, '\n')
	width := 1
	for i, c := range buffered[:max(end, 0)] {
		if c == '"' || c == '\r' && i < end-1 {
			return false
		}
		if c == r.separator {
			width++
		}
	}
	if end < 0 || width > table.MaxColumns {
		return false
	}
	r.width = max(r.width, width)
	_, _ = r.in.Discard(end + 1)
	return true
}

// readCell reads a cell as written, and returns the byte that ended it.
func (r *csvReader) readCell(room int) (end byte, err error) {
	r.cell = r.cell[:0]
	inQuotes, justClosed := false, false
	for len(r.cell) <= room {
		c, err := r.in.ReadByte()
		if err != nil {
			r.unclosed = inQuotes
			return 0, err
		}
		if !inQuotes && (c == r.separator || c == '\n' || c == '\r') {
			if c == '\r' {
				if next, _ := r.in.Peek(1); string(next) == "\n" {
					_, _ = r.in.Discard(1)
				}
			}
			return c, nil
		}
		closes := c == '"' && inQuotes
		if c == '"' {
			inQuotes = !inQuotes && (len(r.cell) == 0 || string(r.cell) == " " || justClosed)
		}
		justClosed = closes
		r.cell = append(r.cell, c)
	}
	if inQuotes && bytes.ContainsAny(r.cell, "\r\n") {
		return 0, fmt.Errorf("%w, perhaps because a quote is not closed", table.ErrRowTooBig)
	}
	return 0, table.ErrRowTooBig
}

// swallowed counts the lines of the last cell, if they look like rows of their own.
// Either the cell is not quoted by the rules, or each of them has a row's separators.
func (r *csvReader) swallowed() (lines int) {
	if !r.unclosed && (len(r.cell) == 0 || r.cell[0] != '"' && r.cell[0] != ' ') {
		return 0
	}
	breaks := max(bytes.Count(r.cell, []byte("\n")), bytes.Count(r.cell, []byte("\r")))
	if breaks == 0 && !r.unclosed {
		return 0
	}
	_, byTheRules := unquote(string(r.cell))
	likeRows := r.width > 1 && breaks*(r.width-1) > 1 && bytes.Count(r.cell, []byte{r.separator}) == breaks*(r.width-1)
	if r.width > 1 && breaks > 2 { // The quote that ends it may be in another column.
		inner := r.cell[bytes.IndexAny(r.cell, "\r\n"):bytes.LastIndexAny(r.cell, "\r\n")]
		likeRows = likeRows || bytes.Count(inner, []byte{r.separator}) == (breaks-1)*(r.width-1)
	}
	if byTheRules && !likeRows {
		return 0
	}
	return breaks + 1
}

// unquote gives a wrongly quoted cell as written.
func unquote(cell string) (text string, byTheRules bool) {
	inner, quoted := strings.CutPrefix(strings.TrimPrefix(cell, " "), `"`)
	if !quoted {
		return cell, true
	}
	inner, closed := strings.CutSuffix(inner, `"`)
	if !closed || strings.Contains(strings.ReplaceAll(inner, `""`, ""), `"`) {
		return cell, false
	}
	return strings.ReplaceAll(inner, `""`, `"`), true
}
