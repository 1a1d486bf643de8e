// Package table keeps one bounded page of a stream of rows.
package table

import "github.com/sandboard/sandboard/internal/preview/limit"

// Limits on every table.
const (
	PageRows   = 200
	PageCells  = 20_000
	MaxColumns = 2000
	// MaxRowBytes also bounds the text of a page, give or take a row.
	MaxRowBytes = 1 << 20
)

// The errors for a row that is past a limit.
var (
	ErrTooWide   = limit.TooMany("columns", MaxColumns)
	ErrRowTooBig = limit.TooBig("a row is", MaxRowBytes)
)

// Page is a page of rows. No row or column within it is left out.
type Page struct {
	// Columns names the columns, if the format does.
	Columns []Column
	// Header is a row of an earlier page that looks like the columns' names.
	Header *Row
	Rows   []Row
	Width  int
	// Total is the number of rows, or -1 if they were not all counted.
	Total int
	// First is the first row of this page, and Next that of the next page, or 0.
	First, Next int
}

// Step is how many rows like these fit a page.
func (p *Page) Step() int {
	if p.Next > 0 {
		return p.Next - p.First
	}
	return min(PageRows, PageCells/max(1, p.Width))
}

// Row is a row of cells. It may be shorter than its table is wide.
type Row struct {
	Number int
	Cells  []Cell
	// Heading only changes how the row looks.
	Heading bool
}

// headingRows is how far down a row may look like the columns' names.
const headingRows = 10

// Pager fills a [Page].
type Pager struct {
	Page
	// Seen counts the rows so far.
	Seen  int
	bytes int
	top   []Row
}

// NewPager starts at a row, from 1. Without columns, it looks for a row of names.
func NewPager(first int, columns ...Column) *Pager {
	return &Pager{Page: Page{Columns: columns, Width: len(columns), Total: -1, First: max(1, first)}}
}

// Wants reports whether the next row's cells will be looked at.
func (p *Pager) Wants() bool { return p.inTop() || p.Seen+1 >= p.First && p.Next == 0 }

func (p *Pager) inTop() bool { return p.Columns == nil && p.Seen < headingRows }

// Add takes the next row.
func (p *Pager) Add(cells []Cell) {
	row := Row{Number: p.Seen + 1, Cells: cells}
	if p.inTop() {
		p.top = append(p.top, row)
	}
	if p.Seen++; p.Seen < p.First || p.Next != 0 {
		return
	}
	width := max(p.Width, len(cells))
	if len(p.Rows) == PageRows || p.bytes > MaxRowBytes || (len(p.Rows)+1)*width > PageCells {
		p.Next = p.Seen
		return
	}
	p.Rows, p.Width = append(p.Rows, row), width
	for _, cell := range cells {
		if p.bytes += len(cell.Text); cell.Origin != nil {
			p.bytes += len(cell.Origin.Formula)
		}
	}
}

// MarkHeading picks the first row that fills most of the columns, so passing
// over a title and empty rows.
func (p *Pager) MarkHeading() {
	filled, most := make([]int, len(p.top)), 0
	for i, row := range p.top {
		for _, cell := range row.Cells {
			if cell.Text != "" {
				filled[i]++
			}
		}
		most = max(most, filled[i])
	}
	for i, row := range p.top {
		switch {
		case 2*filled[i] <= most:
			continue
		case row.Number < p.First && len(p.Rows) > 0:
			row.Heading = true
			p.Header, p.Width = &row, max(p.Width, len(row.Cells))
		case row.Number >= p.First && row.Number-p.First < len(p.Rows):
			p.Rows[row.Number-p.First].Heading = true
		}
		return
	}
}

// ColumnName is a spreadsheet's name for a column, from 0.
func ColumnName(i int) string {
	if i < 26 {
		return string(rune('A' + i))
	}
	return ColumnName(i/26-1) + ColumnName(i%26)
}
