package settings

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
)

// Watchdog ends a call whose provider has fallen silent. Time that we or our
// callers take does not count, so a slow download is not cut.
type Watchdog struct {
	// Context is the context for the call.
	Context context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	limit   time.Duration
}

var errSilent = errors.New("no answer")

// Watch starts a watchdog that allows limit of silence. The caller must call [Watchdog.End].
func Watch(ctx context.Context, limit time.Duration) *Watchdog {
	w := &Watchdog{limit: limit}
	w.Context, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(limit, func() { w.cancel(fmt.Errorf("%w for %s", errSilent, phrase.Duration(limit))) })
	return w
}

// ourTurn stops the clock until the function that it returns is called.
func (w *Watchdog) ourTurn() (done func()) {
	w.timer.Stop()
	return func() { w.timer.Reset(w.limit) }
}

func (w *Watchdog) explain(err error) error {
	if cause := context.Cause(w.Context); err != nil && errors.Is(cause, errSilent) {
		return cause
	}
	return err
}

// End stops the watchdog and returns the call's error, which names the silence if that ended the call.
func (w *Watchdog) End(err error) error {
	w.timer.Stop()
	defer w.cancel(nil)
	return w.explain(err)
}
