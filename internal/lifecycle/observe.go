package lifecycle

import (
	"cmp"
	"context"
	"errors"
)

// sessionOf returns the session that labels name: ours, a watched one, or none.
func (s *Service) sessionOf(b *backend, labels Labels) SessionKey {
	if key, ours := s.deployment.Owner(labels); ours {
		return key
	}
	return b.watchedSession(labels)
}

// nudge has a sandbox checked soon, without waiting for the next scan.
func (s *Service) nudge(ref SandboxRef) {
	if b := s.configured(ref.Provider); b != nil {
		s.startJob("recheck/"+ref.String(), func(ctx context.Context) error { return s.recheck(ctx, b, ref.ID) })
	}
}

// recheck asks for one sandbox by id, and records what has changed.
func (s *Service) recheck(ctx context.Context, b *backend, id SandboxID) error {
	ref := SandboxRef{b.Name, id}
	before, err := s.store.Sandbox(ctx, ref)
	if err != nil && !errors.Is(err, ErrNoRecord) {
		return err
	}
	remote, err := b.getInBulk(ctx, id)
	if err != nil {
		return err
	}
	key := cmp.Or(before.Session, s.sessionOf(b, remote.Labels))
	// Other programs' containers come and go: the scan notes those that stay.
	if stranger := before.Ref.IsZero() && key.IsZero(); stranger || remote.State == cmp.Or(before.State, StateGone) && key == before.Session {
		return nil
	}
	_, err = s.commit(ctx, s.store, key, byScan(), func(c *change) error {
		row, found := c.sandbox(ref)
		switch {
		case row.Version != before.Version || row.Unfinished():
			// Whoever changed the row since, or is removing it, knows better.
		case !found || row.State == StateGone:
			s.admit(c, b, remote)
		case key != row.Session && c.watch(&row, b.Watch, remote.Labels):
			c.putState(row, remote.State)
			c.followWatched()
		case row.State != remote.State:
			c.observe(row, remote.State)
		}
		return nil
	})
	if err == nil && before.Class == ClassBound && remote.State == StateDead {
		// Saved now, its files can be read before anyone resolves the session.
		s.startJob(sessionLease(key), func(ctx context.Context) error {
			return s.withTurn(ctx, s.store.TryLease, key, system(), (*turn).salvage)
		})
	}
	return err
}

// admit records a sandbox that the database does not have.
func (s *Service) admit(c *change, b *backend, remote Remote) {
	row := c.sighted(b.Name, remote)
	if _, ours := s.deployment.Owner(remote.Labels); ours {
		// A create that is under way records its own sandbox.
		if !(candidate{remote: remote}).from(c.session.Attempt) {
			c.discover(row)
		}
		return
	}
	row.Session, row.User, row.Title = SessionKey{}, "", ""
	row.Class, row.ClassSince = ClassForeign, c.now
	row.Deployment = Deployment(labelText(remote.Labels[LabelDeployment], MaxIDLength))
	if c.watch(&row, b.Watch, remote.Labels) {
		c.discover(row)
		c.followWatched()
		return
	}
	c.put(row)
	c.emitAbout(row, Event{Type: EventSandboxFound, Detail: "it is not ours"})
}

func (c *change) discover(row Sandbox) {
	c.put(row)
	row.Class = classify(row, c.session, c.known)
	c.emitAbout(row, Event{Type: EventSandboxFound, Detail: lowerFirst(row.Why())})
}

// emitAbout files an event under the sandbox's own session, which for a foreign
// one is none, whatever its labels claim.
func (c *change) emitAbout(row Sandbox, e Event) {
	defer func(key SessionKey) { c.session.Key = key }(c.session.Key)
	c.session.Key, e.Sandbox = row.Session, row.Ref
	c.emit(e)
}

// observe records a change that someone else made at the provider.
func (c *change) observe(row Sandbox, state State) {
	if !state.Usable() {
		c.lose(row, state)
		return
	}
	bound := row.Ref == c.session.Binding()
	if bound && c.session.Doing != "" {
		return // It is our own pause or archive, which will record itself.
	}
	event := Event{Type: EventSandboxPaused, Detail: "this happened at the provider"}
	switch state {
	case StateRunning:
		event.Type = EventSandboxResumed
	case StateStopped:
		event.Detail = "it was stopped at the provider, and can be resumed"
	}
	if bound && c.session.Watched && state == StateRunning {
		c.touch(ActivityScan)
	}
	c.putState(row, state)
	c.emitAbout(row, event)
	if row.Watched() {
		c.followWatched()
	}
}

// lose records a provider's definite word that a sandbox is dead or gone.
// Nothing else but a removal releases a binding.
func (c *change) lose(row Sandbox, state State) {
	if row.State == StateGone || row.State == state {
		return
	}
	event := Event{Type: EventSandboxVanished, Detail: "Sandboard did not delete it"}
	if state == StateDead {
		event.Detail = "it will never run again, but its files may still be saved"
	}
	if row.Class == ClassForeign {
		event = Event{Type: EventSandboxChanged, Detail: "it is " + string(state) + " at the provider"}
	}
	if row.Removal.Phase != "" && row.Removal.Cause.Plan != "" {
		own := c.cause
		c.cause = row.Removal.Cause
		c.conclude(ResultSkipped, "It was already gone.", "")
		c.cause = own
	}
	bound := row.Ref == c.session.Binding()
	if bound && c.session.Watched {
		c.unbind(LossDeparted)
	} else if bound {
		c.unbind(LossVanished)
	}
	row.Removal, row.Problem = Removal{}, Problem{}
	c.putState(row, state)
	c.emitAbout(row, event)
	if bound && c.session.Watched {
		c.followWatched()
	}
}

func lowerFirst(sentence string) string {
	if sentence == "" || sentence[0] < 'A' || sentence[0] > 'Z' {
		return sentence
	}
	return string(sentence[0]+'a'-'A') + sentence[1:]
}
