package parquet

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// stored is what one row has in one stored column.
type stored struct {
	entries []entry
	bytes   int
	// cut is set if a long list had more.
	cut bool
}

// entryBytes is charged for an entry beside its text, so that a list of nulls has a size.
const entryBytes = 8

type entry struct {
	repetition, defined int
	text, remark        string
}

// pageReader reads a page a column at a time. The page gets shorter as it turns
// out that its rows are long.
type pageReader struct {
	*File
	first int
	// rowBytes has an element for each row of the page.
	rowBytes []int
}

// Page reads the rows from first, which counts from 1. A column that cannot be
// read is left out of it, and has an error among the problems.
func (f *File) Page(first int) (page table.Page, problems []error, err error) {
	page = table.Page{Width: len(f.fields), Total: f.rows, First: max(1, first)}
	count := max(0, min(table.PageRows, table.PageCells/len(f.leaves), f.rows-page.First+1))
	r := pageReader{File: f, first: page.First - 1, rowBytes: make([]int, count)}
	for i := range count {
		page.Rows = append(page.Rows, table.Row{Number: page.First + i, Cells: make([]table.Cell, len(f.fields))})
	}
	for i, field := range f.fields {
		typeName := fmt.Sprintf("%.200s", field.typeName())
		page.Columns = append(page.Columns, table.Column{Name: field.Name, Type: typeName})
		cells, err := r.column(field)
		if f.ctx.Err() != nil {
			return page, nil, f.ctx.Err()
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", field.Name, err))
		}
		clear(page.Rows[len(r.rowBytes):])
		page.Rows = page.Rows[:len(r.rowBytes)]
		for row := range page.Rows {
			cell := table.Cell{Remark: "not read"}
			if err == nil {
				cell = cells[row]
			}
			page.Rows[row].Cells[i] = cell
		}
	}
	if next := page.First + len(page.Rows); next <= f.rows {
		page.Next = next
	}
	return page, problems, nil
}

func (r *pageReader) column(f *field) (cells []table.Cell, err error) {
	defer func() {
		// The library panics on some damaged pages, which should cost only their column.
		if recover() != nil {
			err = errDamaged
		}
	}()
	leaves := make([][]stored, len(f.leaves))
	for i, leaf := range f.leaves {
		if leaves[i], err = r.leaf(leaf); err != nil {
			return nil, err
		}
		for _, rows := range leaves[:i] {
			clear(rows[len(r.rowBytes):])
		}
	}
	cells = make([]table.Cell, len(r.rowBytes))
	for row := range cells {
		n := nested{first: f.leaves[0].index}
		for _, rows := range leaves {
			n.leaves = append(n.leaves, rows[row])
		}
		cells[row] = n.cell(f)
	}
	return cells, nil
}

// leaf reads the page's rows of one stored column, from as many groups as hold them.
func (r *pageReader) leaf(leaf *field) (rows []stored, err error) {
	skip := r.first
	for _, group := range r.groups {
		if len(rows) == len(r.rowBytes) {
			break
		}
		if skip >= int(group.Rows) {
			skip -= int(group.Rows)
			continue
		}
		chunk, err := r.openChunk(leaf, group)
		if err != nil {
			return nil, err
		}
		rows, err = r.fromChunk(chunk, skip, int(group.Rows)-skip, rows)
		chunk.decoder.close()
		if err != nil {
			return nil, err
		}
		skip = 0
	}
	return rows, nil
}

// fromChunk passes over skip rows, and adds at most count.
func (r *pageReader) fromChunk(chunk *chunkReader, skip, count int, rows []stored) ([]stored, error) {
	before := len(rows)
	done := func() bool { return len(rows) == len(r.rowBytes) || len(rows) == before+count }
	for !done() || chunk.leaf.repeats > 0 {
		skipped, err := chunk.nextPage(skip)
		skip -= skipped
		if errors.Is(err, io.EOF) && done() {
			break
		}
		var value parquet.Value
		if err == nil {
			value, err = chunk.next()
		}
		startsRow := value.RepetitionLevel() == 0
		switch {
		case errors.Is(err, io.EOF):
			return nil, errDamaged
		case err != nil:
			return nil, err
		case startsRow && skip > 0:
			skip--
		case startsRow && done():
			return rows, nil
		case startsRow:
			rows = append(rows, stored{})
		}
		if len(rows) > before {
			r.keep(rows, chunk.leaf, value)
		}
	}
	return rows, nil
}

// keep adds to the last of rows, and ends the page there if it is full.
func (r *pageReader) keep(rows []stored, leaf *field, value parquet.Value) {
	row := &rows[len(rows)-1]
	row.cut = row.bytes > table.ValueBytes(len(r.leaves))
	if row.cut {
		return
	}
	e := entry{repetition: value.RepetitionLevel(), defined: value.DefinitionLevel()}
	if e.defined == leaf.defined {
		cell := leaf.scalar.show(plainBytes(value))
		e.text, e.remark = cell.Text, cell.Remark
	}
	size := len(e.text) + entryBytes
	row.entries = append(row.entries, e)
	row.bytes += size
	r.rowBytes[len(rows)-1] += size
	total := 0
	for _, size := range r.rowBytes[:len(rows)] {
		total += size
	}
	if total > table.MaxRowBytes {
		r.rowBytes = r.rowBytes[:len(rows)]
	}
}

// plainBytes gives a value in the plain encoding, without copying one that may be long.
func plainBytes(value parquet.Value) []byte {
	if kind := value.Kind(); kind == parquet.ByteArray || kind == parquet.FixedLenByteArray {
		return value.ByteArray()
	}
	return value.Bytes()
}
