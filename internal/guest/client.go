package guest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxAnswer bounds one line or answer of a guest.
const maxAnswer = 512 << 10

// Client is one sandbox's guest. It is a [sandbox.Host].
type Client struct {
	pool *Pool
	id   sandbox.ID
}

type call struct {
	method, path string
	body         []byte
	// stream is a body that can be sent only once. Other calls are safe to repeat.
	stream io.Reader
	// start starts a guest where none runs.
	start bool
	// whilePaused is for the calls that freeze and thaw.
	whilePaused bool
	// harmless is for a call that may as well arrive after a pause has ended.
	harmless bool
	// answerLimit replaces maxAnswer.
	answerLimit int64
}

var (
	errMissing = errors.New("no such file or folder")
	errExists  = errors.New("it exists already")
)

// do repeats a call once, since a guest may have left for idleness a moment ago.
func (c Client) do(ctx context.Context, call call) (io.ReadCloser, error) {
	check := c.pool.provider.CheckEachCall && !call.whilePaused && (!call.harmless || !c.pool.justChecked(c.id))
	if check {
		if err := c.pool.provider.Running(ctx, c.id); err != nil {
			return nil, err
		}
	}
	for again := call.stream == nil; ; again = false {
		l, err := c.pool.link(ctx, c.id, call.start)
		if err != nil {
			return nil, err
		}
		if check {
			l.checked.Store(time.Now().UnixNano())
		}
		req, err := http.NewRequestWithContext(ctx, call.method, "http://guest"+call.path, cmp.Or[io.Reader](call.stream, bytes.NewReader(call.body)))
		if err != nil {
			return nil, err
		}
		resp, err := l.conn.RoundTrip(req)
		switch {
		case err == nil && resp.StatusCode == http.StatusOK:
			return resp.Body, nil
		case err == nil:
			return nil, refusalOf(resp)
		case !again || ctx.Err() != nil:
			return nil, c.explain(ctx, err)
		}
		c.pool.drop(c.id, l)
	}
}

func refusalOf(resp *http.Response) error {
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 500))
	message := strings.ToValidUTF8(strings.TrimSpace(string(text)), "?")
	switch resp.StatusCode {
	case http.StatusNotFound:
		return process.ErrUnknown
	case http.StatusGone:
		return errMissing
	case http.StatusConflict:
		return errExists
	case http.StatusBadRequest:
		return errs.Invalid("%s", message)
	case http.StatusInsufficientStorage:
		return errs.Errorf(errs.CodeDiskFull, "the sandbox's disk is full: %s", message).WithRemedy("Remove files from it, and try again.")
	}
	return fmt.Errorf("the sandbox's guest answered %d: %s", resp.StatusCode, message)
}

// explain asks the provider whether a pause or a loss broke the connection.
func (c Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if why := c.pool.provider.Running(ctx, c.id); errors.Is(why, sandbox.ErrGone) || errors.Is(why, sandbox.ErrPaused) {
		return why
	}
	return fmt.Errorf("the connection to the sandbox's guest broke: %w", err)
}

func (c Client) send(ctx context.Context, call call) error {
	body, err := c.do(ctx, call)
	if err == nil {
		_ = body.Close()
	}
	return err
}

func ask[T any](ctx context.Context, c Client, call call) (answer T, err error) {
	body, err := c.do(ctx, call)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, cmp.Or(call.answerLimit, maxAnswer))).Decode(&answer); err != nil {
		return answer, c.explain(ctx, err)
	}
	return answer, nil
}

func processPath(id process.ID, rest string, args ...any) string {
	return "/processes/" + url.PathEscape(string(id)) + fmt.Sprintf(rest, args...)
}

// unknownIfAbsent is for calls about a process: with no guest, there is none.
func unknownIfAbsent(err error) error {
	if errors.Is(err, sandbox.ErrNoGuest) {
		return process.ErrUnknown
	}
	return err
}

// Start implements [sandbox.Host].
func (c Client) Start(ctx context.Context, id process.ID, spec process.Spec) (process.Status, error) {
	body, _ := json.Marshal(spec) // It always marshals.
	answer, err := c.do(ctx, call{method: http.MethodPut, path: processPath(id, ""), body: body, start: true})
	var status process.Status
	if errors.Is(err, errMissing) {
		return status, workspace.FileNotFound(workspace.Path(spec.Dir))
	} else if err == nil {
		defer answer.Close()
		_ = json.NewDecoder(io.LimitReader(answer, maxAnswer)).Decode(&status) // An older guest says nothing.
	}
	return status, err
}

