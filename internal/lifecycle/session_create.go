package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// errCreateCancelled is final for the callers who waited: starting over would
// undo the very reclaim that stopped a stuck create.
var errCreateCancelled = errors.New("the create was called off")

// provision gives an unbound session a running sandbox: one that it already
// owns if there is any, and otherwise a new one.
func (l *sessionLock) provision() (fleet.Outcome, error) {
	if err := l.leaveOldPlace(); err != nil {
		return "", err
	}
	found, err := l.adoptable()
	if err != nil {
		return "", err
	}
	if len(found) > 0 {
		return l.adopt(l.best(found), true)
	}
	fresh, err := l.create(l.session.RestoreFrom != "")
	if err != nil {
		return "", err
	}
	return l.bindFresh(fresh, fleet.Created)
}

// adopt binds a candidate. It deletes nothing: the others become duplicates.
func (l *sessionLock) adopt(c candidate, wake bool) (fleet.Outcome, error) {
	// If the session has or had files, an empty sandbox that it never used must be
	// filled, and must not be reported as recovered.
	hadFiles := l.session.Loss != "" || l.session.RestoreFrom != ""
	doubtful := hadFiles && !c.wasBound
	if c.remote.State.Asleep() && (wake || doubtful) {
		err := l.resume(c.provider, c.remote.ID)
		if errors.Is(err, sandbox.ErrGone) {
			return "", fleet.ErrInterrupted
		}
		if err != nil {
			return "", err
		}
		c.remote.State = sandbox.StateRunning
	}
	if doubtful {
		empty, err := l.isEmpty(c)
		if err != nil {
			return "", err
		}
		if empty {
			return l.bindFresh(c, fleet.Recovered)
		}
	}
	return fleet.Recovered, l.commit(func(ch *change) error {
		row, err := ch.claim(c)
		if err != nil {
			return err
		}
		if row.Ref.ID != ch.session.LastSandbox {
			ch.session.RestoreFrom = "" // That archive is of another sandbox.
		}
		if ch.session.Saving.DetailsAt.Equal(undated) {
			ch.takeLabels(row)
		}
		ch.bind(row, c.remote.State)
		ch.Touch(fleet.ActivityRecover)
		ch.Emit(fleet.Event{Type: fleet.EventSandboxRecovered, Sandbox: row.Ref})
		return nil
	})
}

func (l *sessionLock) isEmpty(c candidate) (bool, error) {
	if c.from(l.session.Attempt) {
		return true, nil
	}
	changed, err := c.lastChange(l.ctx)
	return changed.IsZero(), err
}

// claim takes a candidate's row for adoption. A removal claims the same row, so
// only one of the two wins.
func (c *change) claim(found candidate) (fleet.Sandbox, error) {
	row, ok := c.Sandbox(found.ref())
	removing := row.Removal.Phase != ""
	removed := row.State == sandbox.StateGone && row.Removal.Cause != fleet.Cause{}
	if ok && (removing || removed) {
		return fleet.Sandbox{}, fleet.ErrInterrupted
	}
	return c.rowFor(found.provider.Name, found.remote), nil
}

