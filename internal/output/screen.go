// Package output turns what a command printed into a page's HTML, or a terminal's recording.
package output

import (
	"regexp"
	"strings"
	"sync"

	terminal "github.com/buildkite/terminal-to-html/v3"

	"github.com/sandboard/sandboard/internal/process"
)

const (
	// shown is how much of each end of each stream a page holds.
	shown = 64 << 10
	// The screen bounds what cursor movements can cost, with room for output that is all line breaks.
	screenCols, screenLines = 400, 2*shown + 1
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
		html, err := render(text)
		if err != nil {
			return nil, err
		}
		parts = append(parts, Part{missing, html})
	}
	s.parts = parts
	return parts, nil
}

// controlStrings could make links and images, which a sandbox must not put on our
// pages. An escape that starts no CSI or character set goes too, so that none can re-form.
var controlStrings = regexp.MustCompile(`\x1b[\]_P^X][^\x07\x1b\n]*(\x07|\x1b\\)?|\x1b+(\x1b[\[()]|[\[()])?`)

func render(text []byte) (string, error) {
	screen, err := terminal.NewScreen(terminal.WithMaxSize(screenCols, screenLines), terminal.WithSize(screenCols, 100))
	if err != nil {
		return "", err
	}
	plain := controlStrings.ReplaceAllStringFunc(strings.ToValidUTF8(string(text), "\uFFFD"), func(found string) string {
		if rest := strings.TrimLeft(found, "\x1b"); rest == "[" || rest == "(" || rest == ")" {
			return "\x1b" + rest
		}
		return ""
	})
	_, err = screen.Write([]byte(plain))
	return screen.AsHTML(), err
}
