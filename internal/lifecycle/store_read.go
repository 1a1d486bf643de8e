package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// The checkpoint store outlives the database. This file decides when the store is read,
// store_import.go takes in what it says, and store_write.go keeps it up to date.

// storeWait is how long a call waits for a store that probably has nothing for it.
const storeWait = 3 * time.Second

// storeDelta is what the store says of a session, beside the rows that the database has.
type storeDelta struct {
	// found are the checkpoints that have no row. They and owners are oldest first.
	found  []fleet.Checkpoint
	owners []fleet.Owner
	// listed are all that the store has, and rows were read just before that.
	listed []fleet.CheckpointID
	rows   []fleet.Checkpoint

	decisions fleet.Decisions
	erased    time.Time
}

func (s *core) readDelta(ctx context.Context, key fleet.SessionKey) (d storeDelta, err error) {
	if d.rows, err = s.store.AllCheckpointsOf(ctx, key); err != nil {
		return d, err
	}
	if d.listed, err = s.saved(key).List(ctx); err != nil {
		return d, err
	}
	if len(d.listed) > 0 {
		d.found, d.owners, err = s.saved(key).Read(ctx, unknownAmong(d.listed, d.rows))
		if err != nil {
			return d, err
		}
	}
	if d.decisions, err = s.archiver.Decisions(ctx, s.deployment, key); err != nil {
		return d, err
	}
	if len(d.owners) > 0 {
		d.decisions = d.decisions.Merge(d.latest().Decisions())
	}
	d.erased, err = s.archiver.Tombstone(ctx, s.deployment, key)
	d.forgetUpTo(later(d.decisions.PurgedAt, purgeUnderWay(d.rows)))
	return d, err
}

// forgetUpTo leaves out what a purge has yet to delete.
func (d *storeDelta) forgetUpTo(purged time.Time) {
	d.found = slices.DeleteFunc(d.found, func(k fleet.Checkpoint) bool { return !k.Created.After(purged) })
	d.owners = slices.DeleteFunc(d.owners, func(o fleet.Owner) bool { return !o.At.After(purged) })
}

func (d storeDelta) latest() fleet.Owner { return d.owners[len(d.owners)-1] }

func isPurge(row fleet.Checkpoint) bool { return row.Cause == fleet.CausePurge }

func purgeUnderWay(rows []fleet.Checkpoint) time.Time {
	if i := slices.IndexFunc(rows, isPurge); i >= 0 {
		return rows[i].Created
	}
	return time.Time{}
}

func unknownAmong(ids []fleet.CheckpointID, rows []fleet.Checkpoint) []fleet.CheckpointID {
	known := map[fleet.CheckpointID]bool{}
	for _, row := range rows {
		known[row.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id fleet.CheckpointID) bool { return known[id] })
}

// aheadOf reports whether the store knows something of a recorded session that the database does not.
func (d storeDelta) aheadOf(session fleet.Session) bool {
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
	return len(d.found) > 0 || d.erases(session.Created) || slices.ContainsFunc(d.owners, isLater)
}

// erases reports whether the session that began at a time was erased. A later one may have its id.
func (d storeDelta) erases(created time.Time) bool {
	return !d.erased.IsZero() && !d.erased.Before(created)
}

// rebuildRule says which sessions that the database lacks are rebuilt from the store.
type rebuildRule int

const (
	// rebuildDecided takes those that are held or have ended, since to forget either does harm.
	rebuildDecided rebuildRule = iota
	// rebuildSaved also takes those that only have checkpoints. It is for a session that someone has asked for.
	rebuildSaved
)

func (d storeDelta) rebuilds(rule rebuildRule, now time.Time) bool {
	switch {
	case d.decisions.Key().IsZero(), d.decisions.Watched, d.erases(d.decisions.Created):
		return false
	case d.decisions.Hold.Active(now), !d.decisions.Ended.IsZero():
		return true
	}
	return rule == rebuildSaved && len(d.found) > 0
}

// importMissing takes in what the store knows of a session, which is usually nothing new.
func (s *core) importMissing(ctx context.Context, key fleet.SessionKey, rule rebuildRule, cause fleet.Cause) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	delta, err := s.readDelta(ctx, key)
	if err != nil {
		return err
	}
	session, err := s.store.Session(ctx, key)
	unknown := errors.Is(err, fleet.ErrNoRecord)
	switch {
	case err != nil && !unknown:
		return err
	case unknown && !delta.rebuilds(rule, s.now()), !unknown && !delta.aheadOf(session):
		return nil
	}
	return withLease(ctx, s.store.Lease, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		_, err := s.importLeased(ctx, lease, key, rule, cause)
		return err
	})
}

// ImportDecided takes in what the store knows of a session. One that the database lacks is
// rebuilt only if it is held or has ended.
func (s *core) ImportDecided(ctx context.Context, key fleet.SessionKey) error {
	return s.importMissing(ctx, key, rebuildDecided, bySystem())
}

// importLeased needs the store's lease, or it could bring back a checkpoint that has just been collected.
func (s *core) importLeased(ctx context.Context, lease fleet.Lease, key fleet.SessionKey, rule rebuildRule, cause fleet.Cause) (storeDelta, error) {
	delta, err := s.readDelta(ctx, key)
	if err != nil || delta.decisions.Key().IsZero() && delta.erased.IsZero() {
		return delta, err
	}
	_, err = s.commit(ctx, lease, key, cause, func(c *change) error {
		c.importDelta(delta, rule)
		return nil
	})
	return delta, err
}

// readFirst comes before anything is done to a session. After a restored or lost database it reads
// that session's part of the store, so that nobody has to wait for the whole to be read.
func (s *core) readFirst(ctx context.Context, key fleet.SessionKey) error {
	doubt := s.guard.doubt(ctx)
	if doubt == nil || doubt.isRead(key) {
		return nil
	}
	if !doubt.unread {
		// Only the sessions that are missing can still be behind.
		if _, err := s.store.Session(ctx, key); !errors.Is(err, fleet.ErrNoRecord) {
			return err
		}
	}
	if err := s.importMissing(ctx, key, rebuildSaved, bySystem()); err != nil {
		return unavailable("read the checkpoint store, which comes first after a restored or lost database", err)
	}
	doubt.markRead(key)
	return nil
}

// readBeforeLoss comes before a session's sandbox is called lost, or the session is given
// another. The database may have gone back unnoticed, and the store then knows what
// happened. A store that is down stops only what is known to need it.
func (s *core) readBeforeLoss(ctx context.Context, key fleet.SessionKey, needed bool) error {
	if needed {
		return s.importMissing(ctx, key, rebuildDecided, bySystem())
	}
	brief, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	if err := s.importMissing(brief, key, rebuildDecided, bySystem()); err != nil {
		s.log.Debug("going on without the checkpoint store", "session", key.String(), "error", err)
	}
	return ctx.Err()
}

// readStore comes before a session adopts a sandbox or is given a new one.
func (l *sessionLock) readStore() error {
	s, session := l.sessions, l.session
	needed := session.RestoreFrom != "" && !session.IsBound() || s.guard.neverCompared(l.ctx)
	if !needed && session.LastSandbox == "" && !s.hasAny(l.ctx, session.Key) {
		return nil // A new session costs the store one listing.
	}
	err := s.readBeforeLoss(l.ctx, session.Key, needed)
	return cmp.Or(err, l.refresh())
}

func (s *core) hasAny(ctx context.Context, key fleet.SessionKey) bool {
	ctx, cancel := context.WithTimeout(ctx, storeWait)
	defer cancel()
	ids, _ := s.saved(key).List(ctx)
	return len(ids) > 0
}
