package ui

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

// parseLine reads a line as the page labels it: by its number, or by @ and its offset.
func parseLine(label string) (preview.Mark, error) {
	digits, byOffset := strings.CutPrefix(label, "@")
	n, err := strconv.ParseUint(digits, 10, 63)
	switch {
	case err != nil || n == 0 && !byOffset:
		return preview.Mark{}, errs.Invalid("line must be a number from 1, or @ and a byte offset, not %.50q", label)
	case byOffset:
		return preview.Mark{Offset: int64(n)}, nil
	}
	return preview.Mark{Number: int64(n)}, nil
}

// showLine fills the view with the page of text around a line.
func showLine(r request, file workspace.File, opts preview.Options, label string, view *templates.Files) error {
	mark, err := parseLine(label)
	if err != nil {
		return err
	}
	offset, at, err := preview.Locate(r.Ctx(), file, opts.Encoding, mark)
	if err != nil {
		return err
	}
	opts.View, opts.Position = preview.ViewText, at
	if view.Preview, err = preview.Render(r.Ctx(), file, opts); err != nil {
		return err
	}
	text, _ := view.Preview.Body.(*preview.Text)
	switch {
	case offset < 0 && at.Offset < file.Entry().Size:
		view.NoLine = fmt.Sprintf("Line %s lies past the first %s, where lines go by their offset. The counted lines end here.", label, templates.Bytes(preview.MaxNumberedBytes))
	case offset < 0 || text == nil:
		view.NoLine = fmt.Sprintf("The file ends before line %s. It may have changed since the link was made.", label)
	default:
		for i, line := range text.Lines {
			if line.Offset <= offset {
				view.Line = &text.Lines[i]
			}
		}
	}
	return nil
}
