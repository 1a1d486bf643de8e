package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// sessionOf returns the session that labels name: ours, a watched one, or none. Whoever owns a
// provider's account can write any labels there, so they count only for the tenants that it is for.
func (s *Scans) sessionOf(prov *settings.Provider, labels sandbox.Labels) fleet.SessionKey {
	if key := s.namedBy(prov, labels); prov.Limit.Admits(key.Tenant) {
		return key
	}
	return fleet.SessionKey{}
}

func (s *Scans) namedBy(prov *settings.Provider, labels sandbox.Labels) fleet.SessionKey {
	if key, ours := s.deployment.Owner(labels); ours {
		return key
	}
	return prov.WatchedSession(labels)
}

// RecheckSoon has a sandbox checked soon, without waiting for the next scan.
func (s *Scans) RecheckSoon(ref sandbox.Ref) {
	if prov := s.settings.Configured(ref.Provider); prov != nil {
		s.jobs.Start("recheck/"+ref.String(), func(ctx context.Context) error {
			return s.recheck(ctx, prov, ref.ID)
		})
	}
}

// recheck asks for one sandbox by id, and records what has changed.
func (s *Scans) recheck(ctx context.Context, prov *settings.Provider, id sandbox.ID) error {
	ref := sandbox.Ref{Provider: prov.Name, ID: id}
	before, err := s.db.Sandbox(ctx, ref)
	if err != nil && !errors.Is(err, fleet.ErrNoRecord) {
		return err
	}
	remote, err := prov.GetInBulk(ctx, id)
	if err != nil {
		return err
	}
	key := cmp.Or(before.Session, s.sessionOf(prov, remote.Labels))
	// Other programs' containers come and go: the scan notes those that stay.
	stranger := before.Ref.IsZero() && key.IsZero()
	unchanged := remote.State == cmp.Or(before.State, sandbox.StateGone) && key == before.Session
	if stranger || unchanged {
		return nil
	}
	if before.Class == fleet.ClassBound && !remote.State.Usable() && !before.Unfinished() {
		if err := s.imports.readBeforeLoss(ctx, key, s.guard.doubt(ctx) != nil); err != nil {
			return err
		}
	}
	_, err = s.db.commit(ctx, key, byScan(), func(c *change) error {
		row, found := c.Sandbox(ref)
		switch {
		case row.Version != before.Version || row.Unfinished():
			// Whoever changed the row since, or is removing it, knows better.
		case !found || row.State == sandbox.StateGone:
			s.recordNew(c, prov, remote)
		case key != row.Session && c.watch(&row, prov.Watch, remote.Labels):
			c.putState(row, remote.State)
			c.followWatched()
		case row.State == remote.State,
			row.Ref == c.session.Binding() && c.session.Doing != "" && remote.State.Usable():
			// It is our own pause or archive, which will record itself.
		case !c.notePause(remote):
			row, _ = c.Sandbox(ref)
			c.recordRemote(row, remote)
		}
		return nil
	})
	if err == nil && before.Class == fleet.ClassBound && remote.State == sandbox.StateDead {
		// Saved now, its files can be read before anyone resolves the session.
		s.jobs.Start(sessionLease(key), func(ctx context.Context) error {
			return s.sessions.withLock(ctx, s.db.store.TryLease, key, fleet.BySystem(), (*sessionLock).archiveDead)
		})
	}
	return err
}

// recordNew records a sandbox that the database does not have.
func (s *Scans) recordNew(c *change, prov *settings.Provider, remote sandbox.Remote) {
	row := c.rowFor(prov.Name, remote)
	_, ours := s.deployment.Owner(remote.Labels)
	if ours && !c.session.Key.IsZero() {
		if c.discardIfErased(row, remote.Labels, s.deployment.Pseudonym(c.session.Key)) {
			return
		}
		// A create that is under way records its own sandbox.
		made := candidate{remote: remote}
		if !made.from(c.session.Attempt) && !made.from(c.session.Move.Attempt) {
			c.recordFound(row)
		}
		return
	}
	row.Session = fleet.SessionKey{}
	row.User = ""
	row.Title = ""
	row.Class = fleet.ClassForeign
	row.ClassSince = c.now
	if !ours {
		row.Deployment = fleet.Deployment(labelText(remote.Labels[sandbox.LabelDeployment], ident.MaxLength))
	}
	if c.watch(&row, prov.Watch, remote.Labels) {
		c.recordFound(row)
		c.followWatched()
		return
	}
	c.put(row)
	c.emitAbout(row, fleet.Event{Type: fleet.EventSandboxFound, Detail: "it is not ours"})
}

