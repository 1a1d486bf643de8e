package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
)

const (
	eventStream = "text/event-stream"
	// heartbeat is short enough for proxies and clients that drop a quiet response.
	heartbeat = 15 * time.Second
)

func (a *router) followOutput(r *server.Request, in *struct {
	CommandParams
	From   int64  `header:"Last-Event-ID" minimum:"0" doc:"Go on after the event with this id."`
	Follow bool   `query:"follow" default:"true" doc:"With false, the stream ends with what has been printed so far, and the command may still run."`
	Reason string `query:"reason" doc:"Why, for the audit."`
}) error {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil {
		return err
	}
	output, err := command.OpenOutput(r.Ctx())
	if err != nil {
		return err
	}
	if !in.Follow {
		output = command.SoFar(output)
	}
	watched, done := r.Transfer()
	defer done()
	ctx, release := a.server.UntilClosing(watched)
	var beats sync.WaitGroup
	defer beats.Wait()
	defer release()

	r.Deliver("", server.Delivery{ContentType: eventStream})
	r.Response().Header().Set("X-Accel-Buffering", "no") // For nginx, which would hold the events back.
	events := &outputEvents{r: r, offset: in.From}
	if err := events.beat(); err != nil {
		return err
	}
	beats.Go(func() { events.keepAlive(ctx) })
	run, err := output(ctx, in.From, events.add)
	if err != nil {
		return err
	}
	return cmp.Or(events.flushPartial(), events.send("exit", events.offset, commandRunJSONOf(run)))
}

// outputEvents writes output as server-sent events, whose ids are offsets.
type outputEvents struct {
	r       *server.Request
	writing sync.Mutex
	offset  int64
	// partial holds, for each stream, the start of a character whose end has yet to come.
	partial [2][]byte
	labels  process.Labeller
}

type textJSON struct {
	Text string `json:"text"`
	// Exact is given only where JSON's text cannot hold the bytes.
	Exact []byte `json:"base64,omitempty"`
}

func textJSONOf(printed []byte) textJSON {
	if utf8.Valid(printed) {
		return textJSON{Text: string(printed)}
	}
	return textJSON{Text: string(printed), Exact: printed}
}

type gapJSON struct {
	Bytes int64 `json:"bytes"`
}

var streamNames = [2]string{process.Stdout: "stdout", process.Stderr: "stderr"}

func (e *outputEvents) add(chunk process.Chunk) error {
	if chunk.Offset > e.offset {
		e.partial = [2][]byte{}
		if err := e.send("gap", chunk.Offset, gapJSON{chunk.Offset - e.offset}); err != nil {
			return err
		}
	}
	stream := chunk.Stream
	if stream >= process.Results {
		e.offset = chunk.End() // A cell's results have a call of their own.
		return nil
	}
	text, rest := process.CutPartialRune(append(e.partial[stream], e.labels.Text(chunk)...))
	if e.offset, e.partial[stream] = chunk.End(), rest; len(text) == 0 {
		return nil
	}
	return e.send(streamNames[stream], e.offset-int64(len(rest)), textJSONOf(text))
}

func (e *outputEvents) flushPartial() (err error) {
	for stream, rest := range e.partial {
		if len(rest) > 0 && err == nil {
			err = e.send(streamNames[stream], e.offset, textJSONOf(rest))
		}
	}
	return err
}

func (e *outputEvents) send(name string, id int64, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	return e.write(fmt.Appendf(nil, "id: %d\nevent: %s\ndata: %s\n\n", id, name, encoded))
}

func (e *outputEvents) beat() error { return e.write([]byte(":\n\n")) }

func (e *outputEvents) keepAlive(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
			_ = e.beat() // A broken connection ends the request.
		}
	}
}

func (e *outputEvents) write(data []byte) error {
	e.writing.Lock()
	defer e.writing.Unlock()
	return e.r.Push(data)
}
