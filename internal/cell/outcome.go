package cell

import "github.com/sandboard/sandboard/internal/process"

const (
	// maxText bounds each stream of an [Outcome], and maxResults all of its results.
	maxText    = 1 << 20
	maxResults = 64 << 20
)

// Outcome is all that a cell gave, within limits.
type Outcome struct {
	Stdout, Stderr []byte
	Results        []Result
	Error          *Error
	// Truncated means that something was left out.
	Truncated bool

	reader Reader
	// resultBytes counts all that came on the stream of results.
	resultBytes int
}

// Add takes the next chunk. It never fails.
func (o *Outcome) Add(chunk process.Chunk) error {
	if chunk.Stream == process.Results {
		o.resultBytes += len(chunk.Data)
	}
	o.reader.Visit = o.take
	return o.reader.Add(chunk)
}

func (o *Outcome) take(event Event) error {
	switch {
	case event.Error != nil:
		o.Error = event.Error
	case event.Result != nil && o.resultBytes <= maxResults:
		o.Results = append(o.Results, *event.Result)
	case event.Result != nil, event.Missing > 0:
		o.Truncated = true
	default:
		o.Stdout = o.print(o.Stdout, event.Stdout)
		o.Stderr = o.print(o.Stderr, event.Stderr)
	}
	return nil
}

func (o *Outcome) print(stream []byte, text string) []byte {
	room := maxText - len(stream)
	o.Truncated = o.Truncated || len(text) > room
	return append(stream, text[:min(len(text), room)]...)
}
