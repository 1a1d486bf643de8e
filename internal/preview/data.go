package preview

import (
	"strings"

	"github.com/alecthomas/chroma/v2/lexers"

	"github.com/sandboard/sandboard/internal/preview/parquet"
	"github.com/sandboard/sandboard/internal/preview/sqlite"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// A database's rows are counted only if the file is no larger than this.
const maxCountedDatabaseBytes = 32 << 20

func (s *renderer) parquet() (Body, error) {
	file, err := parquet.Open(s.ctx, s.randomAccess(), s.size)
	if err != nil {
		return nil, err
	}
	page, problems, err := file.Page(s.opts.Row)
	if err = s.readFailureOr(err); err != nil {
		return nil, err
	}
	const mostNamed = 3
	for _, problem := range problems[:min(len(problems), mostNamed)] {
		s.warn("A column is not read. %s.", problem)
	}
	if more := len(problems) - mostNamed; more > 0 {
		s.warn("Nor are %d more.", more)
	}
	s.notePastTheEnd("row", page.First, page.Total)
	return &Table{Page: page, Schema: []Span{{Text: file.Schema()}}}, nil
}

func (s *renderer) database() (Body, error) {
	file, err := sqlite.Open(s.ctx, s.randomAccess(), s.size)
	if err != nil {
		return nil, err
	}
	if file.WAL {
		s.warn("This database keeps a write-ahead log. If %s-wal is beside it, the newest changes are there, and are not shown.", s.out.Entry.Path.Name())
	}
	if len(file.Tables) == 0 {
		return &Table{NoRows: "This file holds no tables."}, nil
	}
	out := &Table{Sheet: s.chosenSheet("table", len(file.Tables))}
	for _, t := range file.Tables {
		tab := Sheet{Name: t.Name}
		if t.Kind != sqlite.Stored {
			tab.Remark = string(t.Kind)
		}
		out.Sheets = append(out.Sheets, tab)
	}
	chosen := file.Tables[out.Sheet-1]
	out.Schema = newHighlighter().code(table.Visible(strings.Join(chosen.Statements, ";\n")+";"), lexers.Get("sql"))
	if chosen.Kind != sqlite.Stored {
		out.NoRows = "This is a " + string(chosen.Kind) + ". Nothing in a file is ever run."
		return out, nil
	}
	// One damaged table leaves the others within reach.
	if out.Page, err = s.storedRows(file, chosen); err != nil {
		out.NoRows = "This table cannot be read: " + err.Error() + "."
		return out, s.readFailureOr(nil)
	}
	return out, nil
}

func (s *renderer) storedRows(file *sqlite.File, t *sqlite.Table) (table.Page, error) {
	rows, err := file.Rows(t)
	if err != nil {
		return table.Page{}, err
	}
	p := table.NewPager(s.opts.Row, rows.Columns...)
	err = s.fill(p, func() error {
		cells, err := rows.Next(p.Wants())
		if err == nil {
			p.Add(cells)
		}
		return err
	}, func() bool { return s.size <= maxCountedDatabaseBytes })
	return p.Page, err
}
