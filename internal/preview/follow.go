package preview

import (
	"bytes"
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// markBytes of what was last read are compared at each poll. There are no inode
// numbers to go by, and a rotated log may already be longer than the old one.
const markBytes = 1024

// Follower follows a growing file by its path, as tail -F does.
type Follower struct {
	encoding string

	started, missing bool
	// The next line starts at offset, and has this number if that is known.
	offset, number int64
	// The file was read up to seen, where it ended with mark.
	seen int64
	mark []byte
}

// Update is what has happened to a followed file.
type Update struct {
	// Note tells of a break before Lines: a truncation, a rotation or a jump.
	Note string
	// Lines are new. Unless there is a Note, the first replaces a last line that
	// was unfinished.
	Lines []Line
	Size  int64
	// More is set if the follower is behind, and should be polled again at once.
	More bool
}

// Follow starts at the last page of a file.
func Follow(encoding string) (*Follower, error) {
	if _, err := encodingNamed(encoding); err != nil {
		return nil, err
	}
	return &Follower{encoding: encoding}, nil
}

// maxLag is how far a follower falls behind before it jumps to the end.
const maxLag = 8 * PageBytes

// Poll reads at most a page. It may be called again after an error.
func (f *Follower) Poll(ctx context.Context, open Reopener) (Update, error) {
	file, err := open(ctx)
	if errs.CodeOf(err) == errs.CodeFileNotFound {
		var update Update
		if !f.missing {
			update.Note = "The file is gone. Waiting for it to come back."
		}
		f.missing = true
		return update, nil
	}
	if err != nil {
		return Update{}, err
	}
	defer file.Close()
	s, err := newSource(ctx, file, f.encoding, false)
	if err != nil {
		return Update{}, err
	}
	note, err := f.interruption(s)
	if err != nil {
		return Update{}, err
	}
	goesOn := f.started && note == ""
	if goesOn && s.size == f.seen {
		return Update{Size: s.size}, nil
	}
	at := Position{Offset: s.size, Before: true}
	if goesOn {
		at = Position{Offset: f.offset}
	}
	page, err := s.page(at)
	if err != nil {
		return Update{}, err
	}
	if err := f.advance(s, page, goesOn); err != nil {
		return Update{}, err
	}
	s.settle(page.Lines)
	newHighlighter().lines(page.Lines, nil)
	return Update{Note: note, Lines: page.Lines, Size: s.size, More: len(page.Lines) > 0 && page.End < s.size}, nil
}

// interruption says why the file does not go on from what was last read.
func (f *Follower) interruption(s *source) (string, error) {
	switch {
	case f.missing:
		return "The file is back.", nil
	case !f.started:
		return "", nil
	case s.size < f.seen:
		return "The file was truncated or rotated.", nil
	}
	mark, err := s.read(f.seen-int64(len(f.mark)), int64(len(f.mark)))
	switch {
	case err != nil:
		return "", err
	case !bytes.Equal(mark, f.mark):
		return "The file was rotated or rewritten.", nil
	case s.size-f.seen > maxLag:
		return "The file grows faster than it can be shown. Skipped to its end.", nil
	}
	return "", nil
}

func (f *Follower) advance(s *source, page textPage, goesOn bool) error {
	length := min(markBytes, page.End)
	mark, err := s.read(page.End-length, length)
	if err == nil && !goesOn {
		err = s.number(page.Lines)
	}
	if err != nil {
		return err
	}
	if goesOn && f.number > 0 {
		for i := range page.Lines {
			page.Lines[i].Number = f.number + int64(i)
		}
	}
	f.started, f.missing, f.offset, f.seen, f.mark = true, false, page.End, page.End, mark
	if len(page.Lines) == 0 {
		if page.End == s.start {
			f.number = 1
		}
		return nil
	}
	last := &page.Lines[len(page.Lines)-1]
	switch f.number = last.Number; {
	case last.Unfinished && page.End == s.size && page.End-last.Offset < PageBytes/2:
		f.offset = last.Offset
	case last.Unfinished:
		// A line too long to send again whole goes on in a new piece.
		last.Unfinished = false
	case f.number > 0:
		f.number++
	}
	return nil
}

// Reopener opens the followed file afresh.
type Reopener func(context.Context) (workspace.File, error)
