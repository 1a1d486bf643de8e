package preview

import (
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// Table is a page of CSV, of a sheet, of a table of data, or of the listing of a zip or a tar.
type Table struct {
	table.Page
	// Separator is set for CSV.
	Separator Separator
	// Sheets are a workbook's sheets or a database's tables, of which this is number Sheet, from 1.
	Sheets []Sheet
	Sheet  int
	// Schema is how the file defines the table, if it does.
	Schema []Span
	// NoRows says why a sheet is of a kind that has none to show.
	NoRows string
}

// Sheet is a tab. Remark is such as "hidden".
type Sheet struct{ Name, Remark string }

// chosenSheet gives the number of the sheet to show, from 1.
func (s *renderer) chosenSheet(noun string, count int) int {
	if s.opts.Sheet > count {
		s.note("There is no %s %d. This is the first.", noun, s.opts.Sheet)
		return 1
	}
	return max(1, s.opts.Sheet)
}

// fill pages the rows that next adds. Once the page is full it goes on, to count
// them, only while that is cheap. Rows read before a fault are still shown.
func (s *renderer) fill(p *table.Pager, next func() error, cheap func() bool) error {
	for p.Next == 0 || cheap() {
		err := s.ctx.Err()
		if err == nil {
			err = next()
		}
		switch {
		case err == nil:
			continue
		case errors.Is(err, io.EOF):
			p.Total = p.Seen
		case s.ctx.Err() != nil && len(p.Rows) > 0:
			s.warn("Rows after row %d are not shown: %s.", p.Seen, errTooSlow)
		case s.err != nil || len(p.Rows) == 0:
			return err
		case p.Next == 0:
			s.warn("Rows after row %d are not shown: %s.", p.Seen, err)
		}
		break
	}
	s.notePastTheEnd("row", p.First, p.Total)
	return nil
}

func (s *renderer) notePastTheEnd(noun string, first, total int) {
	if 0 < total && total < first {
		s.note("There is no %s %d: the last is %[1]s %[3]d.", noun, first, total)
	}
}
