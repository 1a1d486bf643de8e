package ui

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/output"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/web/templates"
)

// printout collects what a command or a cell gives, for its page.
type printout interface {
	Add(process.Chunk) error
	show(context.Context, *templates.CommandView) error
}

func printoutOf(run fleet.CommandRun) printout {
	if run.Cell == nil {
		return screenPrintout{output.NewScreen()}
	}
	return &cellPrintout{Transcript: cell.NewTranscript(), shownSize: -1}
}

type screenPrintout struct{ *output.Screen }

func (p screenPrintout) show(_ context.Context, v *templates.CommandView) (err error) {
	v.Output, err = p.Parts()
	return err
}

// cellSlots bounds the memory that showing cells takes.
var cellSlots = semaphore.NewWeighted(previewsAtOnce)

type cellPrintout struct {
	*cell.Transcript
	// shown was made when the transcript had shownSize.
	shown     preview.Cell
	shownSize int64
}

func (p *cellPrintout) show(ctx context.Context, v *templates.CommandView) error {
	if size := p.Size(); size != p.shownSize {
		err := holding(ctx, cellSlots, func() (err error) {
			p.shown, err = preview.RenderCell(ctx, p.Notebook(v.Run.Cell.Language, v.Run.Line))
			return err
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			p.shown = preview.Cell{
				Code:    []preview.Span{{Text: v.Run.Line}},
				Outputs: []preview.Output{{Text: err.Error()}},
			}
		}
		p.shownSize = size
	}
	v.Cell = p.shown
	v.CellKept = p.IsKept()
	return nil
}