// create commits the intent to create, and then asks the provider. toFill says that saved files are to follow.
func (l *sessionLock) create(toFill bool) (candidate, error) {
	var prov *settings.Provider
	var profile fleet.Profile
	o := order{attempt: ident.New[fleet.Attempt](""), toFill: toFill}
	err := l.commit(func(c *change) (err error) {
		c.placeNextSandbox()
		if prov, err = l.sessions.settings.ProviderFor(c.session.Key.Tenant, c.session.Provider); err != nil {
			return err
		}
		profile, err = l.sessions.settings.Profiles().Of(c.session)
		if err := cmp.Or(err, c.checkNotCordoned(prov.Name), checkEnforceable(c.session, profile, prov)); err != nil {
			return err
		}
		if err := l.sessions.limits.takePlace(c); err != nil {
			return err
		}
		o.shape = profile.Shape
		o.spare = c.reserveSpare(profile, toFill)
		c.beginCreate(o.attempt)
		c.Emit(fleet.Event{Type: fleet.EventSandboxCreating, Sandbox: sandbox.Ref{Provider: prov.Name}})
		return nil
	})
	if err != nil {
		l.sessions.limits.noteRefusal(l.ctx, l.session.Key.Tenant, err)
		return candidate{}, err
	}
	ref := sandbox.Ref{Provider: prov.Name}
	remote, err := l.callCreateOrTake(prov, profile, o)
	l.sessions.health.noteCall(l.ctx, prov, fleet.CallCreate, "", err)
	if err == nil || errors.Is(err, errCreateCancelled) {
		return candidate{provider: prov, remote: remote}, err
	}
	commitErr := l.commit(func(c *change) error {
		if errors.Is(err, sandbox.ErrNotCreated) {
			c.dropAttempt()
		}
		c.Emit(fleet.Event{Type: fleet.EventSandboxCreateFailed, Sandbox: ref, Detail: err.Error()})
		return nil
	})
	if commitErr != nil {
		return candidate{}, commitErr
	}
	if errs.CodeOf(err) == errs.CodeDiskFull {
		return candidate{}, err
	}
	return candidate{}, errs.Unavailable(fmt.Sprintf("create a sandbox on %s", prov.Name), err)
}

// callCreate waits for the provider only while the lock is held. The call itself
// goes on, because cutting it would hide whether it made a sandbox.
func (l *sessionLock) callCreate(prov *settings.Provider, o order) (sandbox.Remote, error) {
	s := l.sessions
	session := l.session
	cause := l.cause
	var remote sandbox.Remote
	done := s.jobs.SpawnFor(l.ctx, func(ctx context.Context) (err error) {
		ctx, work := prov.Span(ctx, "create")
		remote, err = s.createAt(ctx, prov, session, o, cause)
		work.End(err)
		return err
	})
	select {
	case err := <-done:
		return remote, err
	case <-l.ctx.Done():
		s.jobs.Spawn(func(context.Context) error {
			if <-done == nil {
				s.discardLate(session.Key, candidate{provider: prov, remote: remote})
			}
			return nil
		})
		return sandbox.Remote{}, errCreateCancelled
	}
}

// order describes a sandbox to create.
type order struct {
	attempt fleet.Attempt
	shape   sandbox.Shape
	toFill  bool
	// spare, if set, is taken instead.
	spare fleet.Spare
}

// createAt asks a provider for a sandbox, and puts its progress in the session's history.
func (s *Sessions) createAt(
	ctx context.Context,
	prov *settings.Provider,
	session fleet.Session,
	o order,
	cause fleet.Cause,
) (sandbox.Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, settings.CreateTimeout)
	defer cancel()
	// The lease shows other replicas that the create is under way. If it cannot be had,
	// they treat the create like that of a replica that died.
	if lease, err := s.db.store.TryLease(ctx, createLease(o.attempt)); err == nil {
		defer lease.Release()
	}
	labels := s.deployment.Labels(session, o.attempt)
	if made := prov.Make(o.shape); made.IsKnown() {
		labels[sandbox.LabelShape] = made.Label()
	}
	if o.toFill {
		labels[sandbox.LabelFill] = "true"
	}
	if o.spare.ID != "" {
		return assign(ctx, prov, o.spare, labels)
	}
	done, err := prov.AwaitCreateTurn(ctx, session.Key.Tenant)
	if err != nil {
		return sandbox.Remote{}, sandbox.NotCreated(err)
	}
	defer done()
	return prov.Provider.Create(ctx, sandbox.CreateRequest{
		Labels: labels,
		Shape:  o.shape,
		Progress: func(note string) {
			// A progress note is only for people: losing one must not fail the create.
			_, _ = s.db.commit(s.jobs.Context(), session.Key, cause, func(c *change) error {
				c.Emit(fleet.Event{
					Type:    fleet.EventSandboxProgress,
					Sandbox: sandbox.Ref{Provider: prov.Name},
					Detail:  note,
				})
				return nil
			})
		},
	})
}

