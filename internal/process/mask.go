package process

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// Span is a range of bytes that holds a secret. It does not include To.
type Span struct {
	From, To int
	// Name is that of the secret's variable.
	Name string `json:",omitempty"`
	// Unsure marks the end of a stream, which so far matches the start of a secret. The
	// stream's next chunk settles it.
	Unsure bool `json:",omitempty"`
}

func (s Span) shifted(by int) Span {
	s.From += by
	s.To += by
	return s
}

// Finder finds secrets in one stream.
type Finder struct {
	patterns []pattern
	longest  int
	// recent is the end of the stream, in which a secret may have begun.
	recent []byte
}

type pattern struct {
	name string
	text []byte
}

// Finder returns one for the start of a stream.
func (secrets Secrets) Finder() *Finder {
	f := &Finder{}
	seen := map[string]bool{}
	for _, secret := range secrets {
		for _, form := range secret.forms() {
			if !seen[form] {
				seen[form] = true
				f.patterns = append(f.patterns, pattern{secret.Name, []byte(form)})
				f.longest = max(f.longest, len(form))
			}
		}
	}
	return f
}

// Find takes the next data of the stream, and returns the places in it that hold secrets.
func (f *Finder) Find(data []byte) (spans []Span) {
	if len(f.patterns) == 0 {
		return nil
	}
	before := len(f.recent)
	f.recent = append(f.recent, data...)
	for _, p := range f.patterns {
		spans = append(spans, p.findAfter(f.recent, before)...)
		if n := p.begunAtEnd(f.recent); n > 0 {
			spans = append(spans, Span{From: len(data) - n, To: len(data), Name: p.name, Unsure: true})
		}
	}
	f.recent = slices.Delete(f.recent, 0, max(len(f.recent)-f.longest+1, 0))
	return spans
}

// findAfter returns the matches that end after an offset, counted from that offset.
func (p pattern) findAfter(text []byte, offset int) (spans []Span) {
	for at := max(offset-len(p.text)+1, 0); ; at++ {
		i := bytes.Index(text[at:], p.text)
		if i < 0 {
			return spans
		}
		at += i
		span := Span{From: at - offset, To: at - offset + len(p.text), Name: p.name}
		if last := len(spans) - 1; last >= 0 && span.From <= spans[last].To {
			spans[last].To = span.To
		} else {
			spans = append(spans, span)
		}
	}
}

// begunAtEnd returns the length of the longest start of the pattern that ends the text.
// It is zero for a start so short that any output could end with it.
func (p pattern) begunAtEnd(text []byte) int {
	tail := text[max(len(text)-len(p.text)+1, 0):]
	for {
		i := bytes.Index(tail, p.text[:minSecret])
		if i < 0 {
			return 0
		}
		if bytes.HasPrefix(p.text, tail[i:]) {
			return len(tail) - i
		}
		tail = tail[i+1:]
	}
}

// Mask returns a whole text, such as a command line, with a label in place of each secret.
func (f *Finder) Mask(text string) string {
	chunk := Chunk{Data: []byte(text)}
	for _, p := range f.patterns {
		chunk.Secrets = append(chunk.Secrets, p.findAfter(chunk.Data, 0)...)
	}
	return string(new(Labeller).Text(chunk.Masked()))
}

// Masked returns the chunk with its secrets overwritten, byte for byte, so that offsets
// keep their meaning. A [Labeller] makes text for people out of it.
func (c Chunk) Masked() Chunk {
	if len(c.Secrets) == 0 {
		return c
	}
	c.Data, c.Secrets, c.Hidden = bytes.Clone(c.Data), disjoint(c.Secrets, len(c.Data)), true
	for _, span := range c.Secrets {
		for i := span.From; i < span.To; i++ {
			c.Data[i] = '*'
		}
	}
	return c
}

// disjoint orders spans, cuts them to a size, and joins those that overlap under the
// name of the first. They come from a guest, so they may be anything.
func disjoint(spans []Span, size int) (joined []Span) {
	inOrder := func(a, b Span) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To)) }
	for _, span := range slices.SortedStableFunc(slices.Values(spans), inOrder) {
		from, to := max(span.From, 0), min(span.To, size)
		if last := len(joined) - 1; last >= 0 && from < joined[last].To {
			joined[last].To = max(joined[last].To, to)
		} else if from < to {
			joined = append(joined, Span{From: from, To: to, Name: fitForLabel(span.Name)})
		}
	}
	return joined
}

func fitForLabel(name string) string {
	const maxName = 64
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, name[:min(len(name), maxName)])
}

// Labeller writes a label such as "[masked: API_KEY]" in place of each secret that
// [Chunk.Masked] has overwritten. A secret that spans several chunks gets one label.
type Labeller struct {
	// ending holds, for each stream, the label that its text so far ends with.
	ending [Streams]string
}

// Text takes the next chunk of a process. Its length need not be that of the chunk's data.
func (l *Labeller) Text(c Chunk) []byte {
	ending := &l.ending[c.Stream.Known()]
	if !c.Hidden {
		*ending = ""
		return c.Data
	}
	var text []byte
	at := 0
	for _, span := range disjoint(c.Secrets, len(c.Data)) {
		label := "[masked: " + span.Name + "]"
		if span.Name == "" {
			label = "[masked]"
		}
		if span.From > at || label != *ending {
			text = append(text, c.Data[at:span.From]...)
			text = append(text, label...)
		}
		at, *ending = span.To, label
	}
	if at < len(c.Data) {
		*ending = ""
	}
	return append(text, c.Data[at:]...)
}