// Status implements [sandbox.Host].
func (c Client) Status(ctx context.Context, id process.ID) (process.Status, error) {
	status, err := ask[process.Status](ctx, c, call{method: http.MethodGet, path: processPath(id, "/status")})
	return status, unknownIfAbsent(err)
}

// Follow implements [sandbox.Host].
func (c Client) Follow(ctx context.Context, id process.ID, how process.Follow, visit func(process.Chunk) error) (process.Exit, error) {
	path := processPath(id, "?from=%d", how.From)
	if how.Paced {
		path += "&paced"
	}
	body, err := c.do(ctx, call{method: http.MethodGet, path: path, harmless: true})
	if err != nil {
		return process.Exit{}, unknownIfAbsent(err)
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxAnswer)
	for offset := how.From; lines.Scan(); {
		var m process.Message
		switch err := json.Unmarshal(lines.Bytes(), &m); {
		case err != nil:
			return process.Exit{}, c.explain(ctx, err)
		case m.Exit != nil:
			return believable(*m.Exit), nil
		case m.Chunk == nil || m.Chunk.Offset < offset || m.Chunk.End() <= m.Chunk.Offset || len(m.Chunk.Data) > process.MaxChunk || m.Chunk.Stream > process.Stderr:
			return process.Exit{}, errors.New("the sandbox's guest sent output out of order")
		}
		if err := visit(*m.Chunk); err != nil {
			return process.Exit{}, err
		}
		offset = m.Chunk.End()
	}
	return process.Exit{}, c.explain(ctx, cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}

func believable(exit process.Exit) process.Exit {
	switch exit.Cause {
	case "", process.CauseTimeout, process.CauseOutOfMemory, process.CauseIdle, process.CauseHangUp, process.CauseRemoved:
	default:
		exit.Cause = process.CauseSignal
	}
	exit.Code, exit.Took = exit.Code&0xff, max(exit.Took, 0)
	return exit
}

// Input implements [sandbox.Host].
func (c Client) Input(ctx context.Context, id process.ID, data io.Reader, last bool) error {
	path := processPath(id, "/input")
	if last {
		path += "?close"
	}
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: path, stream: io.NopCloser(data)}))
}

// Signal implements [sandbox.Host].
func (c Client) Signal(ctx context.Context, id process.ID, signal process.Signal, cause process.Cause) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: processPath(id, "/signal?name=%s&cause=%s", signal, cause)}))
}

// Resize implements [sandbox.Host].
func (c Client) Resize(ctx context.Context, id process.ID, size process.Size) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: processPath(id, "/size?cols=%d&rows=%d", size.Cols, size.Rows)}))
}

// Release implements [sandbox.Host].
func (c Client) Release(ctx context.Context, id process.ID) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodDelete, path: processPath(id, ""), harmless: true}))
}

// Resources implements [sandbox.Host].
func (c Client) Resources(ctx context.Context, start bool) (process.Resources, error) {
	r, err := ask[process.Resources](ctx, c, call{method: http.MethodGet, path: "/resources", start: start})
	r.Processes, r.Folders = r.Processes[:min(len(r.Processes), process.MaxProcesses)], r.Folders[:min(len(r.Folders), process.MaxFolders)]
	r.Ports, r.Memory, r.Disk = r.Ports[:min(len(r.Ports), process.MaxPorts)], max(r.Memory, 0), max(r.Disk, 0)
	return r, err
}

// Dial implements [sandbox.Host]. The connection outlives ctx.
func (c Client) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	upload, sent := io.Pipe()
	body, err := c.do(life, call{method: http.MethodPost, path: fmt.Sprint("/ports/", port), stream: upload, start: true})
	if err != nil {
		hangUp()
		return nil, err
	}
	return streamConn{body, tunnelWriter{sent, hangUp}}, nil
}

type tunnelWriter struct {
	*io.PipeWriter
	hangUp context.CancelFunc
}

func (w tunnelWriter) Close() error {
	defer w.hangUp()
	return w.PipeWriter.Close()
}

// Freeze stops or continues every process of a local sandbox.
func (c Client) Freeze(ctx context.Context, frozen bool) error {
	path := "/thaw"
	if frozen {
		path = "/freeze"
	}
	if err := c.send(ctx, call{method: http.MethodPost, path: path, whilePaused: true}); !errors.Is(err, sandbox.ErrNoGuest) {
		return err
	}
	return nil
}
