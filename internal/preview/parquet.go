package preview

import "github.com/sandboard/sandboard/internal/preview/parquet"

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
