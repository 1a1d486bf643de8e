package output

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// Cast writes a terminal's output in the asciicast format, version 2.
type Cast struct {
	lines   *json.Encoder
	offset  int64
	seconds float64
	partial []byte
	labels  process.Labeller
}

// NewCast writes the header. The size is the terminal's last.
func NewCast(to io.Writer, run fleet.CommandRun) (*Cast, error) {
	c := &Cast{lines: json.NewEncoder(to)}
	return c, c.lines.Encode(struct {
		Version   int    `json:"version"`
		Width     uint16 `json:"width"`
		Height    uint16 `json:"height"`
		Timestamp int64  `json:"timestamp"`
		Title     string `json:"title"`
	}{2, run.Size.Cols, run.Size.Rows, run.Started.Unix(), run.Actor + " in " + run.Session.String()})
}

// Add takes the next chunk.
func (c *Cast) Add(chunk process.Chunk) error {
	if chunk.Offset > c.offset {
		c.partial = GapNotice(chunk.Offset - c.offset)
	}
	text, rest := process.CutPartialRune(append(c.partial, c.labels.Text(chunk)...))
	c.offset, c.partial, c.seconds = chunk.End(), rest, max(c.seconds, chunk.At.Seconds())
	if len(text) == 0 {
		return nil
	}
	return c.lines.Encode([]any{c.seconds, "o", string(text)})
}

// GapNotice tells, on a terminal, of output that is missing.
func GapNotice(bytes int64) []byte {
	return fmt.Appendf(nil, "\r\n\x1b[0;7m %s left out \x1b[0m\r\n", humanize.IBytes(uint64(bytes)))
}
