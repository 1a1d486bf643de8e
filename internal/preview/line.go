package preview

import (
	"context"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

// How much a page that is asked for by a line shows above that line.
const (
	contextLines = 100
	contextBytes = PageBytes / 4
)

// Mark names a line: by its number from 1, or else by an offset in it.
type Mark struct{ Number, Offset int64 }

// Locate returns an offset in a line, and the page that shows it in its context. If the
// file ends first, or lines are no longer counted, the offset is -1 and the page ends there.
func Locate(ctx context.Context, file workspace.File, encoding string, line Mark) (offset int64, at Position, err error) {
	s, err := newSource(ctx, file, encoding, true)
	if err != nil {
		return 0, at, err
	}
	if offset = max(line.Offset, s.start); line.Number > 0 {
		if offset, err = s.lineStart(line.Number); err != nil {
			return 0, at, err
		}
	}
	if offset >= s.size || line.Number > 0 && offset > MaxNumberedBytes {
		return -1, Position{Offset: offset, Before: true}, nil
	}
	if first, err := s.page(Position{}); err != nil || first.Whole() || offset == s.start {
		return offset, Position{}, err
	}
	above, err := s.page(Position{Offset: offset, Before: true})
	for _, line := range above.Lines[max(0, len(above.Lines)-contextLines):] {
		if offset-line.Offset <= contextBytes {
			return offset, Position{Offset: line.Offset}, nil
		}
	}
	return offset, Position{Offset: offset}, err
}

// lineStart stops at the end of the file, or just past [MaxNumberedBytes].
func (s *source) lineStart(number int64) (int64, error) {
	r, err := s.stream(s.start, MaxNumberedBytes+4)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	offset, chunk := s.start, make([]byte, 64<<10)
	for number > 1 && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		var n int
		if n, err = io.ReadFull(r, chunk); s.err != nil {
			return 0, s.err
		}
		for rest := chunk[:n]; number > 1 && len(rest) > 0; {
			length := s.encoding.lineLength(rest)
			if length < 0 {
				length = len(rest)
			} else {
				number--
			}
			offset, rest = offset+int64(length), rest[length:]
		}
	}
	return offset, nil
}
