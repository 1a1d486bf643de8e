package lifecycle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
)

// Steps are saved in the first gap between an agent's calls, so that saving slows none of them.
const (
	// gapAfterStep is how long after a step's end the next must begin to put the save off.
	gapAfterStep = 2 * time.Millisecond
	// gapInStep is how long a step must last for the save to go on beside it.
	gapInStep = 50 * time.Millisecond
	// longestPutOff is how long steps that follow each other without a gap stay unsaved.
	longestPutOff = time.Second
)

// prompts are the sessions whose steps this replica is about to save. Nothing here needs to
// survive: each session's record also has a time by which any replica saves it.
type prompts struct {
	// on is set by [Checkpoints.WorkUnasked].
	on atomic.Bool

	mu  sync.Mutex
	due map[fleet.SessionKey]*prompt
}

type prompt struct {
	// at is zero while the save is under way, unless another is wanted after it.
	at, latest time.Time
}

// want reports whether the caller must start the work.
func (p *prompts) want(key fleet.SessionKey, after time.Duration) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.due == nil {
		p.due = map[fleet.SessionKey]*prompt{}
	}
	first = p.due[key] == nil
	if first {
		p.due[key] = &prompt{}
	}
	next := p.due[key]
	if next.at.IsZero() {
		next.latest = time.Now().Add(longestPutOff)
	}
	next.at = time.Now().Add(after)
	return first
}

// putOff delays a save that is waiting, if there is one.
func (p *prompts) putOff(key fleet.SessionKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if next := p.due[key]; next != nil && !next.at.IsZero() {
		next.at = time.Now().Add(gapInStep)
	}
}

// take returns how long to wait, which is zero if the caller is to save now. Unless more is set, the work is over.
func (p *prompts) take(key fleet.SessionKey) (wait time.Duration, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := p.due[key]
	if next.at.IsZero() {
		delete(p.due, key)
		return 0, false
	}
	wait = min(time.Until(next.at), time.Until(next.latest))
	if wait <= 0 {
		next.at = time.Time{}
		return 0, true
	}
	// A step that ends meanwhile brings the time forward.
	return min(wait, gapAfterStep), true
}

// WorkUnasked has steps saved at once, and journals followed. Until then, only the schedule and callers save them.
func (s *Checkpoints) WorkUnasked() { s.prompts.on.Store(true) }

// saveSoon saves the session's steps in the background, after a gap of some length.
func (s *Checkpoints) saveSoon(key fleet.SessionKey, gap time.Duration) {
	if !s.prompts.on.Load() || !s.prompts.want(key, gap) {
		return
	}
	s.jobs.Spawn(func(ctx context.Context) error {
		for {
			wait, more := s.prompts.take(key)
			switch {
			case !more:
				return nil
			case wait > 0:
				if err := background.Sleep(ctx, wait); err != nil {
					return err
				}
			default:
				// After a failure the schedule tries again, and shows what went wrong.
				if err := s.queued(s.savePromptly)(ctx, key); err != nil {
					s.log.Debug("steps were left to the schedule", "session", key.String(), "error", err)
				}
			}
		}
	})
}

func (s *Checkpoints) savePromptly(ctx context.Context, key fleet.SessionKey) error {
	if err := s.imports.ReadFirst(ctx, key); err != nil {
		return err
	}
	session, err := s.db.Get(ctx, key)
	if err != nil || session.Saving.Problem.Message != "" || !session.IsBound() {
		return err
	}
	// Each object in a bucket has a price, so there the rest of a busy turn waits for the schedule.
	sinceWritten := s.now().Sub(session.Journaling().Written)
	if s.checkpointStore.Of(key).IsRemote() && sinceWritten < s.settings.LongestSetAside(key.Tenant) {
		s.follow(session)
		return nil
	}
	return withLease(ctx, s.db.store.Lease, checkpointLease(key), func(ctx context.Context, lease fleet.Lease) error {
		return s.saveSteps(ctx, lease, key, false)
	})
}
