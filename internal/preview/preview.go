// Package preview turns a file that may be hostile or huge into a bounded, safe
// view of one part of it. A view that cannot be made falls back to text or hex,
// and says why.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxTime bounds the making of one rich view.
const MaxTime = 10 * time.Second

// View is a way to look at a file.
type View string

// The views. Every file has the last two.
const (
	ViewBest View = ""
	ViewText View = "text"
	ViewHex  View = "hex"
)

// Options say which part of a file to show, and how. The zero value is the
// start of its best view.
type Options struct {
	View View
	// Encoding is the name of one of [Encodings]. A BOM overrules it.
	Encoding string
	// Position picks a page of text or hex.
	Position Position
	// Redraws shows every state of a line that was drawn again, not only the last.
	Redraws bool
	// Row is the first row, cell, paragraph or slide to show, from 1.
	Row int
	// Separator is the name of one of [Separators].
	Separator string
	// Sheet is the number of a workbook's sheet or a database's table, from 1.
	Sheet int
	// Links leads from a document to other files of its workspace.
	Links Links
	// Files is the file's workspace, where a database's -wal and -journal are looked for.
	Files workspace.Files

	// inProcess is for fuzzers and property tests, which need coverage and thousands of runs.
	inProcess bool
}

// Position is a place in a file. The zero value is its start.
type Position struct {
	Offset int64
	// Before asks for the page that ends at Offset, not the one that starts there.
	// An offset past the end of the file stands for its end.
	Before bool
}

// Window is the part of a file that a page shows, in bytes.
type Window struct{ Start, End, Size int64 }

// Whole reports whether the page shows everything.
func (w Window) Whole() bool { return w.Start == 0 && w.End >= w.Size }

// Links makes the addresses of a workspace's files.
type Links interface {
	// Page shows a file or a folder.
	Page(workspace.Path) string
	// Image gives the bytes of an image.
	Image(workspace.Path) string
}

// Preview is a view of a file.
type Preview struct {
	Entry workspace.Entry
	// Kind is what the file is, whichever view is shown.
	Kind Kind
	// Body is a [*Text], [*Hex], [*Table], [*Document], [*Notebook], [*Word],
	// [*Slides], [Media] or [Frame], and nil for an empty file.
	Body Body
	// View is the view that Body holds.
	View View
	// Fallback says why that is not the view that was asked for.
	Fallback string
	// Warnings say why what is shown could mislead, and Notes what else is cut or odd.
	Warnings, Notes []string
	// Encoding is how bytes were read as text, if they were.
	Encoding Encoding
	// BOM is set if the file itself named its encoding, and Misread if some bytes
	// are not valid in it.
	BOM, Misread bool
}

// Body is the content of a [Preview].
type Body interface{ body() }

// Media is a file that the browser shows by itself.
type Media struct{}

// Frame is a web page, to be shown from [WriteFrame] in a sandboxed frame.
type Frame struct{}

func (*Text) body()     {}
func (*Hex) body()      {}
func (*Table) body()    {}
func (*Document) body() {}
func (*Notebook) body() {}
func (*Word) body()     {}
func (*Slides) body()   {}
func (Media) body()     {}
func (Frame) body()     {}

// renderer makes the preview of one file.
type renderer struct {
	*source
	opts Options
	out  *Preview
	// openCompanion opens the file whose name adds a suffix to this one's. Only a child process has it.
	openCompanion func(ctx context.Context, suffix string) (workspace.File, error)
}

