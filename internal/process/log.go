package process

import (
	"bytes"
	"slices"
	"sort"
	"time"
)

// Stream is one of a process's outputs. A terminal has only the first.
type Stream uint8

// The streams.
const (
	Stdout Stream = iota
	Stderr
	// Results is what a cell shows, as lines of JSON.
	Results
	// Streams is how many there are.
	Streams
)

// KeptResults is the least that a [Log] keeps of the start of a cell's results, since a chart is of no use in part.
const KeptResults = 4 << 20

// Known returns the stream, unless a guest has named one that there is not.
func (s Stream) Known() Stream { return min(s, Streams-1) }

// MaxChunk bounds the data of one chunk.
const MaxChunk = 32 << 10

// Chunk is some output.
type Chunk struct {
	// Offset counts the bytes of all streams before it.
	Offset int64
	Stream Stream `json:",omitzero"`
	// At is the time since the process started.
	At   time.Duration `json:",omitzero"`
	Data []byte
	// Secrets are the places in Data that hold a secret. One that began in an earlier
	// chunk of the stream starts below zero.
	Secrets []Span `json:",omitempty"`
	// Hidden means that those places have been overwritten.
	Hidden bool `json:",omitempty"`
}

// End is the offset that follows the chunk.
func (c Chunk) End() int64 { return c.Offset + int64(len(c.Data)) }

// From returns what the chunk has from an offset on.
func (c Chunk) From(offset int64) Chunk {
	skip := int(min(max(offset-c.Offset, 0), int64(len(c.Data))))
	if skip > 0 {
		c.Offset, c.Data, c.Secrets = c.Offset+int64(skip), c.Data[skip:], slices.Clone(c.Secrets)
		for i, span := range c.Secrets {
			c.Secrets[i] = span.shifted(-skip)
		}
		c.Secrets = slices.DeleteFunc(c.Secrets, func(span Span) bool { return span.To <= 0 })
	}
	return c
}

// Log keeps both ends of each stream: its first Head bytes, and at least its last
// Tail bytes, unless those came in very small pieces.
type Log struct {
	Head, Tail int
	streams    [Streams]streamLog
	// end is the offset that follows the last chunk.
	end int64
}

type streamLog struct {
	// chunks are the head's, of which there are headChunks, and then the tail's.
	chunks             []Chunk
	headChunks         int
	headSize, tailSize int
}

const (
	// Output that comes within joinWithin is kept as one chunk.
	joinWithin = 20 * time.Millisecond
	// maxChunks bounds each end of a stream that dribbles.
	maxChunks = 8192
)

// Append adds the next chunk, whose data it copies.
func (l *Log) Append(c Chunk) {
	s := &l.streams[c.Stream.Known()]
	// After a gap, the chunk says nothing about what came before, and what was unsure stays masked.
	follows := c.Offset == l.end
	s.settle(!follows)
	for _, span := range c.Secrets {
		if follows {
			s.markBack(span)
		}
	}
	l.end = c.End()
	head := l.Head
	if c.Stream == Results {
		head = max(head, KeptResults)
	}
	if room := head - s.headSize; room > 0 && s.headChunks == len(s.chunks) && s.headChunks < maxChunks {
		first := c
		first.Data = c.Data[:min(room, len(c.Data))]
		s.add(first, 0)
		s.headChunks, s.headSize, c = len(s.chunks), s.headSize+len(first.Data), c.From(first.End())
	}
	if len(c.Data) == 0 {
		return
	}
	s.add(c, s.headChunks)
	s.tailSize += len(c.Data)
	for s.tailSize-len(s.chunks[s.headChunks].Data) >= l.Tail || len(s.chunks)-s.headChunks > maxChunks {
		s.tailSize -= len(s.chunks[s.headChunks].Data)
		s.chunks = slices.Delete(s.chunks, s.headChunks, s.headChunks+1)
	}
}

// add joins c to the last chunk, if that is at or after from and c follows on it.
func (s *streamLog) add(c Chunk, from int) {
	if n := len(s.chunks); n > from {
		last := &s.chunks[n-1]
		adjoins := last.End() == c.Offset && c.At-last.At < joinWithin && last.Hidden == c.Hidden
		if adjoins && len(last.Data)+len(c.Data) <= MaxChunk {
			for _, span := range c.Secrets {
				last.Secrets = append(last.Secrets, span.shifted(len(last.Data)))
			}
			last.Data = append(last.Data, c.Data...)
			return
		}
	}
	c.Data, c.Secrets = bytes.Clone(c.Data), slices.Clone(c.Secrets)
	s.chunks = append(s.chunks, c)
}

// markBack marks the part of a span that lies before the next chunk.
func (s *streamLog) markBack(span Span) {
	for i := len(s.chunks) - 1; i >= 0 && span.From < 0; i-- {
		c := &s.chunks[i]
		span = span.shifted(len(c.Data))
		c.Secrets = append(c.Secrets, span)
	}
}

// settle makes secrets of the stream's unsure spans, or drops them.
func (s *streamLog) settle(asSecret bool) {
	unsure := func(span Span) bool { return span.Unsure }
	for i := len(s.chunks) - 1; i >= 0 && slices.ContainsFunc(s.chunks[i].Secrets, unsure); i-- {
		var settled []Span // A reader may still hold the old slice.
		for _, span := range s.chunks[i].Secrets {
			if asSecret || !span.Unsure {
				span.Unsure = false
				settled = append(settled, span)
			}
		}
		s.chunks[i].Secrets = settled
	}
}

// Next returns the first output that is kept at or after an offset. It must not be changed.
func (l *Log) Next(offset int64) (next Chunk, found bool) {
	for _, s := range l.streams {
		i := sort.Search(len(s.chunks), func(i int) bool { return s.chunks[i].End() > offset })
		if i < len(s.chunks) && (!found || s.chunks[i].Offset < next.Offset) {
			next, found = s.chunks[i], true
		}
	}
	return next.From(offset), found
}

// Size returns the bytes that are kept.
func (l *Log) Size() (size int) {
	for _, s := range l.streams {
		size += s.headSize + s.tailSize
	}
	return size
}

// Masked returns all that is kept, in order, with its secrets overwritten.
func (l *Log) Masked() (chunks []Chunk) {
	// Names take room, so secrets beyond this many stay as asterisks.
	named := 4096
	for c, found := l.Next(0); found; c, found = l.Next(c.End()) {
		masked := c.Masked()
		masked.Secrets = masked.Secrets[:min(len(masked.Secrets), named)]
		named -= len(masked.Secrets)
		chunks = append(chunks, masked)
	}
	return chunks
}
