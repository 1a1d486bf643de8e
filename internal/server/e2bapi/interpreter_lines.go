package e2bapi

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
)

// stateLostNote is printed, since the protocol has no other way to say it.
const stateLostNote = "Sandboard: this context's earlier variables are gone, because its kernel or its sandbox is new.\n"

// lineJSON is one line of the answer to a cell.
type lineJSON struct {
	Type  string `json:"type"`
	Count int    `json:"execution_count,omitzero"`
	*cell.Result
	*cell.Error
}

type printedJSON struct {
	Type string    `json:"type"`
	Text string    `json:"text"`
	Time time.Time `json:"timestamp"`
}

// cellLines writes the answer to a cell, and keeps it alive while that is silent.
type cellLines struct {
	r   *server.Request
	now func() time.Time

	mu      sync.Mutex
	idle    *time.Timer
	begun   bool
	stopped bool
}

func newCellLines(r *server.Request, now func() time.Time) *cellLines {
	l := &cellLines{r: r, now: now}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle = time.AfterFunc(cellKeepalive, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.stopped {
			_ = pushLine(l, lineJSON{Type: "keepalive"}) // A client that has left ends the call's context.
		}
	})
	return l
}

// pushLine needs the lock.
func pushLine[Line lineJSON | printedJSON](l *cellLines, line Line) error {
	encoded, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if !l.begun {
		l.r.Response().Header().Set("Content-Type", "application/x-ndjson")
		l.r.Response().Header().Set("X-Accel-Buffering", "no")
	}
	l.begun = true
	l.idle.Reset(cellKeepalive)
	return l.r.Push(append(encoded, '\n'))
}

func (l *cellLines) print(stream, text string) error {
	return pushLine(l, printedJSON{Type: stream, Text: text, Time: l.now().UTC()})
}

func (l *cellLines) add(event cell.Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case event.Begun != nil:
		err := pushLine(l, lineJSON{Type: process.CellBegun, Count: event.Begun.Count})
		if err != nil || !event.Begun.StateLost {
			return err
		}
		return l.print("stderr", stateLostNote)
	case event.Result != nil:
		return pushLine(l, lineJSON{Type: "result", Result: event.Result})
	case event.Error != nil:
		return pushLine(l, lineJSON{Type: "error", Error: event.Error})
	case event.Missing > 0:
		return l.print("stderr", cell.MissingNote(event.Missing))
	case event.Stderr != "":
		return l.print("stderr", event.Stderr)
	}
	return l.print("stdout", event.Stdout)
}

// end may be given the reason why the cell has no result.
func (l *cellLines) end(failure *cell.Error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	if failure != nil {
		if err := pushLine(l, lineJSON{Type: "error", Error: failure}); err != nil {
			return err
		}
	}
	return pushLine(l, lineJSON{Type: "end_of_execution"})
}

// stop ends the keepalives, and reports whether the answer has begun.
func (l *cellLines) stop() (begun bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.idle.Stop()
	return l.begun
}
