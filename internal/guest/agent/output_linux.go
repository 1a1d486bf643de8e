package agent

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

const (
	// keptBytes are kept of each end of each stream.
	keptBytes = 1 << 20
	// patience is how long a process waits for a paced reader, before it counts as stalled.
	patience = time.Second
	// A process that must lose no output waits longer than a server does for its client, and
	// for a first reader to come.
	longPatience, firstReader = 3 * time.Minute, 10 * time.Second
	// maxUnread is under the number of chunks that a log keeps.
	maxUnread = 4096
	// Output past floodAfter is mostly dropped, unless a paced reader takes it. At full speed it would keep
	// every core from the other commands. So it is taken at floodRate bytes a second, and sent to others at sampleRate.
	floodAfter, floodRate, sampleRate = 16 << 20, 256 << 20, 4 << 20
)

// output is what a process has printed, and those who follow it.
type output struct {
	mu      sync.Mutex
	log     process.Log
	total   int64
	exit    *process.Exit
	readers []*reader
	// lossless makes it wait longer. expected then stands for the reader who is still to come.
	lossless bool
	expected *reader
	// owed is rest that a flood has yet to take.
	owed time.Duration
	// changed is closed, and replaced, when there is more or a reader moves on.
	changed chan struct{}
}

type reader struct {
	offset  int64
	stalled bool
	// unread counts the chunks since it last had them all.
	unread int
}

func newOutput(lossless bool) *output {
	o := &output{log: process.Log{Head: keptBytes, Tail: keptBytes}, changed: make(chan struct{}), lossless: lossless}
	if lossless {
		o.expected = &reader{}
		o.readers = append(o.readers, o.expected)
		time.AfterFunc(firstReader, func() { o.leave(o.expected) })
	}
	return o
}

func (o *output) leave(r *reader) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.readers = slices.DeleteFunc(o.readers, func(other *reader) bool { return other == r })
	o.announce()
}

// stopWaiting, which needs the lock, lets a process that is killed end at once.
func (o *output) stopWaiting() {
	for _, r := range o.readers {
		r.stalled = true
	}
	o.announce()
}

func (o *output) announce() {
	close(o.changed)
	o.changed = make(chan struct{})
}

func (o *output) hasEnded() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.exit != nil
}

func (o *output) size() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.log.Size()
}

// restAfter returns how long to leave the process's pipe alone after some bytes.
func (o *output) restAfter(bytes int) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.total < floodAfter || slices.ContainsFunc(o.readers, func(r *reader) bool { return !r.stalled }) {
		return 0
	}
	// A shorter sleep would last this long anyway.
	const shortest = time.Millisecond
	if o.owed += time.Duration(bytes) * time.Second / floodRate; o.owed < shortest {
		return 0
	}
	rest := o.owed
	o.owed = 0
	return rest
}

func (o *output) append(chunk process.Chunk) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wait, lead := patience, int64(keptBytes-2*process.MaxChunk)
	if o.lossless {
		wait, lead = longPatience, keptBytes/2
	}
	behind := func(r *reader) bool {
		return !r.stalled && (o.total-r.offset > lead || o.lossless && r.unread > maxUnread)
	}
	for until := time.Now().Add(wait); slices.ContainsFunc(o.readers, behind); {
		changed := o.changed
		o.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(time.Until(until)):
		}
		o.mu.Lock()
		for _, r := range o.readers {
			r.stalled = r.stalled || behind(r) && time.Now().After(until)
		}
	}
	chunk.Offset = o.total
	o.log.Append(chunk)
	o.total = chunk.End()
	for _, r := range o.readers {
		r.unread++
	}
	o.announce()
}

func (o *output) end(exit process.Exit) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exit = &exit
	o.announce()
}

// follow writes a line of JSON for each chunk, and then the exit.
func (o *output) follow(ctx context.Context, how process.Follow, to flushed) {
	r := &reader{offset: how.From, stalled: !how.Paced}
	o.mu.Lock()
	o.readers = append(o.readers, r)
	o.mu.Unlock()
	defer o.leave(r)
	if how.Paced && o.lossless {
		o.leave(o.expected)
	}
	for lines := json.NewEncoder(to.ResponseWriter); ; {
		message, changed := o.next(r)
		if message == (process.Message{}) {
			to.flush()
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		} else if lines.Encode(message) != nil || message.Exit != nil {
			return
		} else if !how.Paced && message.Chunk.Offset > floodAfter && !o.hasEnded() {
			time.Sleep(time.Duration(len(message.Chunk.Data)) * time.Second / sampleRate)
		}
	}
}

func (o *output) next(r *reader) (process.Message, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	chunk, found := o.log.Next(r.offset)
	if !found {
		return process.Message{Exit: o.exit}, o.changed
	}
	if chunk.End() == o.total {
		r.unread = 0
	}
	if r.offset = chunk.End(); !r.stalled {
		o.announce()
	}
	return process.Message{Chunk: &chunk}, o.changed
}
