package e2bapi

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
)

// call is what a procedure is given, beside its message.
type call struct {
	app.RunningSandbox
	r *server.Request
}

type callKey struct{}

func callOf(ctx context.Context) call { return ctx.Value(callKey{}).(call) }

// user is whom the client asks to act as.
func (c call) user() string {
	name, _, _ := c.r.Request().BasicAuth()
	return name
}

// explain puts an error in the protocol's terms.
func (c call) explain(ctx context.Context, err error) error {
	if err == nil || errors.As(err, new(*connect.Error)) {
		return err
	}
	if cause := context.Cause(ctx); cause != nil && errs.CodeOf(cause) == errs.CodeInternal {
		return cause // Its deadline has passed, or it has left.
	} else if cause != nil {
		err = cause
	}
	c.r.LogError(err)
	return rpcErrorOf(server.ProblemOf(err))
}

func (a *api) rpc(procedure string, handler http.Handler) {
	a.envd("POST "+procedure, func(r *server.Request, running app.RunningSandbox) error {
		watched, done := r.Transfer()
		defer done()
		ctx, stop := a.server.UntilClosing(watched)
		defer stop()
		handler.ServeHTTP(steadyWriter{r.Response(), r}, r.Request().WithContext(context.WithValue(ctx, callKey{}, call{running, r})))
		return nil
	})
}

// steadyWriter gives up on a client that has stopped reading.
type steadyWriter struct {
	http.ResponseWriter
	r *server.Request
}

func (w steadyWriter) Write(p []byte) (int, error) { return w.r.BodyWriter().Write(p) }

// Flush leaves a failure to the next write.
func (w steadyWriter) Flush() { _ = w.r.Push(nil) }

type empty struct{}

func unary[In, Out any](a *api, procedure string, do func(context.Context, call, *In) (Out, error)) {
	a.rpc(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		c := callOf(ctx)
		out, err := do(ctx, c, in)
		return &out, c.explain(ctx, err)
	}, rpcOptions(procedure)...))
}

// streaming sends keepalive now and then, once the procedure has sent its first message.
func streaming[In, Out any](a *api, procedure string, keepalive Out, do func(ctx context.Context, c call, in *In, send func(Out) error) error) {
	a.rpc(procedure, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, stream *connect.ServerStream[Out]) error {
		c := callOf(ctx)
		s := &sender[Out]{stream: stream, keepalive: keepalive, every: keepaliveEvery(c.r)}
		defer s.stop()
		return c.explain(ctx, do(ctx, c, in, s.send))
	}, rpcOptions(procedure)...))
}

func keepaliveEvery(r *server.Request) time.Duration {
	const longest = 90
	if asked, _ := strconv.Atoi(r.Request().Header.Get("Keepalive-Ping-Interval")); asked > 0 {
		return time.Duration(min(asked, longest)) * time.Second
	}
	return longest * time.Second
}

type sender[Out any] struct {
	stream    *connect.ServerStream[Out]
	keepalive Out
	every     time.Duration

	mu      sync.Mutex
	idle    *time.Timer
	stopped bool
}

func (s *sender[Out]) send(message Out) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped:
		return nil
	case s.idle == nil:
		s.idle = time.AfterFunc(s.every, func() { _ = s.send(s.keepalive) }) // A client that has left ends the call's context.
	default:
		s.idle.Reset(s.every)
	}
	return s.stream.Send(&message)
}

func (s *sender[Out]) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped = true; s.idle != nil {
		s.idle.Stop()
	}
}
