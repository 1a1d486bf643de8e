// Package ipynb reads one page of the cells of a Jupyter notebook. It holds one
// output at a time of those that it does not keep.
package ipynb

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A page ends with the cell that reaches one of these. That cell's outputs may go twice as far.
const (
	pageCells      = 500
	pageOutputs    = 2000
	pageTextBytes  = 2 << 20
	pageImageBytes = 12 << 20
	maxAttachments = 200
)

// Notebook is a page of cells.
type Notebook struct {
	Language string
	Cells    []Cell
	// First is the number of the first cell, from 1, and Next that of the next page's, or 0.
	First, Next, Total int
}

// Cell is a cell as it was saved.
type Cell struct {
	Markdown    bool
	Source      string
	Count       int
	Attachments map[string]Image
	Outputs     []Output
	// LeftOut counts the outputs that did not fit.
	LeftOut int
}

type reader struct {
	*stream
	Notebook
	hasCells                       bool
	outputs, textBytes, imageBytes int
}

// Read gives the page that starts at a cell, from 1. Whatever is not of the type
// that the format requires is passed over, as agents write notebooks by hand.
func Read(text io.Reader, first int) (*Notebook, error) {
	r := &reader{stream: newStream(text), Notebook: Notebook{First: max(1, first)}}
	var (
		version int
		info    struct{ Name string }
		kernel  struct{ Language string }
	)
	err := r.object(func(key string) error {
		switch key {
		case "cells":
			r.hasCells = true
			return r.array(r.cell)
		case "nbformat":
			return decode(r.stream, &version)
		case "metadata":
			return r.object(func(key string) error {
				switch key {
				case "language_info":
					return decode(r.stream, &info)
				case "kernelspec":
					return decode(r.stream, &kernel)
				}
				return r.skip()
			})
		}
		return r.skip()
	})
	switch err = cmp.Or(err, r.end()); {
	case err != nil:
		return nil, explained(err)
	case !r.hasCells && version > 0 && version < 4:
		return nil, fmt.Errorf("it is in format %d, and only format 4 is read", version)
	case !r.hasCells:
		return nil, errors.New("it is JSON, but does not hold a notebook's cells")
	}
	r.Language = cmp.Or(info.Name, kernel.Language)
	return &r.Notebook, nil
}

func explained(err error) error {
	if _, invalid := errors.AsType[*json.SyntaxError](err); invalid {
		return fmt.Errorf("it is not valid JSON: %w", err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it ends too early, as if it were only half written")
	}
	return err
}

func (r *reader) full(times int) bool {
	return r.outputs >= times*pageOutputs || r.textBytes >= times*pageTextBytes || r.imageBytes >= pageImageBytes+(times-1)*pageImageBytes/3
}

func (r *reader) cell() error {
	if r.Total++; r.Total >= r.First && r.Next == 0 && (len(r.Cells) == pageCells || r.full(1)) {
		r.Next = r.Total
	}
	if r.Total < r.First || r.Next != 0 {
		return r.object(func(key string) error {
			if key == "outputs" {
				return r.array(r.skip)
			}
			return r.skip()
		})
	}
	var (
		cell         Cell
		kind, source multiline
	)
	err := r.object(func(key string) error {
		switch key {
		case "cell_type":
			return decode(r.stream, &kind)
		case "source":
			return decode(r.stream, &source)
		case "execution_count":
			return decode(r.stream, &cell.Count)
		case "attachments":
			return r.object(func(name string) error { return r.attachment(&cell, name) })
		case "outputs":
			return r.array(func() error { return r.output(&cell) })
		}
		return r.skip()
	})
	cell.Markdown, cell.Source = kind == "markdown", string(source)
	r.Cells, r.textBytes = append(r.Cells, cell), r.textBytes+len(source)
	return err
}

func (r *reader) attachment(cell *Cell, name string) error {
	if len(cell.Attachments) == maxAttachments || r.full(2) {
		return r.skip()
	}
	var data bundle
	err := decode(r.stream, &data)
	if cell.Attachments == nil {
		cell.Attachments = map[string]Image{}
	}
	cell.Attachments[name] = data.image()
	r.imageBytes += len(name) + len(cell.Attachments[name].Base64)
	return err
}

func (r *reader) output(cell *Cell) error {
	if r.full(2) {
		cell.LeftOut++
		return r.skip()
	}
	var saved savedOutput
	err := decode(r.stream, &saved)
	out := saved.output()
	cell.Outputs = append(cell.Outputs, out)
	r.outputs++
	r.textBytes, r.imageBytes = r.textBytes+len(out.Text)+len(out.HTML)+len(out.Markdown), r.imageBytes+len(out.Image.Base64)
	return err
}
