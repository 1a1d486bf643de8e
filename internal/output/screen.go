// Package output turns what a command printed into a page's HTML, or a terminal's recording.
package output

import (
	"strings"
	"sync"

	terminal "github.com/buildkite/terminal-to-html/v3"

	"github.com/sandboard/sandboard/internal/process"
)

const (
	// shown is how much of each end of each stream a page holds.
	shown = 64 << 10
	// screenCols bounds how far the cursor can be moved along a line.
	screenCols = 400
)

// Screen collects output, and keeps both its ends. It is safe for concurrent use.
type Screen struct {
	mu    sync.Mutex
	log   process.Log
	end   int64
	parts []Part
}

// Part is a stretch of output with nothing missing.
type Part struct {
	// Missing counts the bytes before it that are left out.
	Missing int64
	// HTML has only text, and spans for its colours.
	HTML string
	// Redraws counts the earlier states of progress lines, which it leaves out.
	Redraws int
}

// NewScreen returns an empty screen.
func NewScreen() *Screen { return &Screen{log: process.Log{Head: shown, Tail: shown}} }

// Add takes the next chunk.
func (s *Screen) Add(chunk process.Chunk) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log.Append(chunk)
	s.end, s.parts = chunk.End(), nil
	return nil
}

// Parts renders the output so far.
func (s *Screen) Parts() ([]Part, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parts != nil {
		return s.parts, nil
	}
	var parts []Part
	var labels process.Labeller
	for at := int64(0); at < s.end; {
		chunk, found := s.log.Next(at)
		if !found {
			parts = append(parts, Part{Missing: s.end - at})
			break
		}
		missing := chunk.Offset - at
		var text []byte
		for at = chunk.Offset; found && chunk.Offset == at; chunk, found = s.log.Next(at) {
			text, at = append(text, labels.Text(chunk)...), chunk.End()
		}
		part, err := render(text)
		if err != nil {
			return nil, err
		}
		part.Missing = missing
		parts = append(parts, part)
	}
	s.parts = parts
	return parts, nil
}

// render gives the library only text and colours. Other controls could hide text, or make links and
// images, which a sandbox must not put on our pages.
func render(text []byte) (Part, error) {
	screen, err := terminal.NewScreen()
	if err != nil {
		return Part{}, err
	}
	plain, folded := transcribe(strings.ToValidUTF8(string(text), "\uFFFD"))
	_, err = screen.Write([]byte(plain))
	return Part{HTML: screen.AsHTML(), Redraws: folded}, err
}
