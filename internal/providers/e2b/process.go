package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// keepaliveSeconds is under maxSilence, and under the idle limit of most proxies.
	keepaliveSeconds = "25"
	// endGrace is how long a process that has said all gets to end by itself.
	endGrace = 200 * time.Millisecond
	// killAgain covers a kill that arrives before the process has started.
	killAgain = 500 * time.Millisecond
)

// launch describes a shell script to start.
type launch struct {
	script     string
	args       []string
	dir        string
	user       string
	stdin      bool
	repeatable bool
}

type (
	startRequest struct {
		Process processConfig `json:"process"`
		Stdin   bool          `json:"stdin"`
	}
	processConfig struct {
		Cmd  string   `json:"cmd"`
		Args []string `json:"args"`
		Cwd  string   `json:"cwd"`
	}
	// processRequest sends a running process a signal or some input.
	processRequest struct {
		Process selector `json:"process"`
		Signal  string   `json:"signal,omitempty"`
		Input   input    `json:"input,omitzero"`
	}
	selector struct {
		PID int64 `json:"pid,omitempty"`
	}
	input struct {
		Stdin []byte `json:"stdin"`
	}
)

// process is a process in a sandbox, with the stream of its events. A goroutine
// reads that to its end whatever the caller does, because envd before 0.5.17 can
// crash when a client hangs up early.
type process struct {
	w      sandboxClient
	pid    atomic.Int64
	hangUp context.CancelFunc
	// opened gives the result of the request.
	opened chan error
	// events is closed after the end event, or after err is set.
	events chan event
	err    error
}

// start returns a process even with an error, since it may have started.
func (w sandboxClient) start(ctx context.Context, l launch) (*process, error) {
	body, _ := json.Marshal(startRequest{Stdin: l.stdin, Process: processConfig{ // These types always marshal.
		Cmd: "/bin/sh", Args: append([]string{"-c", l.script, "sh"}, l.args...), Cwd: l.dir,
	}})
	return w.follow(ctx, "Start", l, body)
}

func (w sandboxClient) follow(ctx context.Context, method string, l launch, body []byte) (*process, error) {
	detached, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	p := &process{w: w, hangUp: hangUp, opened: make(chan error, 1), events: make(chan event)}
	if ctx.Err() != nil {
		close(p.events)
		return p, context.Cause(ctx)
	}
	header := http.Header{
		"Content-Type": {"application/connect+json"}, "Connect-Protocol-Version": {"1"}, "Keepalive-Ping-Interval": {keepaliveSeconds},
	}
	go p.pump(detached, envdCall{
		method: http.MethodPost, path: "/process.Process/Start", user: l.user, header: header,
		body:       append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...),
		repeatable: l.repeatable,
	})
	select {
	case err := <-p.opened:
		return p, err
	case <-ctx.Done():
		return p, context.Cause(ctx)
	}
}

func (p *process) pump(ctx context.Context, call envdCall) {
	defer close(p.events)
	defer p.hangUp()
	reply, err := p.w.send(ctx, call)
	if p.opened <- err; err != nil {
		p.err = err
		return
	}
	defer reply.Close()
	for stream := (&eventStream{answer: reply}); ; {
		e, err := stream.next()
		if p.err = err; err != nil {
			return
		}
		if e.Start != nil {
			p.pid.Store(e.Start.PID)
		}
		if e.End != nil {
			stream.finish()
		}
		if p.events <- e; e.End != nil {
			return
		}
	}
}

// next is not to be called after the end event.
func (p *process) next(ctx context.Context) (event, error) {
	if ctx.Err() != nil {
		return event{}, context.Cause(ctx)
	}
	select {
	case e, more := <-p.events:
		if !more {
			return event{}, p.err
		}
		return e, nil
	case <-ctx.Done():
		return event{}, context.Cause(ctx)
	}
}

func (p *process) selector() selector { return selector{PID: p.pid.Load()} }

// kill ends the process, but not its children, and makes envd end its stream.
func (p *process) kill() {
	if p.pid.Load() != 0 {
		p.w.cleanUp(context.Background(), "process.Process/SendSignal", processRequest{Process: p.selector(), Signal: "SIGNAL_SIGKILL"})
	}
}

// release discards the rest of the stream in the background. While that lasts it
// calls stop now and then, if that is set. It hangs up only on an envd that
// does not end the stream within a limit.
func (p *process) release(stop func(), limit time.Duration) {
	go func() {
		defer p.hangUp()
		defer time.AfterFunc(limit, p.hangUp).Stop()
		again := time.NewTimer(endGrace)
		defer again.Stop()
		var stopping atomic.Bool
		for {
			select {
			case _, more := <-p.events:
				if !more {
					return
				}
			case <-again.C:
				again.Reset(killAgain)
				if stop != nil && !stopping.Swap(true) {
					go func() {
						defer stopping.Store(false)
						stop()
					}()
				}
			}
		}
	}()
}
