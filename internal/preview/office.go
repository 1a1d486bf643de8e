package preview

import (
	"bytes"
	"errors"
	"slices"

	"github.com/sandboard/sandboard/internal/preview/office"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
	"github.com/sandboard/sandboard/internal/preview/table"
	"github.com/sandboard/sandboard/internal/preview/xlsx"
)

// A sheet is counted to its end only if it unpacks to no more than this.
const maxCountedSheetBytes = 4 << 20

// Word is a page of a docx file.
type Word struct{ office.Document }

// Slides is a page of a pptx file.
type Slides struct{ office.Presentation }

func (s *renderer) openPackage() (*ooxml.Package, error) {
	if bytes.HasPrefix(s.head, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("it has a password, or is in the format of Office 97 to 2003")
	}
	r, err := s.openZip()
	if err != nil {
		return nil, err
	}
	return ooxml.Open(s.ctx, r), nil
}

func (s *renderer) workbook() (Body, error) {
	pkg, err := s.openPackage()
	if err != nil {
		return nil, err
	}
	book, err := xlsx.Open(pkg)
	if err != nil {
		return nil, err
	}
	out := &Table{Sheet: s.chosenSheet("sheet", len(book.Sheets))}
	for _, sheet := range book.Sheets {
		tab := Sheet{Name: sheet.Name}
		if sheet.Hidden {
			tab.Remark = "hidden"
		}
		out.Sheets = append(out.Sheets, tab)
	}
	sheet, p := book.Sheets[out.Sheet-1], table.NewPager(s.opts.Row)
	if sheet.Chart {
		out.NoRows = "This sheet is a chart, and charts are not shown."
		return out, nil
	}
	err = book.Read(sheet, p, func(next func() error) error {
		return s.fill(p, next, func() bool { return book.Size(sheet) <= maxCountedSheetBytes })
	})
	if err != nil {
		return nil, err
	}
	p.MarkHeading()
	out.Page = p.Page
	if book.HasDrawings(sheet) {
		const unshown = "This sheet has charts or pictures, which are not shown."
		if out.Width == 0 && out.Total == 0 {
			out.NoRows = unshown
		} else {
			s.note(unshown)
		}
	}
	s.explainCells(out.Rows, book.Recalculates)
	return out, nil
}

func (s *renderer) explainCells(rows []table.Row, recalculates bool) {
	some := func(such func(table.Cell) bool) bool {
		return slices.ContainsFunc(rows, func(row table.Row) bool { return slices.ContainsFunc(row.Cells, such) })
	}
	if some(func(c table.Cell) bool { return c.Doubt == table.Uncalculated }) {
		s.warn("Some formulas were saved without their results, and are shown as written. A spreadsheet works them out when it opens the file.")
	}
	if recalculates && some(func(c table.Cell) bool {
		return c.Origin != nil && c.Origin.Formula != "" && c.Doubt != table.Uncalculated
	}) {
		s.note("Results of formulas are shown as they were saved. The file does not vouch for them, so a spreadsheet may work out others.")
	}
	if some(func(c table.Cell) bool { return c.Doubt == table.Unformatted }) {
		s.warn("Some cells have a format that cannot be applied exactly here, and show their stored value. A date is stored as a count of days.")
	}
}

func (s *renderer) word() (Body, error) {
	pkg, err := s.openPackage()
	if err != nil {
		return nil, err
	}
	document, err := office.ReadDocument(pkg, s.opts.Row)
	if err = s.readFailureOr(err); err != nil {
		return nil, err
	}
	if document.Cut != nil {
		s.warn("The rest is not shown: %s.", document.Cut)
	}
	if document.Tracked {
		s.warn("This document has tracked changes. Insertions are underlined, and deletions struck through.")
	}
	s.notePastTheEnd("paragraph", document.First, document.Total)
	return &Word{*document}, nil
}

func (s *renderer) slides() (Body, error) {
	pkg, err := s.openPackage()
	if err != nil {
		return nil, err
	}
	show, err := office.ReadPresentation(pkg, s.opts.Row)
	if err = s.readFailureOr(err); err != nil {
		return nil, err
	}
	s.notePastTheEnd("slide", show.First, show.Total)
	return &Slides{*show}, nil
}
