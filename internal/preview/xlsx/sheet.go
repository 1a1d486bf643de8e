package xlsx

import (
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// maxRows is Excel's own limit.
const maxRows = 1 << 20

// Read adds a sheet's rows to a page. It gives fill a function that adds the
// next row, or returns [io.EOF], and formats the cells once fill is done.
func (b *Workbook) Read(sheet Sheet, pager *table.Pager, fill func(next func() error) error) error {
	r := sheetReader{book: b, pager: pager, formulas: formulas{shared: map[string]sharedFormula{}}}
	err := b.pkg.Read(sheet.part, func(in *ooxml.Part, _ ooxml.Element) error {
		r.in = in
		return fill(r.row)
	})
	if err == nil {
		err = b.fillShared(r.pending)
	}
	if err == nil {
		err = b.format(r.pending)
	}
	return err
}

type sheetReader struct {
	book     *Workbook
	in       *ooxml.Part
	pager    *table.Pager
	formulas formulas
	pending  []pendingCell
}

// pendingCell waits for what is in other parts: its string, and its format.
type pendingCell struct {
	*table.Cell
	storedCell
}

// storedCell is a cell as the sheet has it.
type storedCell struct {
	at             place
	kind           string
	style          int
	value, formula string
}

func (r *sheetReader) row() error {
	e, err := r.in.Seek("row")
	if err != nil {
		return err
	}
	number := e.Number("r")
	if number > maxRows {
		return limit.TooMany("rows", maxRows)
	}
	for r.pager.Seen+1 < number {
		r.pager.Add(nil)
	}
	stored, err := r.cells(r.pager.Wants())
	if err != nil {
		return err
	}
	var cells []table.Cell
	if len(stored) > 0 {
		cells = make([]table.Cell, stored[len(stored)-1].at.column+1)
	}
	for _, c := range stored {
		cell := &cells[c.at.column]
		cell.Text, cell.Origin = c.value, &table.Origin{Stored: c.value, Formula: c.formula}
		if r.lacksResult(c) {
			cell.Text, cell.Doubt = c.formula, table.Uncalculated
		} else {
			r.pending = append(r.pending, pendingCell{cell, c})
		}
	}
	r.pager.Add(cells)
	return nil
}

// lacksResult knows two ways to save a formula without working it out: with no
// value, as openpyxl does, and with 0 and a request to recalculate, as XlsxWriter does.
func (r *sheetReader) lacksResult(c storedCell) bool {
	return c.formula != "" && (c.value == "" && c.kind != "str" || c.value == "0" && c.isNumber() && r.book.Recalculates)
}

func (c storedCell) isNumber() bool { return c.kind == "" || c.kind == "n" }

// cells reads a row. Even one that is not kept may hold a formula that later rows share.
func (r *sheetReader) cells(keep bool) (cells []storedCell, err error) {
	at, size := place{column: -1, row: r.pager.Seen}, 0
	err = r.in.Children(func(e ooxml.Element) error {
		if e.Name != "c" {
			return nil
		}
		named, _ := placeOf(e.Attr("r"))
		at.column = max(at.column+1, named.column)
		c := storedCell{at: at, kind: e.Attr("t"), style: e.Number("s")}
		if err := r.content(&c, keep); err != nil || !keep || c.value == "" && c.formula == "" {
			return err
		}
		if at.column >= table.MaxColumns {
			return table.ErrTooWide
		}
		if size += len(c.value) + len(c.formula); size > table.MaxRowBytes {
			return table.ErrRowTooBig
		}
		cells = append(cells, c)
		return nil
	})
	return cells, err
}

func (r *sheetReader) content(c *storedCell, keep bool) error {
	sharedAs := ""
	err := r.in.Children(func(e ooxml.Element) (err error) {
		switch {
		case e.Name == "f":
			var text string
			if text, err = r.in.Text(); err == nil {
				c.formula, err = r.formulas.define(e, unescape(text), c.at)
			}
			if e.Attr("t") == "shared" && text == "" {
				sharedAs = e.Attr("si")
			}
		case e.Name == "v" && keep:
			c.value, err = r.in.Text()
			if c.kind == "str" {
				c.value = unescape(c.value)
			} else {
				c.value = strings.TrimSpace(c.value)
			}
		case e.Name == "is" && keep:
			c.value, err = richText(r.in)
		}
		return err
	})
	if keep && c.formula == "" {
		c.formula = r.formulas.inherited(sharedAs, c.at)
	}
	return err
}