// Render makes a preview. It fails only for bad options, or if the file cannot
// be read.
func Render(ctx context.Context, file workspace.File, opts Options) (*Preview, error) {
	s, err := open(ctx, file, opts)
	if err != nil {
		return nil, err
	}
	p := s.out
	if s.size == 0 {
		return p, nil
	}
	if opts.View == ViewBest && p.Kind.Rich() {
		body, err := s.rich()
		switch {
		case err == nil:
			p.Body = body
			return p, nil
		case ctx.Err() != nil || s.err != nil:
			return nil, cmp.Or(ctx.Err(), s.err)
		}
		p.Warnings, p.Notes, p.Fallback = nil, nil, fmt.Sprintf("This cannot be shown as %s: %s.", p.Kind.noun(), err)
	}
	switch {
	case opts.View == ViewHex, opts.View == ViewBest && !s.looksLikeText():
		if opts.View == ViewBest && p.Kind.Textual() {
			p.Fallback = "This is not UTF-8 text: it holds NUL bytes."
			p.Encoding, p.Misread = s.encoding, true
		}
		p.View = ViewHex
		p.Body, err = s.hex()
	default:
		p.View = ViewText
		p.Body, err = s.text()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func open(ctx context.Context, file workspace.File, opts Options) (*renderer, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	src, err := newSource(ctx, file, opts.Encoding, opts.Position == Position{})
	if err != nil {
		return nil, err
	}
	out := &Preview{Entry: file.Entry(), Kind: src.kind(), BOM: src.start > 0}
	return &renderer{source: src, opts: opts, out: out}, nil
}

func (o Options) check() error {
	switch _, known := separatorNamed(o.Separator); {
	case o.View != ViewBest && o.View != ViewText && o.View != ViewHex:
		return errs.Invalid("view %q must be text or hex", o.View)
	case o.Separator != "" && !known:
		return errs.Invalid("separator %q must be comma, semicolon, tab or pipe", o.Separator)
	case o.Position.Offset < 0 || o.Row < 0 || o.Sheet < 0:
		return errs.Invalid("an offset, row or sheet may not be negative")
	}
	return nil
}

var errTooSlow = fmt.Errorf("reading it takes longer than the limit of %s", MaxTime)

// rich makes the view that is special to the file's kind. Its error is shown to
// the reader, as the reason for falling back to text or hex.
func (s *renderer) rich() (Body, error) {
	if s.out.Kind.Textual() && !s.looksLikeText() {
		return nil, errors.New("it is not text")
	}
	deadline := time.Now().Add(MaxTime)
	if s.out.Kind.isolated() && !s.opts.inProcess {
		return s.until(deadline, s.viewInChild)
	}
	return s.until(deadline, s.view)
}

// until makes a view by a deadline, and turns a panic into an error.
func (s *renderer) until(deadline time.Time, view func() (Body, error)) (body Body, err error) {
	outer := s.ctx
	ctx, cancel := context.WithDeadlineCause(outer, deadline, errTooSlow)
	s.ctx = ctx
	defer func() {
		// Third-party parsers may panic on hostile input.
		if recover() != nil {
			err = errors.New("its parser failed")
		}
		if ctx.Err() != nil && outer.Err() == nil {
			s.err = nil
			if err != nil {
				err = errTooSlow
			}
		}
		s.ctx = outer
		cancel()
	}()
	return view()
}

// view makes the rich view in this process.
func (s *renderer) view() (Body, error) {
	switch s.out.Kind {
	case KindMarkdown:
		return s.markdown()
	case KindCSV:
		return s.csv()
	case KindWorkbook:
		return s.workbook()
	case KindWord:
		return s.word()
	case KindSlides:
		return s.slides()
	case KindParquet:
		return s.parquet()
	case KindDatabase:
		return s.database()
	case KindJSON:
		return s.json()
	case KindJSONLines:
		return s.jsonLines()
	case KindNotebook:
		return s.notebook()
	case KindZip:
		return s.zipListing()
	case KindTar:
		return s.tarListing()
	case KindHTML:
		return s.frame()
	default:
		return s.media()
	}
}

func (s *renderer) note(format string, args ...any) {
	s.out.Notes = append(s.out.Notes, fmt.Sprintf(format, args...))
}

func (s *renderer) warn(format string, args ...any) {
	s.out.Warnings = append(s.out.Warnings, fmt.Sprintf(format, args...))
}
