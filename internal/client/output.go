package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/tmaxmax/go-sse"
)

// outagePatience outlasts a restart of the server, through which a command goes on.
const outagePatience = time.Minute

// afterBreak keeps a stream that breaks at once from being asked for without pause.
const afterBreak = 200 * time.Millisecond

// Command is a command's record.
type Command struct {
	ID          string    `json:"id"`
	Line        string    `json:"command"`
	State       string    `json:"state"`
	Started     time.Time `json:"started"`
	ExitCode    *int      `json:"exit_code"`
	Cause       string    `json:"cause"`
	Error       string    `json:"error"`
	SignalledBy string    `json:"signalled_by"`
	Reason      string    `json:"reason"`
	Background  bool      `json:"background"`
	Terminal    bool      `json:"terminal"`
}

// Running reports whether it has yet to end.
func (c Command) Running() bool { return c.State == "running" }

// Output is where a command's output goes.
type Output struct {
	Stdout io.Writer
	Stderr io.Writer
	// Gap is told of bytes that were not kept.
	Gap func(bytes int64)
}

// Follow copies a command's output until its end, and goes on where it was after a broken connection.
func (c *Client) Follow(ctx context.Context, commandPath string, query url.Values, to Output) (Reply[Command], error) {
	f := follower{client: c, request: Request{Path: commandPath + "/output", Query: query}, to: to}
	// Each break begins a new wait, since a quiet command may outlive many restarts.
	for {
		resp, err := ThroughOutage(ctx, true, func() (*http.Response, error) { return f.open(ctx) }) //nolint:bodyclose // read closes it.
		if err != nil {
			return Reply[Command]{}, err
		}
		end, err := f.read(resp.Body)
		if !errors.Is(err, errBroken) || ctx.Err() != nil {
			return end, err
		}
		time.Sleep(afterBreak)
	}
}

// ThroughOutage repeats a call while the server is down, if asked to be patient.
func ThroughOutage[T any](ctx context.Context, patient bool, call func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		result, err := call()
		problem, answered := errors.AsType[*Problem](err)
		if err != nil && (!patient || answered && problem.Status <= http.StatusNotImplemented) {
			return result, backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithMaxElapsedTime(outagePatience))
}

var errBroken = errors.New("the stream of output broke")

type follower struct {
	client  *Client
	request Request
	to      Output
	lastID  string
}

type piece struct {
	Text  string `json:"text"`
	Exact []byte `json:"base64"`
	Gap   int64  `json:"bytes"`
}

func (f *follower) open(ctx context.Context) (*http.Response, error) {
	f.request.Header = http.Header{"Last-Event-Id": {cmp.Or(f.lastID, "0")}}
	return f.client.Do(ctx, f.request)
}

func (f *follower) read(events io.ReadCloser) (end Reply[Command], _ error) {
	const longestEvent = 16 << 20
	defer events.Close()
	for event, err := range sse.Read(events, &sse.ReadConfig{MaxEventSize: longestEvent}) {
		if err != nil {
			break
		}
		if event.Type == "exit" {
			err := json.Unmarshal([]byte(event.Data), &end)
			return end, err
		}
		var p piece
		if json.Unmarshal([]byte(event.Data), &p) != nil {
			break
		}
		if err := f.pass(event.Type, p); err != nil {
			return end, err
		}
		f.lastID = event.LastEventID
	}
	return end, errBroken
}

func (f *follower) pass(kind string, p piece) (err error) {
	if p.Exact == nil {
		p.Exact = []byte(p.Text)
	}
	switch kind {
	case "stdout":
		_, err = f.to.Stdout.Write(p.Exact)
	case "stderr":
		_, err = f.to.Stderr.Write(p.Exact)
	case "gap":
		f.to.Gap(p.Gap)
	}
	return err
}
