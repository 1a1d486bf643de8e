package ipynb

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// MaxValueBytes bounds what is read at once: a cell's source, or one output. At
// 8 MiB the decoder would double its buffer once more.
const MaxValueBytes = 7 << 20

// stream walks JSON.
type stream struct {
	decoder *json.Decoder
	capped  *limit.Reader
}

func newStream(text io.Reader) *stream {
	capped := &limit.Reader{From: text, Err: limit.TooBig("a cell or an output in it is", MaxValueBytes)}
	return &stream{json.NewDecoder(capped), capped}
}

func (s *stream) token() (json.Token, error) {
	s.capped.Left = MaxValueBytes
	return s.decoder.Token()
}

// decode leaves out of a value whatever has another type.
func decode[T any](s *stream, into *T) error {
	s.capped.Left = MaxValueBytes
	err := s.decoder.Decode(into)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}

func (s *stream) skip() error { return decode(s, &struct{}{}) }

// object visits each key, and visit must read its value. Any other value is passed over.
func (s *stream) object(visit func(key string) error) error {
	return s.each('{', func() error {
		token, err := s.token()
		if key, _ := token.(string); err == nil {
			err = visit(key)
		}
		return err
	})
}

func (s *stream) array(visit func() error) error { return s.each('[', visit) }

func (s *stream) each(want json.Delim, visit func() error) error {
	token, err := s.token()
	start, nests := token.(json.Delim)
	if !nests {
		return err
	}
	if start != want {
		visit = s.skip
		if start == '{' {
			visit = func() error {
				_, err := s.token()
				return cmp.Or(err, s.skip())
			}
		}
	}
	for err == nil && s.decoder.More() {
		err = visit()
	}
	if err == nil {
		_, err = s.token()
	}
	return err
}

func (s *stream) end() error {
	if _, err := s.token(); !errors.Is(err, io.EOF) {
		return errors.New("it goes on after its JSON has ended")
	}
	return nil
}
