package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// errCreateCalledOff is final for the callers who waited: starting over would
// undo the very reclaim that stopped a stuck create.
var errCreateCalledOff = errors.New("the create was called off")

// provision gives an unbound session a running sandbox: one that it already
// owns if there is any, and otherwise a new one.
func (t *turn) provision() (Outcome, error) {
	found, err := t.adoptable()
	if err != nil {
		return "", err
	}
	if len(found) > 0 {
		return t.adopt(t.best(found), true)
	}
	fresh, err := t.create()
	if err != nil {
		return "", err
	}
	return t.bindFresh(fresh, Created)
}

// adopt binds a candidate. It deletes nothing: the others become duplicates.
func (t *turn) adopt(c candidate, wake bool) (Outcome, error) {
	// After a loss, an empty stray must not pass for the session's old files.
	doubtful := t.session.Loss != "" && c.lastBound.IsZero()
	if c.remote.State.Asleep() && (wake || doubtful) {
		if err := c.backend.resume(t.ctx, c.remote.ID); errors.Is(err, ErrSandboxGone) {
			return "", errInterrupted
		} else if err != nil {
			return "", err
		}
		c.remote.State = StateRunning
	}
	if doubtful {
		switch empty, err := t.holdsNothing(c); {
		case err != nil:
			return "", err
		case empty:
			return t.bindFresh(c, Recovered)
		}
	}
	return Recovered, t.commit(func(ch *change) error {
		row, err := ch.claim(c)
		if err != nil {
			return err
		}
		if row.Ref.ID != ch.session.LastSandbox {
			ch.session.Comeback = "" // That archive is not this workspace's past.
		}
		ch.bind(row, c.remote.State)
		ch.touch(ActivityRecover)
		ch.emit(Event{Type: EventSandboxRecovered, Sandbox: row.Ref})
		return nil
	})
}

func (t *turn) holdsNothing(c candidate) (bool, error) {
	if c.from(t.session.Attempt) {
		return true, nil
	}
	changed, err := c.lastChange(t.ctx)
	return changed.IsZero(), err
}

// claim takes a candidate's row for adoption. A removal claims the same row, so
// only one of the two wins.
func (c *change) claim(found candidate) (Sandbox, error) {
	if row, ok := c.sandbox(found.ref()); ok && (row.Removal.Phase != "" || row.State == StateGone && row.Removal.Cause != Cause{}) {
		return Sandbox{}, errInterrupted
	}
	return c.sighted(found.backend.Name, found.remote), nil
}

// create commits the intent to create, and then asks the provider.
func (t *turn) create() (candidate, error) {
	b, err := t.s.backend(t.session.Provider)
	if err != nil {
		return candidate{}, err
	}
	attempt, ref := NewID[Attempt](""), SandboxRef{Provider: b.Name}
	err = t.commit(func(c *change) error {
		if err := t.s.checkCap(c); err != nil {
			return err
		}
		c.session.Attempt, c.session.AttemptAt = attempt, c.now
		c.emit(Event{Type: EventSandboxCreating, Sandbox: ref})
		return nil
	})
	if err != nil {
		return candidate{}, err
	}
	remote, err := t.callCreate(b, attempt)
	if err == nil || errors.Is(err, errCreateCalledOff) {
		return candidate{backend: b, remote: remote}, err
	}
	if commitErr := t.commit(func(c *change) error {
		if errors.Is(err, ErrNotCreated) {
			c.dropAttempt()
		}
		c.emit(Event{Type: EventSandboxCreateFailed, Sandbox: ref, Detail: err.Error()})
		return nil
	}); commitErr != nil {
		return candidate{}, commitErr
	}
	return candidate{}, unavailable(fmt.Sprintf("create a sandbox on %s", b.Name), err)
}

func (s *Service) checkCap(c *change) error {
	tenant := c.session.Key.Tenant
	limit := s.policy.For(tenant).MaxLive
	if limit == 0 || c.session.IsBound() || c.session.Attempt != "" {
		return nil // A session that already counts takes no further place.
	}
	live, err := c.tx.LiveSessions(tenant)
	if err != nil || live < limit {
		return err
	}
	return Errorf(CodeTenantLimit, "tenant %s has %d live sandboxes; its limit (max_live) is %d", tenant, live, limit).
		WithRemedy("End or reclaim one of its sessions, or raise the limit.")
}

