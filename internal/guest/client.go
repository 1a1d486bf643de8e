package guest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Client is one sandbox's guest. It is a [sandbox.Host].
type Client struct {
	pool *Pool
	id   sandbox.ID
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

// Connect makes sure that the guest runs, and that calls to it need no new connection.
func (c Client) Connect(ctx context.Context) error {
	_, err := c.pool.link(ctx, linkKey{c.id, control}, true)
	return err
}

// ConnectBulk is Connect for a caller who makes only transfers.
func (c Client) ConnectBulk(ctx context.Context) error {
	_, err := c.pool.link(ctx, linkKey{c.id, bulk}, true)
	return err
}

// Start implements [sandbox.Host].
func (c Client) Start(ctx context.Context, id process.ID, spec process.Spec) (process.Status, error) {
	body, _ := json.Marshal(spec) // It always marshals.
	request := call{method: http.MethodPut, path: processPath(id, ""), body: body, start: true}
	status, err := ask[process.Status](ctx, c, request)
	if errors.Is(err, errMissing) {
		return status, workspace.FileNotFound(workspace.Path(spec.Dir))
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
	body, err := c.do(ctx, call{method: http.MethodGet, path: path, lasting: true})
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
			return process.Exit{}, body.explain(err)
		case m.Exit != nil:
			return believable(*m.Exit), nil
		case m.Chunk == nil || m.Chunk.Offset < offset || m.Chunk.End() <= m.Chunk.Offset || len(m.Chunk.Data) > process.MaxChunk || m.Chunk.Stream >= process.Streams:
			return process.Exit{}, errors.New("the sandbox's guest sent output out of order")
		}
		if err := visit(*m.Chunk); err != nil {
			return process.Exit{}, err
		}
		offset = m.Chunk.End()
	}
	return process.Exit{}, body.explain(cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}

// maxProcesses is the most that Linux can run.
const maxProcesses = 1 << 22

func believable(exit process.Exit) process.Exit {
	switch exit.Cause {
	case "", process.CauseTimeout, process.CauseOutOfMemory, process.CauseOutOfDisk, process.CauseIdle, process.CauseHangUp, process.CauseRemoved:
	default:
		exit.Cause = process.CauseSignal
	}
	exit.Code, exit.Took = exit.Code&0xff, max(exit.Took, 0)
	exit.Survivors = min(max(exit.Survivors, 0), maxProcesses)
	return exit
}

// maxKeystrokes is the most input that takes the control lane.
const maxKeystrokes = 4 << 10

// Input implements [sandbox.Host].
func (c Client) Input(ctx context.Context, id process.ID, data io.Reader, last bool) error {
	path := processPath(id, "/input")
	if last {
		path += "?close"
	}
	// Input that a command does not read stalls. Keystrokes are too few for that to matter.
	request := call{method: http.MethodPost, path: path, stream: io.NopCloser(data), lane: bulk}
	if sized, ok := data.(interface{ Len() int }); ok && sized.Len() <= maxKeystrokes {
		request.lane, request.lasting = control, true
	}
	return unknownIfAbsent(c.send(ctx, request))
}

// Signal implements [sandbox.Host].
func (c Client) Signal(ctx context.Context, id process.ID, signal process.Signal, cause process.Cause) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: processPath(id, "/signal?name=%s&cause=%s", signal, cause)}))
}

// Stop implements [sandbox.Host]. A guest of an earlier build ignores the grace, and sends only the TERM.
func (c Client) Stop(ctx context.Context, id process.ID, grace time.Duration) error {
	path := processPath(id, "/signal?name=%s&cause=%s&grace=%d", process.Terminate, process.CauseSignal, grace)
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: path}))
}

// Resize implements [sandbox.Host].
func (c Client) Resize(ctx context.Context, id process.ID, size process.Size) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodPost, path: processPath(id, "/size?cols=%d&rows=%d", size.Cols, size.Rows)}))
}

// Release implements [sandbox.Host].
func (c Client) Release(ctx context.Context, id process.ID) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodDelete, path: processPath(id, ""), harmless: true}))
}

// DropContext implements [sandbox.Host].
func (c Client) DropContext(ctx context.Context, id process.ContextID) error {
	return unknownIfAbsent(c.send(ctx, call{method: http.MethodDelete, path: "/contexts/" + url.PathEscape(string(id))}))
}

// Resources implements [sandbox.Host].
func (c Client) Resources(ctx context.Context, start bool) (process.Resources, error) {
	r, err := ask[process.Resources](ctx, c, call{method: http.MethodGet, path: fmt.Sprint("/resources?looking=", start), start: start})
	r.Processes, r.Folders = r.Processes[:min(len(r.Processes), process.MaxProcesses)], r.Folders[:min(len(r.Folders), process.MaxFolders)]
	r.Ports, r.Memory, r.Disk = r.Ports[:min(len(r.Ports), process.MaxPorts)], max(r.Memory, 0), max(r.Disk, 0)
	r.DiskOutside = min(max(r.DiskOutside, 0), r.Disk)
	for i := range r.Processes {
		r.Processes[i] = believableInfo(r.Processes[i])
	}
	return r, err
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
