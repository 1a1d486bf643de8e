package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// The checkpoint store outlives the database. This file decides when the store is read,
// store_import.go takes in what it says, and store_write.go keeps it up to date.

// storeWait is how long a call waits for a store that probably has nothing for it.
const storeWait = 3 * time.Second

// Imports reads the checkpoint store for what the database lacks.
type Imports struct {
	db              *DB
	checkpointStore CheckpointStore
	guard           *RollbackGuard
	deployment      fleet.Deployment
	log             *slog.Logger
	now             func() time.Time
}

// StoreDelta is what the store says of a session, beside the rows that the database has.
type StoreDelta struct {
	// Found are the checkpoints that have no row. They and owners are oldest first.
	Found  []fleet.Checkpoint
	Owners []fleet.Owner
	// listed are all that the store has, and rows were read just before that.
	listed []fleet.CheckpointID
	rows   []fleet.Checkpoint

	decisions fleet.Decisions
	Erased    time.Time
}

func (im *Imports) ReadDelta(ctx context.Context, key fleet.SessionKey) (d StoreDelta, err error) {
	if d.rows, err = im.db.AllCheckpointsOf(ctx, key); err != nil {
		return d, err
	}
	if d.listed, err = im.checkpointStore.Of(key).List(ctx); err != nil {
		return d, err
	}
	if len(d.listed) > 0 {
		d.Found, d.Owners, err = im.checkpointStore.Of(key).Read(ctx, UnknownAmong(d.listed, d.rows))
		if err != nil {
			return d, err
		}
	}
	if d.decisions, err = im.checkpointStore.Decisions(ctx, im.deployment, key); err != nil {
		return d, err
	}
	if len(d.Owners) > 0 {
		d.decisions = d.decisions.Merge(d.Latest().Decisions())
	}
	d.Erased, err = im.checkpointStore.Tombstone(ctx, im.deployment, key)
	d.forgetUpTo(fleet.Later(d.decisions.PurgedAt, purgeUnderWay(d.rows)))
	return d, err
}

// forgetUpTo leaves out what a purge has yet to delete.
func (d *StoreDelta) forgetUpTo(purged time.Time) {
	d.Found = slices.DeleteFunc(d.Found, func(k fleet.Checkpoint) bool { return !k.Created.After(purged) })
	d.Owners = slices.DeleteFunc(d.Owners, func(o fleet.Owner) bool { return !o.At.After(purged) })
}

func (d StoreDelta) Latest() fleet.Owner { return d.Owners[len(d.Owners)-1] }

// bindings returns all that the store says of the session's sandboxes, oldest first.
func (d StoreDelta) bindings() []fleet.Owner {
	decided := d.decisions.Owner()
	isAsLate := func(o fleet.Owner) bool { return !o.BindingAt.Before(decided.BindingAt) }
	if decided.Sandbox == "" || slices.ContainsFunc(d.Owners, isAsLate) {
		return d.Owners
	}
	return append(slices.Clone(d.Owners), decided)
}

func isPurge(row fleet.Checkpoint) bool { return row.Cause == fleet.CausePurge }

func purgeUnderWay(rows []fleet.Checkpoint) time.Time {
	if i := slices.IndexFunc(rows, isPurge); i >= 0 {
		return rows[i].Created
	}
	return time.Time{}
}

func UnknownAmong(ids []fleet.CheckpointID, rows []fleet.Checkpoint) []fleet.CheckpointID {
	known := map[fleet.CheckpointID]bool{}
	for _, row := range rows {
		known[row.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id fleet.CheckpointID) bool { return known[id] })
}

// AheadOf reports whether the store knows something of a recorded session that the database does not.
func (d StoreDelta) AheadOf(session fleet.Session) bool {
	if d.decisions.After(session.Decisions()) {
		return true
	}
	if session.Purged {
		return false
	}
	isLater := func(o fleet.Owner) bool {
		return o.DetailsAt.After(session.Saving.DetailsAt) || o.BindingAt.After(session.BindingAt) ||
			o.Generation > session.Generation || o.RewoundAt.After(session.Saving.RewoundAt)
	}
	return len(d.Found) > 0 || d.erases(session.Created) || slices.ContainsFunc(d.Owners, isLater)
}

// erases reports whether the session that began at a time was erased. A later one may have its id.
func (d StoreDelta) erases(created time.Time) bool {
	return !d.Erased.IsZero() && !d.Erased.Before(created)
}

// rebuildRule says which sessions that the database lacks are rebuilt from the store.
type rebuildRule int

const (
	// rebuildDecided takes those that are held or have ended, since to forget either does harm.
	rebuildDecided rebuildRule = iota
	// rebuildSaved also takes those that only have checkpoints. It is for a session that someone has asked for.
	rebuildSaved
)

