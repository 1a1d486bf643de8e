package preview

import (
	"bytes"
	"errors"
	"io"
)

// Limits on a page of text.
const (
	PageBytes = 128 << 10
	PageLines = 1000
	// MaxNumberedBytes is how far into a file lines are counted. Beyond it they go
	// by their offset, so that any page of any file costs the same.
	MaxNumberedBytes = 8 << 20
)

// Text is a page of lines.
type Text struct {
	Lines []Line
	Window
	// Formatted is set if the text was laid out by us, so that its lines and
	// offsets are not the file's.
	Formatted bool
	// Redrawn is set if some lines, such as progress bars, show only their last state.
	Redrawn bool
}

// Line is one line, or as much of it as fits a page.
type Line struct {
	// Number counts from 1, and is 0 where it is not known.
	Number int64
	Offset int64
	Spans  []Span
	// Level is "error" or "warning" for a line that reports one.
	Level string
	// Unfinished is set if no newline ends it here.
	Unfinished bool
}

// Span is a run of plain text, with the CSS class of its highlighting.
type Span struct{ Class, Text string }

// String gives the line's text.
func (l Line) String() string {
	if len(l.Spans) == 1 {
		return l.Spans[0].Text
	}
	var text []byte
	for _, span := range l.Spans {
		text = append(text, span.Text...)
	}
	return string(text)
}

func (s *renderer) text() (*Text, error) {
	text, err := s.plainText(s.source)
	if err != nil {
		return nil, err
	}
	lexer := s.lexer()
	if lexer == nil && s.out.Kind == KindText && !s.opts.Redraws {
		text.Redrawn = s.settle(text.Lines)
	}
	newHighlighter().lines(text.Lines, lexer)
	return text, nil
}

func (s *renderer) plainText(from *source) (*Text, error) {
	page, err := from.page(s.opts.Position)
	if err != nil {
		return nil, err
	}
	if from == s.source {
		s.out.Encoding, s.out.Misread = s.encoding, page.misread
	}
	if page.startsInLine {
		s.note("The first line began on an earlier page.")
	}
	if n := len(page.Lines); n > 0 && page.Lines[n-1].Unfinished && page.End < page.Size {
		s.note("The last line is longer than a page, and goes on on the next.")
	}
	return &page.Text, from.number(page.Lines)
}

type textPage struct {
	Text
	startsInLine, misread bool
}

func (s *source) page(at Position) (textPage, error) {
	unit := int64(s.encoding.unit())
	offset := max(s.start, at.Offset)
	if offset >= s.size {
		offset, at.Before = s.size, true
	} else {
		offset -= (offset - s.start) % unit
		at.Before = at.Before && offset > s.start
	}
	start, end := offset, offset+PageBytes
	if at.Before {
		start, end = max(s.start, offset-PageBytes), offset
		start += (unit - (start-s.start)%unit) % unit
	}
	// The unit before the page tells whether the page starts a line.
	lead := min(unit, start-s.start)
	raw, err := s.read(start-lead, end-start+lead)
	if err != nil {
		return textPage{}, err
	}
	lead = min(lead, int64(len(raw)))
	inLine := lead > 0 && string(raw[:lead]) != s.encoding.newline
	raw = raw[lead:]
	if at.Before {
		var skip int
		skip, inLine = s.lastLines(raw, inLine)
		raw, start = raw[skip:], start+int64(skip)
	}
	page := s.lines(raw, start, at.Before)
	page.startsInLine = inLine
	return page, nil
}

// lastLines gives how much of raw to skip so that what is left is at most a
// page of lines, and whole ones if it can be.
func (s *source) lastLines(raw []byte, inLine bool) (skip int, stillInLine bool) {
	starts := []int{0}
	for at := 0; ; {
		n := s.encoding.lineLength(raw[at:])
		if at += n; n < 0 || at == len(raw) {
			break
		}
		starts = append(starts, at)
	}
	if inLine {
		starts = starts[1:]
	}
	if len(starts) > 0 {
		return starts[max(0, len(starts)-PageLines)], false
	}
	for skip < 3 && s.encoding.continues(raw[skip:]) {
		skip += s.encoding.unit()
	}
	return skip, true
}

// lines splits raw, which lies at offset. A last line that is not finished is
// left for the next page, unless it is the only one or must be kept.
func (s *source) lines(raw []byte, offset int64, keepLast bool) textPage {
	page := textPage{Text: Text{Window: Window{Start: offset, End: offset, Size: s.size}}}
	if offset == s.start {
		page.Start = 0
	}
	keepLast = keepLast || offset+int64(len(raw)) >= s.size
	for len(raw) > 0 && len(page.Lines) < PageLines {
		n := s.encoding.lineLength(raw)
		line := Line{Offset: page.End, Unfinished: n < 0}
		if line.Unfinished {
			if n = len(raw); !keepLast && len(page.Lines) > 0 {
				break
			}
		}
		text, used, misread := s.encoding.decode(raw[:n], !line.Unfinished || keepLast)
		text = bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r"))
		line.Spans = []Span{{Text: printable(string(text))}}
		page.Lines, page.misread = append(page.Lines, line), page.misread || misread
		page.End += int64(used)
		raw = raw[n:]
	}
	return page
}

// number counts the lines before a page, if that is cheap.
func (s *source) number(lines []Line) error {
	if len(lines) == 0 || lines[0].Offset > MaxNumberedBytes {
		return nil
	}
	r, err := s.stream(s.start, lines[0].Offset-s.start)
	if err != nil {
		return err
	}
	defer r.Close()
	first, chunk := int64(1), make([]byte, 64<<10)
	for !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		var n int
		if n, err = io.ReadFull(r, chunk); s.err != nil {
			return s.err
		}
		for rest := chunk[:n]; ; first++ {
			length := s.encoding.lineLength(rest)
			if length < 0 {
				break
			}
			rest = rest[length:]
		}
	}
	for i := range lines {
		lines[i].Number = first + int64(i)
	}
	return nil
}
