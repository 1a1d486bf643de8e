package cell

import (
	"encoding/json"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/process"
)

const (
	// shownText is how much of each end of each stream a page holds.
	shownText = 24 << 10
	// maxOutputs bounds the outputs on a page, for a cell that changes between its streams at each line.
	maxOutputs = 2000
)

// Transcript collects a cell's output for a page. It is safe for concurrent use.
type Transcript struct {
	mu  sync.Mutex
	log process.Log
	end int64
}

// NewTranscript returns an empty one.
func NewTranscript() *Transcript {
	return &Transcript{log: process.Log{Head: shownText, Tail: shownText}}
}

// Add takes the next chunk.
func (t *Transcript) Add(chunk process.Chunk) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log.Append(chunk)
	t.end = chunk.End()
	return nil
}

// Size grows with each chunk.
func (t *Transcript) Size() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.end
}

// IsKept reports false if the cell gave something, and none of it is left.
func (t *Transcript) IsKept() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.end == 0 || t.log.Size() > 0
}

// notebookOutput is an output in Jupyter's format.
type notebookOutput struct {
	Name      string            `json:"name,omitempty"`
	Text      string            `json:"text,omitempty"`
	Data      map[string]string `json:"data,omitempty"`
	Error     string            `json:"ename,omitempty"`
	Value     string            `json:"evalue,omitempty"`
	Traceback []string          `json:"traceback,omitempty"`
}

type notebookCell struct {
	Type    string           `json:"cell_type"`
	Source  string           `json:"source"`
	Count   int              `json:"execution_count"`
	Outputs []notebookOutput `json:"outputs"`
}

// Notebook returns the cell as a Jupyter notebook, so that it is shown with all the care that a file is.
func (t *Transcript) Notebook(language Language, code string) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	shown := notebookCell{Type: "code", Source: code}
	reader := Reader{Visit: func(event Event) error {
		shown.add(event)
		return nil
	}}
	for chunk, found := t.log.Next(0); found; chunk, found = t.log.Next(chunk.End()) {
		_ = reader.Add(chunk) // Its visitor never fails.
	}
	if t.log.Size() > 0 {
		_ = reader.Add(process.Chunk{Offset: t.end})
	}

	var book struct {
		Format   int            `json:"nbformat"`
		Cells    []notebookCell `json:"cells"`
		Metadata struct {
			Info struct {
				Name Language `json:"name"`
			} `json:"language_info"`
		} `json:"metadata"`
	}
	book.Format = 4
	book.Cells = []notebookCell{shown}
	book.Metadata.Info.Name = language
	encoded, _ := json.Marshal(book) // It always marshals.
	return encoded
}

func (c *notebookCell) add(event Event) {
	switch {
	case event.Begun != nil:
		c.Count = event.Begun.Count
	case event.Error != nil:
		e := event.Error
		c.Outputs = append(c.Outputs, notebookOutput{Error: e.Name, Value: e.Value, Traceback: []string{e.Traceback}})
	case len(c.Outputs) >= maxOutputs:
	case event.Result != nil:
		c.Outputs = append(c.Outputs, notebookOutput{Data: event.Result.shownFormats()})
	case event.Stderr != "":
		c.print("stderr", event.Stderr)
	case event.Missing > 0:
		c.Outputs = append(c.Outputs, notebookOutput{Text: strings.TrimSpace(MissingNote(event.Missing))})
	default:
		c.print("stdout", event.Stdout)
	}
}

func (c *notebookCell) print(stream, text string) {
	if last := len(c.Outputs) - 1; last >= 0 && c.Outputs[last].Name == stream {
		c.Outputs[last].Text += text
		return
	}
	c.Outputs = append(c.Outputs, notebookOutput{Name: stream, Text: text})
}

func (r *Result) shownFormats() map[string]string {
	formats := map[string]string{}
	for mediaType, text := range r.texts() {
		if *text != "" {
			formats[mediaType] = *text
		}
	}
	if r.Text != nil {
		formats["text/plain"] = *r.Text
	}
	return formats
}