func (d StoreDelta) rebuilds(rule rebuildRule, now time.Time) bool {
	switch {
	case d.decisions.Key().IsZero(), d.decisions.Watched, d.erases(d.decisions.Created):
		return false
	case d.decisions.Hold.Active(now), !d.decisions.Ended.IsZero():
		return true
	}
	return rule == rebuildSaved && len(d.Found) > 0
}

// importMissing takes in what the store knows of a session, which is usually nothing new.
func (im *Imports) importMissing(ctx context.Context, key fleet.SessionKey, rule rebuildRule, cause fleet.Cause) error {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	delta, err := im.ReadDelta(ctx, key)
	if err != nil {
		return err
	}
	session, err := im.db.Session(ctx, key)
	unknown := errors.Is(err, fleet.ErrNoRecord)
	switch {
	case err != nil && !unknown:
		return err
	case unknown && !delta.rebuilds(rule, im.now()), !unknown && !delta.AheadOf(session):
		return nil
	}
	return withLease(ctx, im.db.store.Lease, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		_, err := im.importLeased(ctx, lease, key, rule, cause)
		return err
	})
}

// ImportDecided takes in what the store knows of a session. One that the database lacks is
// rebuilt only if it is held or has ended.
func (im *Imports) ImportDecided(ctx context.Context, key fleet.SessionKey) error {
	return im.importMissing(ctx, key, rebuildDecided, fleet.BySystem())
}

// importLeased needs the store's lease, or it could bring back a checkpoint that has just been collected.
func (im *Imports) importLeased(
	ctx context.Context,
	lease fleet.Lease,
	key fleet.SessionKey,
	rule rebuildRule,
	cause fleet.Cause,
) (StoreDelta, error) {
	delta, err := im.ReadDelta(ctx, key)
	if err != nil || delta.decisions.Key().IsZero() && delta.Erased.IsZero() {
		return delta, err
	}
	_, err = im.db.commitUnder(ctx, lease, key, cause, func(c *change) error {
		c.importDelta(delta, rule)
		return nil
	})
	return delta, err
}

// ReadFirst comes before anything is done to a session. After a restored or lost database it reads
// that session's part of the store, so that nobody has to wait for the whole to be read.
func (im *Imports) ReadFirst(ctx context.Context, key fleet.SessionKey) error {
	doubt := im.guard.doubt(ctx)
	if doubt == nil || doubt.isRead(key) {
		return nil
	}
	if !doubt.unread {
		// Only the sessions that are missing can still be behind.
		if _, err := im.db.Session(ctx, key); !errors.Is(err, fleet.ErrNoRecord) {
			return err
		}
	}
	if err := im.importMissing(ctx, key, rebuildSaved, fleet.BySystem()); err != nil {
		return storeUnread(err)
	}
	doubt.markRead(key)
	return nil
}

// readBeforeLoss comes before a session's sandbox is called lost, or the session is given
// another. The database may have gone back unnoticed, and the store then knows what
// happened. A store that is down stops only what is known to need it.
func (im *Imports) readBeforeLoss(ctx context.Context, key fleet.SessionKey, needed bool) error {
	if needed {
		return im.ImportDecided(ctx, key)
	}
	brief, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	if err := im.ImportDecided(brief, key); err != nil {
		im.log.Debug("going on without the checkpoint store", "session", key.String(), "error", err)
	}
	return ctx.Err()
}

// readStore comes before a session adopts a sandbox or is given a new one.
func (l *sessionLock) readStore() error {
	s := l.sessions
	session := l.session
	needed := session.RestoreFrom != "" && !session.IsBound() || s.guard.neverCompared(l.ctx)
	if !needed && session.LastSandbox == "" {
		var err error
		if needed, err = s.imports.hasForgotten(l.ctx, session.Key); !needed {
			return err
		}
	}
	err := s.imports.readBeforeLoss(l.ctx, session.Key, needed)
	return cmp.Or(err, l.refresh())
}

// hasForgotten reports whether the store has checkpoints or a sandbox of a session that seems new.
// Every new session waits for this, so its two requests go side by side.
func (im *Imports) hasForgotten(ctx context.Context, key fleet.SessionKey) (bool, error) {
	brief, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	var decisions fleet.Decisions
	var reading errgroup.Group
	reading.Go(func() (err error) {
		decisions, err = im.checkpointStore.Decisions(brief, im.deployment, key)
		return err
	})
	ids, listErr := im.checkpointStore.Of(key).List(brief)
	failure := cmp.Or(reading.Wait(), listErr)
	if found := len(ids) > 0 || decisions.Binding.Sandbox != ""; found || failure == nil {
		return found, nil
	}
	// A store that is down stops a new session only while the database is known to be old.
	in, err := im.db.Installation(ctx)
	if err != nil || !in.Review.Open() {
		return false, err
	}
	return false, storeUnread(failure)
}

func storeUnread(failure error) error {
	return errs.Unavailable("read the checkpoint store, which comes first after a restored or lost database", failure)
}
