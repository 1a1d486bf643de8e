package guest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type startRequest struct {
	Process struct {
		Cmd  string            `json:"cmd"`
		Args []string          `json:"args"`
		Envs map[string]string `json:"envs"`
		Cwd  string            `json:"cwd"`
	} `json:"process"`
	Tag   string `json:"tag"`
	Stdin *bool  `json:"stdin"`
}

type (
	event struct {
		Start     *startEvent `json:"start,omitempty"`
		Data      *dataEvent  `json:"data,omitempty"`
		End       *endEvent   `json:"end,omitempty"`
		Keepalive *struct{}   `json:"keepalive,omitempty"`
	}
	startEvent struct {
		PID int `json:"pid"`
	}
	dataEvent struct {
		Stdout []byte `json:"stdout,omitempty"`
		Stderr []byte `json:"stderr,omitempty"`
	}
	endEvent struct {
		ExitCode int    `json:"exitCode,omitempty"`
		Exited   bool   `json:"exited,omitempty"`
		Status   string `json:"status"`
		Error    string `json:"error,omitempty"`
	}
	// message is an event, or what closes the stream.
	message struct {
		Event *event    `json:"event,omitempty"`
		Error *rpcError `json:"error,omitempty"`
	}
)

type process struct {
	tag            string
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr io.ReadCloser
	// events is closed after the end event.
	events chan event
}

// processes are the ones that run.
type processes struct {
	mu      sync.Mutex
	running []*process
}

func (t *processes) start(w http.ResponseWriter, r *http.Request) {
	const streamType = "application/connect+json"
	if r.Header.Get("Content-Type") != streamType {
		w.WriteHeader(http.StatusUnsupportedMediaType)
		return
	}
	w.Header().Set("Content-Type", streamType)
	// The deadline outlives the request: hanging up kills nothing.
	deadline, cancel := context.WithCancel(context.Background())
	defer cancel()
	if ms, _ := strconv.Atoi(r.Header.Get("Connect-Timeout-Ms")); ms > 0 {
		defer time.AfterFunc(time.Duration(ms)*time.Millisecond, cancel).Stop()
	}
	p, failure := t.launch(deadline, r)
	if failure == nil {
		failure = p.relay(deadline, w, r)
	}
	send(w, message{Error: failure})
}

func send(w http.ResponseWriter, m message) {
	body, _ := json.Marshal(m) // These types always marshal.
	head := []byte{0}
	if m.Event == nil {
		head[0] = 2
	}
	_, _ = w.Write(append(binary.BigEndian.AppendUint32(head, uint32(len(body))), body...))
	_ = http.NewResponseController(w).Flush()
}

// relay reads the output to its end even when nobody listens any more.
func (p *process) relay(deadline context.Context, w http.ResponseWriter, r *http.Request) *rpcError {
	idle := 90 * time.Second
	if seconds, _ := strconv.Atoi(r.Header.Get("Keepalive-Ping-Interval")); seconds > 0 {
		idle = time.Duration(seconds) * time.Second
	}
	var failure *rpcError
	for {
		select {
		case e, more := <-p.events:
			if !more {
				return failure
			}
			if deadline.Err() != nil {
				failure = fail("deadline_exceeded", "context deadline exceeded")
				continue
			}
			send(w, message{Event: &e})
		case <-time.After(idle):
			send(w, message{Event: &event{Keepalive: &struct{}{}}})
		}
	}
}