// callCreate waits for the provider only while the turn lasts. The call itself
// goes on, because cutting it would hide whether it made a sandbox.
func (t *turn) callCreate(b *backend, attempt Attempt) (Remote, error) {
	s, key, cause := t.s, t.session.Key, t.cause
	req := CreateRequest{Labels: s.deployment.Labels(t.session, attempt), Progress: func(note string) {
		// Progress is news, not state: losing a line must not fail the create.
		_, _ = s.commit(s.ctx, s.store, key, cause, func(c *change) error {
			c.emit(Event{Type: EventSandboxProgress, Sandbox: SandboxRef{Provider: b.Name}, Detail: note})
			return nil
		})
	}}
	var remote Remote
	done := s.spawn(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, createTimeout)
		defer cancel()
		remote, err = b.Provider.Create(ctx, req)
		return err
	})
	select {
	case err := <-done:
		return remote, err
	case <-t.ctx.Done():
		s.spawn(func(context.Context) error {
			if <-done == nil {
				s.discardLate(key, candidate{backend: b, remote: remote})
			}
			return nil
		})
		return Remote{}, errCreateCalledOff
	}
}

// discardLate removes a new sandbox that its session no longer wants. If this
// fails, a scan finds the sandbox.
func (s *Service) discardLate(key SessionKey, late candidate) {
	s.spawn(func(ctx context.Context) error {
		_, err := s.commit(ctx, s.store, key, system(), func(c *change) error {
			row, err := c.claim(late)
			// While the attempt stands, whoever has the turn now may adopt it.
			wanted := late.from(c.session.Attempt) && !c.session.IsEnded()
			if err == nil && row.LastBound.IsZero() && !wanted {
				c.discard(row, "it arrived after its create was called off")
			}
			return nil
		})
		if err == nil {
			s.startRemoval(late.ref())
		}
		return err
	})
}

// bindFresh binds a sandbox that holds no work yet, filling it first if the
// session has an archive to come back from. The outcome is plain only if the
// session has lost nothing.
func (t *turn) bindFresh(fresh candidate, plain Outcome) (outcome Outcome, err error) {
	defer func() {
		if err != nil && fresh.from(t.session.Attempt) {
			t.s.discardLate(t.session.Key, fresh)
		}
	}()
	switch archive, err := t.s.readyArchive(t.ctx, t.session.Key, t.session.Comeback); {
	case err == nil:
		return Restored, t.comeBack(fresh, archive)
	case CodeOf(err) != CodeArchiveNotFound:
		return "", err
	}
	outcome, event := plain, Event{Type: EventSandboxCreated, Sandbox: fresh.ref()}
	err = t.commit(func(c *change) error {
		row, err := c.claim(fresh)
		if err != nil {
			return err
		}
		if plain == Recovered {
			event.Type = EventSandboxRecovered
		}
		c.emit(event)
		if slices.ContainsFunc(c.sandboxes(), func(old Sandbox) bool { return old.Class == ClassRecoverable && old.Removal.Loss == LossReclaimed }) {
			c.session.Loss = LossReclaimed // The one it would have recovered is being archived.
		}
		if c.session.Loss != "" {
			outcome = Replaced
			c.session.Untold, c.session.RestoredFrom = Replaced, time.Time{}
			c.emit(Event{Type: EventSandboxReplaced, Sandbox: row.Ref, Detail: lossNotes[c.session.Loss]})
		}
		c.session.Comeback = ""
		c.bind(row, StateRunning)
		c.touch(ActivityResolve)
		return nil
	})
	return outcome, err
}

var lossNotes = map[Loss]string{
	LossVanished:  "that one vanished, and no archive could be restored",
	LossIdle:      "that one was reaped for idleness, and no archive could be restored",
	LossReclaimed: "that one was reclaimed",
}

// finishCreate settles a create whose caller or process is gone. It adopts the
// sandbox if there is one, and never makes another.
func (t *turn) finishCreate() error {
	found, err := t.adoptable()
	if err != nil {
		return err
	}
	if len(found) > 0 && !t.session.IsBound() {
		_, err := t.adopt(t.best(found), false)
		return err
	}
	return t.commit(func(c *change) error {
		if c.session.Attempt != "" {
			c.dropAttempt()
			c.emit(Event{Type: EventSandboxCreateFailed, Sandbox: SandboxRef{Provider: c.session.Provider},
				Detail: "the request was given up, and the next use tries again"})
		}
		return nil
	})
}

func system() Cause { return Cause{Actor: Actor{Name: ActorSystem}} }
