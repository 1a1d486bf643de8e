package preview

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/alecthomas/chroma/v2"
	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/preview/ipynb"
	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Limits on a notebook, beside those of its reader.
const (
	MaxNotebookBytes = 128 << 20
	MaxOutputBytes   = 64 << 10
)

// Notebook is a page of a Jupyter notebook, with the outputs that were saved in it.
type Notebook struct {
	Cells []Cell
	// First is the number of the first cell, from 1, and Next that of the next page's, or 0.
	First, Next, Total int
}

// Cell is either prose or code.
type Cell struct {
	Prose SafeHTML
	Code  []Span
	// Count is the code's place in the order of execution, or 0.
	Count   int
	Outputs []Output
}

// Output is one of an image, HTML or text.
type Output struct {
	Image ipynb.Image
	HTML  SafeHTML
	Text  string
	// Error is set for a traceback, and for what went to stderr.
	Error bool
}

func (s *renderer) notebook() (Body, error) {
	if s.size > MaxNotebookBytes {
		return nil, limit.TooBig("it is", MaxNotebookBytes)
	}
	raw, err := s.stream(s.start, s.size)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	saved, err := ipynb.Read(s.decoded(raw), s.opts.Row)
	if err != nil {
		return nil, err
	}
	p, book := s.newMarkupRenderer(), &Notebook{First: saved.First, Next: saved.Next, Total: saved.Total}
	lexer := p.language(fmt.Sprintf("%.30s", cmp.Or(saved.Language, "python")))
	for i, cell := range saved.Cells {
		if err := s.ctx.Err(); err != nil {
			return nil, err
		}
		if p.bytes > maxDocumentBytes/2 || p.parser.Crowded() || p.images >= MaxImages || p.attached > maxAttachedBytes/2 {
			book.Next = book.First + i
			break
		}
		book.Cells = append(book.Cells, p.cell(cell, lexer))
	}
	p.finish()
	s.notePastTheEnd("cell", book.First, book.Total)
	return book, nil
}

// cell shows prose that is past a limit as it was written.
func (p *markupRenderer) cell(saved ipynb.Cell, lexer chroma.Lexer) Cell {
	cell := Cell{Count: saved.Count}
	if p.scope++; saved.Markdown {
		p.attachments, lexer = saved.Attachments, nil
		cell.Prose, _ = p.markdown(saved.Source)
	}
	if cell.Prose == "" {
		cell.Code = p.code(printable(strings.TrimRight(saved.Source, "\n")), lexer)
	}
	for _, output := range saved.Outputs {
		cell.Outputs = append(cell.Outputs, p.output(output))
	}
	if saved.LeftOut > 0 {
		cell.Outputs = append(cell.Outputs, Output{Text: fmt.Sprintf("(%d more outputs do not fit a page. The Text view has them.)", saved.LeftOut)})
	}
	return cell
}

// output picks the richest form that can be shown without a script.
func (p *markupRenderer) output(saved ipynb.Output) Output {
	if saved.Image.Base64 != "" {
		return Output{Image: saved.Image}
	}
	var safe SafeHTML
	// A rich form that is past a limit, or only a script, gives way to the plain one.
	if p.hasRoomFor(saved.HTML) {
		safe, _ = p.sanitize([]byte(saved.HTML))
	} else if p.hasRoomFor(saved.Markdown) {
		safe, _ = p.markdown(saved.Markdown)
	}
	if showsSomething(safe) {
		return Output{HTML: safe}
	}
	text := cmp.Or(saved.Markdown, saved.Text, "(This output needs a script, or is of a kind that is not shown. The Text view has it.)")
	return Output{Text: clip(text), Error: saved.Error}
}

// hasRoomFor allows for escaping, which can make text five times as long, and
// keeps a quarter of the allowance for the cells that follow.
func (p *markupRenderer) hasRoomFor(output string) bool {
	return output != "" && p.bytes+5*len(output) <= maxDocumentBytes/4*3
}

// clip keeps both ends of a long text: a failure is usually at the end.
func clip(text string) string {
	text = lastStates(text)
	if extra := len(text) - MaxOutputBytes; extra > 0 {
		text = strings.ToValidUTF8(fmt.Sprintf("%s\n… %s cut here; the Text view has it all …\n%s",
			text[:MaxOutputBytes/2], humanize.IBytes(uint64(extra)), text[len(text)-MaxOutputBytes/2:]), "")
	}
	return printable(strings.TrimRight(text, "\n"))
}
