package guest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// maxAnswer bounds one line or answer of a guest.
	maxAnswer = 512 << 10
	// lateAfter is when an answer is first late enough to ask whether the sandbox is
	// frozen, and lateAgain how often that is asked afterwards.
	lateAfter = 50 * time.Millisecond
	lateAgain = time.Second
	// maxLasting leaves some of a connection's streams for the calls that start and stop commands.
	maxLasting = agent.MaxStreams * 3 / 4
)

// call is one request to a guest.
type call struct {
	method, path string
	body         []byte
	// stream is a body that can be sent only once. Other calls are safe to repeat.
	stream io.Reader
	lane   lane
	// start starts a guest where none runs.
	start bool
	// whilePaused is for the calls that freeze and thaw.
	whilePaused bool
	// harmless is for a call that may as well arrive after a pause has ended, as any GET may.
	harmless bool
	// lasting is for a call that may be silent for hours.
	lasting bool
	// answerLimit replaces maxAnswer.
	answerLimit int64
}

func (c call) changes() bool { return c.method != http.MethodGet && !c.harmless }

var (
	errMissing = errors.New("no such file or folder")
	errExists  = errors.New("it exists already")
	errDenied  = errs.Invalid("%w", workspace.ErrDenied)

	errTooManyStreams = errs.Errorf(errs.CodeRateLimited, "the sandbox has %d open streams, which is the limit", maxLasting).
				WithRemedy("Close some of them, and try again.")
)

// do returns the answer to a call. It repeats one that is safe to repeat once, in the
// same way, since a guest may have left for idleness a moment ago.
func (c Client) do(ctx context.Context, call call) (*answer, error) {
	if refusal := c.pool.provider.Refusal; refusal != nil && call.start && call.changes() {
		if err := refusal(c.id); err != nil {
			return nil, err
		}
	}
	if c.mustCheck(call) {
		if err := c.pool.provider.Running(ctx, c.id); err != nil {
			return nil, err
		}
		c.pool.Resumed(c.id)
	}
	for again := call.stream == nil; ; again = false {
		l, err := c.pool.link(ctx, linkKey{c.id, call.lane}, call.start)
		if err != nil {
			return nil, err
		}
		if (call.lasting || call.lane == bulk) && l.conn.InFlight() >= maxLasting {
			return nil, errTooManyStreams
		}
		a := c.newAnswer(ctx, l, call)
		err = a.request(l, call)
		if err == nil && a.StatusCode == http.StatusOK {
			return a, nil
		}
		if err == nil {
			return nil, a.refusal()
		}
		if !again || a.ctx.Err() != nil {
			defer a.Close()
			return nil, a.explain(err)
		}
		_ = a.Close()
		c.pool.drop(l)
	}
}

// mustCheck reports whether the provider must say that the sandbox runs, before a call is sent.
func (c Client) mustCheck(call call) bool {
	switch c.pool.provider.WhenPaused {
	case KeepsAnswering:
		return !call.whilePaused
	case Freezes:
		l := c.pool.open(linkKey{c.id, call.lane})
		return l != nil && (l.paused.Load() || call.changes() && !l.justSeenRunning())
	default:
		return false
	}
}

// answer is a call under way. Reading it gives the body of the guest's response.
type answer struct {
	*http.Response
	client Client
	// ctx ends when the caller leaves, or when the sandbox is found to be paused.
	ctx    context.Context
	cancel context.CancelCauseFunc
	detach func() bool
	// late, if set, runs while the call waits for the guest.
	late    *time.Timer
	waiting atomic.Bool
}

func (c Client) newAnswer(ctx context.Context, l *link, call call) *answer {
	a := &answer{client: c}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.detach = l.atPause(func() { a.cancel(sandbox.ErrPaused) })
	if c.pool.provider.WhenPaused == Freezes && !call.lasting {
		a.late = time.AfterFunc(time.Hour, func() { a.askWhyLate(l) })
	}
	return a
}

// askWhyLate notices a pause that another replica or a person has made.
func (a *answer) askWhyLate(l *link) {
	if !a.waiting.Load() || a.ctx.Err() != nil {
		return
	}
	if err := a.client.pool.provider.Running(a.ctx, l.id); isAbsence(err) {
		l.paused.Store(true)
		a.cancel(err)
		return
	}
	a.late.Reset(lateAgain)
}