// discardLate removes a new sandbox that its session no longer wants. If this
// fails, a scan finds the sandbox.
func (s *Sessions) discardLate(key fleet.SessionKey, late candidate) {
	s.jobs.Spawn(func(ctx context.Context) error {
		_, err := s.db.commit(ctx, key, fleet.BySystem(), func(c *change) error {
			row, err := c.claim(late)
			// While the attempt stands, whoever holds the lock now may adopt it.
			wanted := late.from(c.session.Attempt) && !c.session.IsEnded()
			if err == nil && row.LastBound.IsZero() && !wanted {
				c.discard(row, "it arrived after its create was called off")
			}
			return nil
		})
		if err == nil {
			s.removals.start(late.ref())
		}
		return err
	})
}

// bindFresh binds a sandbox that holds no work yet, and first fills it if the
// session has an archive to restore. It returns plain, unless the session had
// files before: then the outcome is restored or replaced.
func (l *sessionLock) bindFresh(fresh candidate, plain fleet.Outcome) (outcome fleet.Outcome, err error) {
	defer func() {
		if err != nil && fresh.from(l.session.Attempt) {
			l.sessions.discardLate(l.session.Key, fresh)
		}
	}()
	switch archive, err := l.sessions.checkpoints.Ready(l.ctx, l.session.Key, l.session.RestoreFrom); {
	case err == nil:
		return fleet.Restored, l.restoreLost(fresh, archive)
	case errs.CodeOf(err) != errs.CodeArchiveNotFound:
		return "", err
	}
	outcome = plain
	event := fleet.Event{Type: fleet.EventSandboxCreated, Sandbox: fresh.ref()}
	err = l.commit(func(c *change) error {
		row, err := c.claim(fresh)
		if err != nil {
			return err
		}
		if plain == fleet.Recovered {
			event.Type = fleet.EventSandboxRecovered
		} else if _, err := c.tx.SpareAt(row.Ref); c.found(err) {
			event.Detail = "it was taken from the warm pool"
		}
		c.Emit(event)
		reclaimed := func(old fleet.Sandbox) bool {
			return old.Class == fleet.ClassRecoverable && old.Removal.Loss == fleet.LossReclaimed
		}
		if slices.ContainsFunc(c.sandboxes(), reclaimed) {
			c.explainLoss(fleet.LossReclaimed) // The one it would have recovered is being archived.
		}
		if c.session.Loss != "" {
			outcome = fleet.Replaced
			c.session.PendingOutcome = fleet.Replaced
			c.session.RestoredFrom = time.Time{}
			c.Emit(fleet.Event{Type: fleet.EventSandboxReplaced, Sandbox: row.Ref, Detail: lossNotes[c.session.Loss]})
		}
		c.session.RestoreFrom = ""
		c.bind(row, sandbox.StateRunning)
		c.Touch(fleet.ActivityResolve)
		return nil
	})
	return outcome, err
}

var lossNotes = map[fleet.Loss]string{
	fleet.LossVanished:   "that one vanished, and no checkpoint could be restored",
	fleet.LossRolledBack: "that one was taken back to older files, and no checkpoint could be restored",
	fleet.LossIdle:       "that one was reaped for idleness, and no checkpoint could be restored",
	fleet.LossReclaimed:  "that one was reclaimed",
}

// finishCreate settles a create whose caller or process is gone. It adopts the
// sandbox if there is one, and never makes another.
func (l *sessionLock) finishCreate() error {
	found, err := l.adoptable()
	if err != nil {
		return err
	}
	if len(found) > 0 && !l.session.IsBound() {
		_, err := l.adopt(l.best(found), false)
		return err
	}
	return l.commit(func(c *change) error {
		if c.session.Attempt != "" {
			c.dropAttempt()
			c.Emit(fleet.Event{
				Type:    fleet.EventSandboxCreateFailed,
				Sandbox: sandbox.Ref{Provider: c.session.Provider},
				Detail:  "the request was given up, and the next use tries again",
			})
		}
		return nil
	})
}
