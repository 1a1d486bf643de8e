package cell

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/sandboard/sandboard/internal/process"
)

// MaxResult bounds one result, with all of its formats.
const MaxResult = 32 << 20

// Event is one thing that a cell gave. Only one of its parts is set.
type Event struct {
	Begun          *Begun
	Stdout, Stderr string
	Result         *Result
	Error          *Error
	// Missing counts bytes of output and results that were not kept, or could not be read.
	Missing int64
}

// Begun is a cell's first event.
type Begun struct {
	// Count numbers the cells that its kernel has run.
	Count int `json:"execution_count"`
	// StateLost means that the context's earlier variables are gone.
	StateLost bool `json:"state_lost"`
}

// MissingNote is a line to stand where something is missing.
func MissingNote(size int64) string { return fmt.Sprintf("\n[%d bytes were left out]\n", size) }

// Reader turns a cell's output into events. What it reads comes from a sandbox, and may be anything.
type Reader struct {
	Visit func(Event) error

	offset int64
	labels process.Labeller
	// partial is, for each stream, the start of a character or of a result.
	partial [process.Streams][]byte
	// skipped, unless zero, counts the bytes of a result that cannot be whole.
	skipped int64
}

// Add takes the next chunk.
func (r *Reader) Add(chunk process.Chunk) error {
	if missing := chunk.Offset - r.offset; missing > 0 {
		r.skipped += int64(len(r.partial[process.Results]))
		r.partial = [process.Streams][]byte{}
		if err := r.Visit(Event{Missing: missing}); err != nil {
			return err
		}
	}
	r.offset = chunk.End()
	data := r.labels.Text(chunk)
	if chunk.Stream >= process.Results {
		return r.addResults(data)
	}
	text, rest := process.CutPartialRune(append(r.partial[chunk.Stream], data...))
	r.partial[chunk.Stream] = bytes.Clone(rest)
	switch {
	case len(text) == 0:
		return nil
	case chunk.Stream == process.Stderr:
		return r.Visit(Event{Stderr: string(text)})
	}
	return r.Visit(Event{Stdout: string(text)})
}

func (r *Reader) addResults(data []byte) error {
	line := &r.partial[process.Results]
	for part := range bytes.Lines(data) {
		*line = append(*line, part...)
		if r.skipped > 0 || len(*line) > MaxResult {
			r.skipped += int64(len(*line))
			*line = nil
		}
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		event := Event{Missing: r.skipped}
		if r.skipped == 0 {
			event = parse(*line)
		}
		*line, r.skipped = nil, 0
		if event == (Event{}) {
			continue
		}
		if err := r.Visit(event); err != nil {
			return err
		}
	}
	return nil
}

// parse reads a line of one of our kernels, or of a server of the image's own.
func parse(line []byte) Event {
	var message struct {
		Type   string `json:"type"`
		Bundle bundle `json:"bundle"`
		Begun
		Result
		Error
	}
	if json.Unmarshal(line, &message) != nil {
		return Event{Missing: int64(len(line))}
	}
	switch message.Type {
	case process.CellBegun:
		return Event{Begun: &message.Begun}
	case "result":
		message.take(message.Bundle)
		return Event{Result: &message.Result}
	case "error":
		return Event{Error: &message.Error}
	}
	return Event{}
}
