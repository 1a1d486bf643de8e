package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// forgetFailureAfter drops a failure that nobody has met again.
	forgetFailureAfter = 15 * time.Minute
	// announceFailuresEvery keeps one broken sandbox among working ones from flooding history.
	announceFailuresEvery = time.Minute
)

// health keeps track of the calls that fail on each provider.
type health struct {
	db       *DB
	settings *settings.Current
}

// stored returns each provider's recorded health. It also tells this replica of the
// failures that others have met, so that its successes clear them.
func (h *health) stored(ctx context.Context) ([]fleet.Health, error) {
	healths, err := h.db.Healths(ctx)
	for _, health := range healths {
		if prov := h.settings.Configured(health.Provider); prov != nil {
			for _, failure := range health.Failures {
				prov.Failing.Store(failure.Call, true)
			}
		}
	}
	return healths, err
}

// noteCall records how a user's call to a provider went. A scan only lists, which
// can work while all else fails. It writes only when a call fails or works again.
func (h *health) noteCall(ctx context.Context, prov *settings.Provider, call fleet.Call, id sandbox.ID, err error) {
	if ctx.Err() != nil || errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused) {
		return
	}
	if code := errs.CodeOf(err); code != errs.CodeInternal && code != errs.CodeProviderUnavailable {
		err = nil // A refusal, such as of a missing file, is an answer.
	}
	if err != nil && call == fleet.CallWorkspace && prov.IsAlone(ctx, id) {
		return
	}
	_, wasFailing := prov.Failing.LoadAndDelete(call)
	if err == nil && !wasFailing {
		return
	}
	_, commitErr := h.db.commit(ctx, fleet.SessionKey{}, byScan(), func(c *change) error {
		health := c.health(prov.Name)
		c.setFailure(&health, call, id, err)
		return c.tx.PutHealth(health)
	})
	if err != nil || commitErr != nil {
		prov.Failing.Store(call, true)
	}
}

func (c *change) health(provider sandbox.ProviderName) fleet.Health {
	health, err := c.tx.Health(provider)
	if !c.found(err) {
		health.Provider = provider
	}
	return health
}

// setFailure replaces a call's failure, or with a nil err clears it.
func (c *change) setFailure(health *fleet.Health, call fleet.Call, id sandbox.ID, err error) {
	var before fleet.Failure
	if i := slices.IndexFunc(health.Failures, func(f fleet.Failure) bool { return f.Call == call }); i >= 0 {
		before = health.Failures[i]
		health.Failures = slices.Delete(health.Failures, i, i+1)
	}
	ref := sandbox.Ref{Provider: health.Provider}
	if err == nil {
		if before.Announced {
			c.Emit(fleet.Event{Type: fleet.EventProviderWorking, Sandbox: ref, Detail: call.Noun()})
		}
		return
	}
	// A check has an event of its own.
	announce := call != fleet.CallCheck && !before.Announced && c.now.Sub(health.LastErrorAt) >= announceFailuresEvery
	if announce {
		c.Emit(fleet.Event{Type: fleet.EventProviderFailing, Sandbox: ref, Detail: call.Noun()})
	}
	health.LastError = err.Error()
	health.LastErrorAt = c.now
	health.Failures = append(health.Failures, fleet.Failure{
		Call:      call,
		At:        c.now,
		Sandbox:   id,
		Announced: announce || before.Announced,
	})
}

// retryFailed looks into the sandbox on which a call last failed, so that the
// alarm clears without waiting for a user.
func (s *Scans) retryFailed(ctx context.Context, prov *settings.Provider, health fleet.Health) {
	for _, failure := range health.Failures {
		if failure.Call == fleet.CallWorkspace && !prov.Caps.ReadsProlong {
			_, err := prov.Reader(failure.Sandbox, true).Stat(ctx, workspace.Root)
			s.health.noteCall(ctx, prov, failure.Call, failure.Sandbox, err)
		}
	}
}

// recordHealth stores a scan's result, with an event when the provider goes down or comes back.
func (c *change) recordHealth(health fleet.Health, failure error) error {
	before := c.health(health.Provider)
	health.Scanned = health.Checked
	health.LastError = before.LastError
	health.LastErrorAt = before.LastErrorAt
	health.Failures = before.Failures
	for _, old := range slices.Clone(health.Failures) {
		if old.Call != fleet.CallCheck && c.now.Sub(old.At) > forgetFailureAfter {
			health.Failures = slices.DeleteFunc(health.Failures, func(f fleet.Failure) bool {
				return f.Call == old.Call
			})
		}
	}
	if failure != nil {
		health.LastError = failure.Error()
		health.LastErrorAt = c.now
	}
	if health.Down {
		health.Scanned = before.Scanned
	}
	ref := sandbox.Ref{Provider: health.Provider}
	switch {
	case health.Down && !before.Down:
		c.Emit(fleet.Event{Type: fleet.EventProviderDown, Sandbox: ref, Detail: health.LastError})
	case before.Down && !health.Down:
		c.Emit(fleet.Event{Type: fleet.EventProviderUp, Sandbox: ref})
	}
	return c.tx.PutHealth(health)
}

// RecordCheck records the result of a provider's check. A nil failure means that it passed.
func (s *Scans) RecordCheck(
	ctx context.Context,
	name sandbox.ProviderName,
	detail string,
	failure error,
	actor fleet.Actor,
) error {
	_, err := s.db.commit(ctx, fleet.SessionKey{}, fleet.Cause{Actor: actor}, func(c *change) error {
		c.Emit(fleet.Event{Type: fleet.EventProviderChecked, Sandbox: sandbox.Ref{Provider: name}, Detail: detail})
		health := c.health(name)
		c.setFailure(&health, fleet.CallCheck, "", failure)
		if failure == nil {
			health.Failures = nil // It has just made every kind of call.
		}
		return c.tx.PutHealth(health)
	})
	return err
}
