package e2b

import (
	"context"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A caller is usually waiting, so a call that keeps failing gives up in seconds.
const (
	maxTries   = 4
	firstDelay = 100 * time.Millisecond
	maxDelay   = 2 * time.Second
	// maxRetryAfter is the longest wait that a server can ask for and get.
	maxRetryAfter = 10 * time.Second
)

// retry returns the last try's own error, also when ctx ends between two tries.
func retry(ctx context.Context, again func(error) bool, try func() error) error {
	delays := backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 3, RandomizationFactor: 0.5, MaxInterval: maxDelay}
	for tries := 1; ; tries++ {
		err := try()
		if err == nil || tries == maxTries || !again(err) {
			return err
		}
		// The jitter comes on top, so that all who were told one time do not return at once.
		asked := refusalOf(err).retryAfter
		if asked > maxRetryAfter || sleep(ctx, asked+delays.NextBackOff()) != nil {
			return err
		}
	}
}

// rateLimited is the one failure after which even a create may be sent again.
// A 429 that names no time is the team's quota of sandboxes, which waiting does not lift.
func rateLimited(err error) bool {
	r := refusalOf(err)
	return r.status == http.StatusTooManyRequests && r.namesTime
}

// busy is a failure that says nothing of the sandbox's state.
func busy(err error) bool { return transient(err) && statusOf(err) != http.StatusInternalServerError }

// transient is a failure that the next try may not meet, such as no answer at all.
func transient(err error) bool {
	status := statusOf(err)
	return status == 0 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