func (t *processes) launch(deadline context.Context, r *http.Request) (*process, *rpcError) {
	name, _, _ := r.BasicAuth()
	u, failure := findUser(name)
	if failure != nil {
		return nil, failure
	}
	var req startRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) < 5 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-5 || json.Unmarshal(body[5:], &req) != nil {
		return nil, fail("invalid_argument", "protocol error: the request is not one enveloped message")
	}
	// envd starts commands through a shell, in its own process group, and kills
	// only the process that it started.
	cmd := exec.CommandContext(deadline, "/bin/sh", append([]string{"-c", `exec "$@"`, "--", req.Process.Cmd}, req.Process.Args...)...)
	cmd.Dir = u.abs(req.Process.Cwd)
	if _, err := os.Stat(cmd.Dir); os.IsNotExist(err) {
		return nil, fail("invalid_argument", "cwd '%s' does not exist", cmd.Dir)
	}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.home, "USER=" + u.name}
	for key, value := range req.Process.Envs {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	p := &process{tag: req.Tag, cmd: cmd, events: make(chan event, 1)}
	// A pipe that cannot be made shows as a failure to start.
	p.stdout, _ = cmd.StdoutPipe()
	p.stderr, _ = cmd.StderrPipe()
	if req.Stdin == nil || *req.Stdin {
		p.stdin, _ = cmd.StdinPipe()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, fail("invalid_argument", "error starting process: %v", err)
	}
	t.running = append(t.running, p)
	p.events <- event{Start: &startEvent{cmd.Process.Pid}}
	go func() {
		end := p.wait(deadline)
		t.mu.Lock()
		t.running = slices.DeleteFunc(t.running, func(other *process) bool { return other == p })
		t.mu.Unlock()
		p.events <- event{End: &end}
		close(p.events)
	}()
	return p, nil
}

// wait returns when the output has ended too, which a child that holds it delays.
func (p *process) wait(deadline context.Context) endEvent {
	defer context.AfterFunc(deadline, p.dropOutput)()
	var copying sync.WaitGroup
	for _, from := range []io.ReadCloser{p.stdout, p.stderr} {
		copying.Go(func() {
			for {
				chunk := make([]byte, 32<<10)
				n, err := from.Read(chunk)
				if err != nil {
					return
				}
				data := dataEvent{Stdout: chunk[:n]}
				if from == p.stderr {
					data = dataEvent{Stderr: chunk[:n]}
				}
				p.events <- event{Data: &data}
			}
		})
	}
	copying.Wait()
	err := p.cmd.Wait()
	state := p.cmd.ProcessState
	end := endEvent{ExitCode: state.ExitCode(), Exited: state.Exited(), Status: state.String()}
	if err != nil {
		end.Error = err.Error()
	}
	return end
}

func (p *process) dropOutput() {
	p.stdout.Close()
	p.stderr.Close()
}

type processRequest struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
	Signal string `json:"signal"`
	Input  struct {
		Stdin []byte `json:"stdin"`
	} `json:"input"`
}

func (t *processes) with(req processRequest, do func(*process) error) (struct{}, *rpcError) {
	t.mu.Lock()
	i := slices.IndexFunc(t.running, func(p *process) bool {
		return p.cmd.Process.Pid == req.Process.PID || p.tag != "" && p.tag == req.Process.Tag
	})
	if i < 0 {
		t.mu.Unlock()
		return struct{}{}, fail("not_found", "process not found")
	}
	p := t.running[i]
	t.mu.Unlock()
	return struct{}{}, fileError(do(p))
}

func (t *processes) sendSignal(_ user, req processRequest) (struct{}, *rpcError) {
	signal, ok := map[string]syscall.Signal{"SIGNAL_SIGKILL": syscall.SIGKILL, "SIGNAL_SIGTERM": syscall.SIGTERM}[req.Signal]
	if !ok {
		return struct{}{}, fail("invalid_argument", "invalid signal: %s", req.Signal)
	}
	return t.with(req, func(p *process) error {
		defer p.dropOutput()
		return p.cmd.Process.Signal(signal)
	})
}

func (t *processes) sendInput(_ user, req processRequest) (struct{}, *rpcError) {
	return t.with(req, func(p *process) error {
		if p.stdin == nil {
			return os.ErrClosed
		}
		_, err := p.stdin.Write(req.Input.Stdin)
		return err
	})
}

func (t *processes) closeStdin(_ user, req processRequest) (struct{}, *rpcError) {
	return t.with(req, func(p *process) error {
		if p.stdin == nil {
			return nil
		}
		return p.stdin.Close()
	})
}
