// Package webhook delivers events to the receivers that the configuration names, as
// Standard Webhooks. The log of events is the queue: each receiver has only its place in it.
package webhook

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Options configure a [Sender].
type Options struct {
	DB *db.DB
	// Encode returns the body that tells of an event.
	Encode func(fleet.Event) ([]byte, error)
	Logger *slog.Logger
}

// Sender runs a worker for each webhook, so that none waits for another. Close it when done.
type Sender struct {
	Options
	client *http.Client

	mu      sync.Mutex
	workers []*worker
}

// New returns a sender with no webhooks.
func New(opts Options) *Sender {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Sender{Options: opts, client: &http.Client{
		Timeout: answerTimeout,
		// A redirect could lead a signed request to where the admin never sent it.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Set replaces the webhooks. A new one gets every event that commits after Set has returned.
func (s *Sender) Set(ctx context.Context, hooks []fleet.Webhook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, next := s.workers, make([]*worker, len(hooks))
	for _, w := range old {
		i := slices.IndexFunc(hooks, func(hook fleet.Webhook) bool { return hook.Name == w.hook.Name })
		if i >= 0 && reflect.DeepEqual(hooks[i], w.hook) {
			next[i] = w
		} else if w.stop(); i < 0 {
			w.warn(s.DB.ForgetDelivery(ctx, w.hook.Name))
		}
	}
	for i, hook := range hooks {
		if next[i] == nil {
			next[i] = s.start(ctx, hook)
		}
	}
	s.workers = next
}

// Close stops the workers. What they have not delivered waits for another replica, or the next start.
func (s *Sender) Close() {
	for _, w := range s.running() {
		w.stop()
	}
	s.client.CloseIdleConnections()
}

func (s *Sender) running() []*worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workers
}

// Statuses describes the webhooks, in their order.
func (s *Sender) Statuses(ctx context.Context) (all []fleet.WebhookStatus, _ error) {
	for _, w := range s.running() {
		status, err := w.status(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// Test sends an event that is in no log, at once. If that arrives, what was waiting follows.
func (s *Sender) Test(ctx context.Context, name fleet.WebhookName, by fleet.Actor) (fleet.WebhookStatus, error) {
	workers := s.running()
	i := slices.IndexFunc(workers, func(w *worker) bool { return w.hook.Name == name })
	if i < 0 {
		return fleet.WebhookStatus{}, errs.Errorf(errs.CodeNotFound, "no webhook %.100q", name)
	}
	event := fleet.Event{Time: time.Now(), Type: fleet.EventWebhookTested, Actor: by, Detail: string(name)}
	failure := s.post(ctx, workers[i].hook, event)
	err := s.DB.EditDelivery(ctx, name, func(d *fleet.Delivery) fleet.Event {
		if failure == nil {
			succeed(d)
			event.Detail += " answered"
		} else {
			fail(d, failure)
			event.Detail += " failed, as " + d.LastError
		}
		return event
	})
	if err != nil {
		return fleet.WebhookStatus{}, err
	}
	return workers[i].status(ctx)
}
