package e2b

import (
	"bytes"
	"io"
	"testing"
)

func FuzzProcessStream(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x14" + `{"event":{"end":{}}}`))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Add([]byte("\x02\x00\x00\x00\x02{}"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		p := &eventStream{answer: answer{ReadCloser: io.NopCloser(bytes.NewReader(stream))}}
		e, err := p.next()
		for err == nil && e.End == nil {
			e, err = p.next()
		}
		if cap(p.frame) > 2*maxMessage || err == io.EOF { //nolint:errorlint // A bare EOF would read as success.
			t.Fatalf("got a buffer of %d, %v", cap(p.frame), err)
		}
	})
}
