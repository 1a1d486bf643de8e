package output

import (
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/process"
)

// Raw writes output byte for byte, but for the labels of secrets and a line where some is missing.
type Raw struct {
	To     io.Writer
	offset int64
	labels process.Labeller
}

// Add takes the next chunk.
func (r *Raw) Add(chunk process.Chunk) error {
	if missing := chunk.Offset - r.offset; missing > 0 {
		if _, err := fmt.Fprintf(r.To, "\n[%d bytes were not kept]\n", missing); err != nil {
			return err
		}
	}
	r.offset = chunk.End()
	if chunk.Stream == process.Results {
		return nil
	}
	_, err := r.To.Write(r.labels.Text(chunk))
	return err
}