// wait marks the call as waiting for the guest, until done is called.
func (a *answer) wait(patience time.Duration) (done func()) {
	if a.late != nil {
		a.late.Reset(patience)
	}
	a.waiting.Store(true)
	return func() { a.waiting.Store(false) }
}

func (a *answer) request(l *link, call call) error {
	body := cmp.Or[io.Reader](call.stream, bytes.NewReader(call.body))
	req, err := http.NewRequestWithContext(a.ctx, call.method, "http://guest"+call.path, body)
	if err != nil {
		return err
	}
	defer a.wait(lateAfter)()
	a.Response, err = l.conn.RoundTrip(req) //nolint:bodyclose // Close does it.
	return err
}

func (a *answer) Read(p []byte) (int, error) {
	done := a.wait(lateAgain)
	n, err := a.Body.Read(p)
	done()
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is the end of a stream.
		err = a.explain(err)
	}
	return n, err
}

// Close ends the call, whatever is left of it.
func (a *answer) Close() error {
	a.detach()
	if a.late != nil {
		a.late.Stop()
	}
	if a.Response != nil {
		_ = a.Body.Close()
	}
	a.cancel(nil)
	return nil
}

func (a *answer) refusal() error {
	defer a.Close()
	text, _ := io.ReadAll(io.LimitReader(a, 500))
	message := strings.ToValidUTF8(strings.TrimSpace(string(text)), "?")
	switch a.StatusCode {
	case http.StatusNotFound:
		return process.ErrUnknown
	case http.StatusGone:
		return errMissing
	case http.StatusConflict:
		return errExists
	case http.StatusForbidden:
		return errDenied
	case http.StatusBadRequest:
		return errs.Invalid("%s", message)
	case http.StatusInsufficientStorage:
		return errs.Errorf(errs.CodeDiskFull, "the sandbox's disk is full: %s", message).
			WithRemedy("Remove files from it, and try again.")
	}
	return fmt.Errorf("the sandbox's guest answered %d: %s", a.StatusCode, message)
}

// errBroken marks a failure of the connection, for which the provider knows no cause.
var errBroken = errors.New("the connection to the sandbox's guest broke")

// explain asks the provider whether a pause or a loss broke the call.
func (a *answer) explain(err error) error {
	if a.ctx.Err() != nil {
		return context.Cause(a.ctx)
	}
	if isAbsence(err) || errors.Is(err, errBroken) {
		return err
	}
	if why := a.client.pool.provider.Running(a.ctx, a.client.id); isAbsence(why) {
		return why
	}
	return errs.Errorf(errs.CodeProviderUnavailable, "%w", fmt.Errorf("%w: %w", errBroken, err)).
		WithRemedy("Check whether the call took effect, and try again.")
}

func (c Client) send(ctx context.Context, call call) error {
	body, err := c.do(ctx, call)
	if err != nil {
		return err
	}
	return body.Close()
}

func ask[T any](ctx context.Context, c Client, call call) (value T, err error) {
	body, err := c.do(ctx, call)
	if err != nil {
		return value, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, cmp.Or(call.answerLimit, maxAnswer))).Decode(&value); err != nil {
		return value, body.explain(err)
	}
	return value, nil
}

// upload makes a call with content as its body, which is sent once. A small body takes
// the control lane. If the content itself fails, that is the error.
func upload[T any](ctx context.Context, c Client, request call, content io.Reader) (value T, err error) {
	var start bytes.Buffer
	if _, err := start.ReadFrom(io.LimitReader(content, agent.SmallFile+1)); err != nil {
		return value, err
	}
	if start.Len() <= agent.SmallFile {
		request.stream = &start
		return ask[T](ctx, c, request)
	}
	// A pipe stands between, because net/http may read on after a request has failed.
	stream, into := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(into, struct{ io.Reader }{io.MultiReader(&start, content)}, make([]byte, 256<<10))
		into.CloseWithError(err)
		copied <- err
	}()
	request.stream, request.lane = stream, bulk
	value, err = ask[T](ctx, c, request)
	_ = stream.Close()
	if contentErr := <-copied; contentErr != nil && !errors.Is(contentErr, io.ErrClosedPipe) {
		return value, contentErr
	}
	return value, err
}