func (c *change) recordFound(row fleet.Sandbox) {
	c.put(row)
	row.Class = classify(row, c.session, c.known)
	c.emitAbout(row, fleet.Event{Type: fleet.EventSandboxFound, Detail: phrase.LowerFirst(row.Why())})
}

// emitAbout files an event under the sandbox's own session, which for a foreign
// one is none, whatever its labels claim.
func (c *change) emitAbout(row fleet.Sandbox, e fleet.Event) {
	defer func(key fleet.SessionKey) { c.session.Key = key }(c.session.Key)
	c.session.Key = row.Session
	e.Sandbox = row.Ref
	c.Emit(e)
}

// recordRemote records a change that someone else made at the provider, with the
// reason for a stop if the provider gave one.
func (c *change) recordRemote(row fleet.Sandbox, remote sandbox.Remote) {
	state := remote.State
	if !state.Usable() {
		c.recordLoss(row, state)
		return
	}
	bound := row.Ref == c.session.Binding()
	if row.Problem.Pausing && state.Asleep() {
		row.Problem = fleet.Problem{}
	}
	event := fleet.Event{Type: fleet.EventSandboxPaused, Detail: "this happened at the provider"}
	switch state {
	case sandbox.StateRunning:
		event.Type = fleet.EventSandboxResumed
	case sandbox.StateStopped:
		event.Detail = stopNote(row, remote)
	}
	if bound && c.session.Watched && state == sandbox.StateRunning {
		c.Touch(fleet.ActivityScan)
	}
	c.putState(row, state)
	c.emitAbout(row, event)
	if row.Watched() {
		c.followWatched()
	}
}

// recordLoss records that the provider, asked by id, called a sandbox dead or
// gone. Apart from a removal, this is the only way in which a session is unbound.
func (c *change) recordLoss(row fleet.Sandbox, state sandbox.State) {
	if row.State == sandbox.StateGone || row.State == state {
		return
	}
	event := fleet.Event{Type: fleet.EventSandboxVanished, Detail: "Sandboard did not delete it"}
	if state == sandbox.StateDead {
		event.Detail = "it will never run again, but its files may still be saved"
	}
	if row.Class == fleet.ClassForeign {
		event = fleet.Event{Type: fleet.EventSandboxChanged, Detail: "it is " + string(state) + " at the provider"}
	}
	if row.Removal.Phase != "" && row.Removal.Cause.Plan != "" {
		own := c.cause
		c.cause = row.Removal.Cause
		c.FinishItem(fleet.ResultSkipped, "It was already gone.", "")
		c.cause = own
	}
	bound := row.Ref == c.session.Binding()
	if bound && c.session.Watched {
		c.unbind(fleet.LossDeparted)
	} else if bound {
		c.unbind(fleet.LossVanished)
	}
	row.Removal = fleet.Removal{}
	row.Problem = fleet.Problem{}
	c.putState(row, state)
	c.emitAbout(row, event)
	if bound && c.session.Watched {
		c.followWatched()
	}
}

// FollowChanges re-checks each sandbox that a provider tells of. A lost
// connection is not reported: the scan shows the outage, and covers the gap.
func (s *Scans) FollowChanges(ctx context.Context, prov *settings.Provider) {
	_ = prov.Notifier.Changes(ctx, func(id sandbox.ID) {
		// One change brings a burst of notices, so let its last state arrive first.
		s.jobs.Spawn(func(ctx context.Context) error {
			if err := background.Sleep(ctx, 250*time.Millisecond); err != nil {
				return err
			}
			return s.recheck(ctx, prov, id)
		})
	})
}
