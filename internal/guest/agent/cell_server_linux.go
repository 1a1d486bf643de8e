package agent

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// An image may run E2B's own server for cells. It gets those that no kernel of ours can run.

// maxServerLine bounds a line of its answer.
const maxServerLine = 32 << 20

var (
	serverAddress = fmt.Sprint("localhost:", process.InterpreterPort)
	serverClient  = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
)

func hasOwnServer() bool {
	conn, err := net.DialTimeout("tcp", serverAddress, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func callServer(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+serverAddress+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := serverClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 1000))
		return nil, fmt.Errorf("the image's server answered %d: %s", resp.StatusCode, why)
	}
	return resp.Body, nil
}

func dropAtServer(ctx context.Context, serversID string) {
	if answer, err := callServer(ctx, http.MethodDelete, "/contexts/"+url.PathEscape(serversID), nil); err == nil {
		_ = answer.Close()
	}
}

// passCellOn interrupts a cell by hanging up, which is how that server expects it.
func (h *host) passCellOn(c *child) process.Exit {
	const noProcess = -1
	_ = h.beginStepOf(c, func() (int, error) { return noProcess, nil })
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-c.cell.interrupted:
		case <-c.cell.context.dropped:
		case <-ctx.Done():
		}
	}()
	end := &process.CellEnd{Ran: true}
	err := c.askServer(ctx, end)
	switch {
	case ctx.Err() != nil:
		c.printError("Interrupted", "the cell was interrupted")
		return process.Exit{Code: interruptedCode, Cell: end}
	case err != nil:
		end.Error = "UnexpectedEndOfExecution"
		c.printError(end.Error, err.Error())
	}
	if end.Error != "" {
		return process.Exit{Code: 1, Cell: end}
	}
	return process.Exit{Cell: end}
}

func (c *child) askServer(ctx context.Context, end *process.CellEnd) error {
	spec, queue := c.cell.spec, c.cell.context
	var request process.CellRequest
	if err := json.Unmarshal(spec.Cell.Request, &request); err != nil {
		return err
	}
	// That server would ask E2B's daemon for the sandbox's env.
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	maps.Copy(env, request.Env)
	request.Env = env
	end.FoundLost = spec.Cell.HadState && queue.count == 0
	// Each language's default context has that language's name, and is the server's default too.
	if string(spec.Cell.Context) != spec.Cell.Language {
		if err := queue.makeAtServer(ctx, spec); err != nil {
			return err
		}
		request.Language, request.Context = "", queue.serversID
	}
	body, _ := json.Marshal(request) // It always marshals.
	answer, err := callServer(ctx, http.MethodPost, "/execute", body)
	if err != nil {
		return err
	}
	defer answer.Close()
	queue.count++
	c.printBegun(queue.count, end.FoundLost)
	return c.printServersLines(answer, end)
}

func (queue *cellContext) makeAtServer(ctx context.Context, spec process.Spec) error {
	if queue.serversID != "" {
		return nil
	}
	body, _ := json.Marshal(map[string]string{"language": spec.Cell.Language, "cwd": string(spec.Dir)}) // It always marshals.
	answer, err := callServer(ctx, http.MethodPost, "/contexts", body)
	if err != nil {
		return err
	}
	defer answer.Close()
	var made struct{ ID string }
	err = json.NewDecoder(io.LimitReader(answer, 1<<20)).Decode(&made)
	queue.serversID = made.ID
	return err
}

func (c *child) printServersLines(answer io.Reader, end *process.CellEnd) error {
	lines := bufio.NewScanner(answer)
	lines.Buffer(nil, maxServerLine)
	for lines.Scan() {
		var line struct{ Type, Text, Name string }
		_ = json.Unmarshal(lines.Bytes(), &line) // Clients too pass over what they do not know.
		switch line.Type {
		case "stdout":
			c.print(process.Stdout, []byte(line.Text))
		case "stderr":
			c.print(process.Stderr, []byte(line.Text))
		case "error":
			end.Error = cmp.Or(line.Name, "Error")
			fallthrough
		case "result":
			c.print(process.Results, lines.Bytes())
			c.print(process.Results, []byte("\n"))
		}
	}
	return lines.Err()
}
