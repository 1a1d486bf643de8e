package preview

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

// RenderCell shows a notebook of one cell, with all the care that a file gets.
func RenderCell(ctx context.Context, notebook []byte) (Cell, error) {
	p, err := Render(ctx, notebookFile(notebook), Options{})
	if err != nil {
		return Cell{}, err
	}
	book, ok := p.Body.(*Notebook)
	if !ok || len(book.Cells) != 1 {
		return Cell{}, errors.New(p.Fallback)
	}
	return book.Cells[0], nil
}

// notebookFile is a [workspace.File] in memory.
type notebookFile []byte

func (f notebookFile) Entry() workspace.Entry {
	return workspace.Entry{Path: workspace.Root + "/cell.ipynb", Type: workspace.TypeFile, Size: int64(len(f))}
}

func (f notebookFile) Read(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(f), offset, length)), nil
}

func (notebookFile) Close() error { return nil }
