// Package limit words and enforces the limits of previews. Its errors complete
// the sentence "This cannot be shown: …".
package limit

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// TooBig is the error for a size, where what is such as "a row is".
func TooBig(what string, limit int64) error {
	return fmt.Errorf("%s larger than the limit of %s", what, humanize.IBytes(uint64(limit)))
}

// TooMany is the error for a count, where what is such as "columns".
func TooMany(what string, limit int64) error {
	return fmt.Errorf("it has more than the limit of %s %s", humanize.Comma(limit), what)
}

// Reader fails with Err once Left bytes have been read, where [io.LimitReader]
// would pass for the end of the file.
type Reader struct {
	From io.Reader
	Left int64
	Err  error
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.Left <= 0 {
		return 0, r.Err
	}
	n, err := r.From.Read(p[:min(int64(len(p)), r.Left)])
	r.Left -= int64(n)
	return n, err
}

// Writer fails with Err on the write that would go past Left bytes.
type Writer struct {
	To   io.Writer
	Left int
	Err  error
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.Left -= len(p); w.Left < 0 {
		return 0, w.Err
	}
	return w.To.Write(p)
}
