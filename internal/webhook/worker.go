package webhook

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	firstRetry, lastRetry = time.Second, 5 * time.Minute
	// announceAt keeps one lost request out of the history.
	announceAt = 3
	// lookEvery is how soon a worker that is waiting notices a test that went through.
	lookEvery = time.Second
	// gather lets a burst of events share one write of the worker's place.
	gather = 100 * time.Millisecond
)

// worker delivers to one webhook while this replica holds its lease.
type worker struct {
	*Sender
	hook fleet.Webhook
	stop func()
}

func (s *Sender) start(ctx context.Context, hook fleet.Webhook) *worker {
	w := &worker{Sender: s, hook: hook}
	// What was wrong may be what has just been changed, so it is tried at once.
	w.warn(w.edit(ctx, func(d *fleet.Delivery) { d.RetryAt = time.Time{} }))
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() {
		for ; running.Err() == nil; sleep(running, lookEvery) {
			if err := w.lead(running); running.Err() == nil && !errors.Is(err, fleet.ErrLeaseHeld) {
				w.warn(err)
			}
		}
	})
	w.stop = func() {
		cancel()
		done.Wait()
	}
	return w
}

func (w *worker) warn(err error) {
	if err != nil {
		w.Logger.Warn("keep track of a webhook", "webhook", w.hook.Name, "error", err)
	}
}

func (w *worker) edit(ctx context.Context, change func(*fleet.Delivery)) error {
	return w.DB.EditDelivery(ctx, w.hook.Name, func(d *fleet.Delivery) fleet.Event {
		change(d)
		return fleet.Event{}
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// lead delivers until the lease is lost, or the database fails.
func (w *worker) lead(ctx context.Context) error {
	lease, err := w.DB.TryLease(ctx, "webhook/"+string(w.hook.Name))
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-lease.Lost():
			cancel()
		case <-ctx.Done():
		}
	}()
	for err == nil {
		err = w.step(ctx)
	}
	return err
}

func (w *worker) step(ctx context.Context) error {
	changed := w.DB.Changed()
	place, err := w.DB.Delivery(ctx, w.hook.Name)
	switch wait := time.Until(place.RetryAt); {
	case errors.Is(err, fleet.ErrNoRecord):
		return w.edit(ctx, func(*fleet.Delivery) {})
	case err != nil:
		return err
	case wait > 0:
		sleep(ctx, min(wait, lookEvery))
		return nil
	}
	page, err := w.after(ctx, place.Seq, db.DefaultLimit)
	if err == nil && len(page.Items) > 0 {
		err = w.deliver(ctx, page.Items)
	}
	if err == nil && len(page.Items) == 0 && place.Failing() {
		return w.testAgain(ctx)
	}
	if err == nil && len(page.Items) == 0 {
		select {
		case <-changed:
			sleep(ctx, gather)
		case <-ctx.Done():
		}
	}
	return err
}

func (w *worker) after(ctx context.Context, seq int64, limit int) (db.Page[fleet.Event], error) {
	scope := fleet.Scope{All: len(w.hook.Tenants) == 0, Tenants: w.hook.Tenants}
	return w.DB.Events(ctx, scope, db.EventQuery{After: seq, Paging: db.Paging{Limit: limit}})
}

// deliver stops at the first failure, and records how far it came. A crash before that repeats them.
func (w *worker) deliver(ctx context.Context, events []fleet.Event) error {
	var (
		through int64
		sent    bool
		failure error
	)
	for _, event := range events {
		if w.hook.Wants(event.Type) {
			if failure = w.post(ctx, w.hook, event); failure != nil {
				break
			}
			sent = true
		}
		through = event.Seq
	}
	return w.record(ctx, through, sent, failure)
}

// testAgain follows a test that failed, since no event waits to show that the receiver is back.
func (w *worker) testAgain(ctx context.Context) error {
	test := fleet.Event{Time: time.Now(), Type: fleet.EventWebhookTested, Actor: fleet.BySystem().Actor, Detail: string(w.hook.Name)}
	failure := w.post(ctx, w.hook, test)
	return w.record(ctx, 0, failure == nil, failure)
}

func (w *worker) record(ctx context.Context, through int64, sent bool, failure error) error {
	stopping := ctx.Err() != nil
	return w.DB.EditDelivery(context.WithoutCancel(ctx), w.hook.Name, func(d *fleet.Delivery) (news fleet.Event) {
		announced := d.Attempts >= announceAt
		if d.Seq = max(d.Seq, through); sent {
			succeed(d)
		}
		if failure != nil && !stopping {
			fail(d, failure)
		}
		news = fleet.Event{Time: time.Now(), Actor: fleet.Actor{Name: fleet.ActorSystem}, Detail: string(w.hook.Name)}
		if announced && d.Attempts < announceAt {
			news.Type = fleet.EventWebhookWorking
		} else if !announced && d.Attempts >= announceAt {
			news.Type, news.Detail = fleet.EventWebhookFailing, news.Detail+", as "+d.LastError
		}
		return news
	})
}

func succeed(d *fleet.Delivery) {
	*d = fleet.Delivery{Webhook: d.Webhook, Seq: d.Seq, Delivered: time.Now()}
}

func fail(d *fleet.Delivery, failure error) {
	now := time.Now()
	d.RetryAt = now.Add(min(firstRetry<<min(d.Attempts, 16), lastRetry))
	d.FailingSince, d.Attempts, d.LastError = cmp.Or(d.FailingSince, now), d.Attempts+1, failure.Error()
}

func (w *worker) status(ctx context.Context) (fleet.WebhookStatus, error) {
	place, err := w.DB.Delivery(ctx, w.hook.Name)
	place.Webhook = w.hook.Name
	status := fleet.WebhookStatus{Delivery: place, Host: w.hook.Host(), Types: w.hook.Types, Tenants: w.hook.Tenants}
	if errors.Is(err, fleet.ErrNoRecord) {
		return status, nil
	} else if err != nil || !place.Failing() {
		return status, err
	}
	const counted = 500
	page, err := w.after(ctx, place.Seq, counted)
	for _, event := range page.Items {
		if w.hook.Wants(event.Type) {
			status.Waiting++
		}
	}
	status.More = page.Next != ""
	return status, err
}
