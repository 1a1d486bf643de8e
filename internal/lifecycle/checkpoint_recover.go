package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
)

// storeWait is how long a new sandbox waits to hear that the store has nothing for it.
const storeWait = 3 * time.Second

// news is what the store knows of a session that the database does not, as after
// that was lost or restored.
type news struct {
	// found and owners are oldest first.
	found  []fleet.Checkpoint
	owners []fleet.Owner
	// listed are all that the store has, of which rows was read just before.
	listed []fleet.CheckpointID
	rows   []fleet.Checkpoint
	// hasRows means that the session has a checkpoint, ready or on its way.
	hasRows bool
}

func (s *Saves) readNews(ctx context.Context, key fleet.SessionKey) (n news, err error) {
	if n.rows, err = s.store.AllCheckpointsOf(ctx, key); err != nil {
		return n, err
	}
	n.hasRows = slices.ContainsFunc(n.rows, func(row fleet.Checkpoint) bool { return !row.Dropped })
	if n.listed, err = s.saved(key).List(ctx); err != nil || len(n.listed) == 0 || slices.ContainsFunc(n.rows, isPurge) {
		return n, err
	}
	n.found, n.owners, err = s.saved(key).Read(ctx, unknownAmong(n.listed, n.rows))
	n.hasRows = n.hasRows || len(n.found) > 0
	return n, err
}

func isPurge(row fleet.Checkpoint) bool { return row.Cause == fleet.CausePurge }

func unknownAmong(ids []fleet.CheckpointID, rows []fleet.Checkpoint) []fleet.CheckpointID {
	known := map[fleet.CheckpointID]bool{}
	for _, row := range rows {
		known[row.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id fleet.CheckpointID) bool { return known[id] })
}

func (n news) newTo(session fleet.Session) bool {
	return !session.Purged && (len(n.found) > 0 || slices.ContainsFunc(n.owners, func(o fleet.Owner) bool {
		return o.DetailsAt.After(session.Saving.DetailsAt) || o.HoldAt.After(session.Saving.HoldAt)
	}))
}

// catchUp takes in what the store has to tell of a session, which is usually nothing.
func (s *Saves) catchUp(ctx context.Context, key fleet.SessionKey) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	n, err := s.readNews(ctx, key)
	if err != nil || len(n.owners) == 0 {
		return err
	}
	if session, err := s.sessionIfAny(ctx, key); err != nil || !n.newTo(session) {
		return err
	}
	return withLease(ctx, s.store.Lease, storeLease(key), func(ctx context.Context, lease fleet.Lease) error {
		_, err := s.takeInNews(ctx, lease, key, bySystem(), nil)
		return err
	})
}

// catchUp comes before a session is given a new sandbox. A store that is down stops
// only those that are known to need it.
func (l *sessionLock) catchUp() error {
	ctx, cancel := context.WithTimeout(l.ctx, storeWait)
	defer cancel()
	needed := l.session.RestoreFrom != "" && !l.session.IsBound()
	if needed || l.sessions.saves.hasAny(ctx, l.session.Key) {
		if err := l.sessions.saves.catchUp(l.ctx, l.session.Key); err != nil {
			return err
		}
		return l.commit(func(*change) error { return nil }) // To see what it changed.
	}
	return nil
}

func (s *Saves) hasAny(ctx context.Context, key fleet.SessionKey) bool {
	ids, _ := s.saved(key).List(ctx)
	return len(ids) > 0
}

// takeInNews needs the store's lease, or it could bring back a checkpoint that has
// just been collected. If first is set, it runs first in the same transaction.
func (s *Saves) takeInNews(ctx context.Context, lease fleet.Lease, key fleet.SessionKey, cause fleet.Cause, first func(*change, news) error) (news, error) {
	n, err := s.readNews(ctx, key)
	if err != nil || len(n.owners) == 0 && first == nil {
		return n, err
	}
	_, err = s.commit(ctx, lease, key, cause, func(c *change) error {
		if first != nil {
			if err := first(c, n); err != nil {
				return err
			}
		}
		if rows := c.checkpoints(); c.known && n.newTo(c.session) && !slices.ContainsFunc(rows, isPurge) {
			c.takeInOwners(n.owners)
			c.takeInCheckpoints(n, rows)
		}
		return nil
	})
	return n, err
}

// takeInOwners takes the details, and the hold, from whoever knows of the later change.
func (c *change) takeInOwners(owners []fleet.Owner) {
	s, before := &c.session, c.session
	for _, o := range owners {
		if o.DetailsAt.After(s.Saving.DetailsAt) || s.Saving.DetailsAt.IsZero() && sameDetails(*s, fleet.Session{}) {
			c.takeInDetails(o)
		}
		if o.HoldAt.After(s.Saving.HoldAt) || s.Saving.HoldAt.IsZero() && o.Hold.Active(c.now) {
			s.Hold, s.Saving.HoldAt = o.Hold, later(o.HoldAt, undated)
		}
		s.Generation, s.ForkedFrom = max(s.Generation, o.Generation), cmp.Or(s.ForkedFrom, o.ForkedFrom)
	}
	if !sameDetails(before, *s) {
		c.emit(fleet.Event{Type: fleet.EventSessionUpdated, Detail: "the store of checkpoints had later ones"})
	}
	if !sameHold(before.Hold, s.Hold) && s.Hold.Active(c.now) {
		c.emit(fleet.Event{Type: fleet.EventSessionHeld, Reason: s.Hold.Reason, Detail: "until " + stamp(s.Hold.Until) + ", as the store of checkpoints says"})
	} else if before.Hold.Active(c.now) && !s.Hold.Active(c.now) {
		c.emit(fleet.Event{Type: fleet.EventSessionHoldEnded, Detail: "as the store of checkpoints says"})
	}
}

// recoveredFor is the least timeout of a recovered E2B sandbox. The store does not hear of each renewal.
const recoveredFor = time.Hour

func (c *change) takeInDetails(o fleet.Owner) {
	s := &c.session
	s.User, s.Title, s.Labels, s.Saving.DetailsAt = o.User, o.Title, o.Labels, later(o.DetailsAt, undated)
	if s.Profile, s.Env, s.E2B = o.Profile, o.Env, o.E2B; !s.Expires().IsZero() {
		s.E2B.Ends = later(s.E2B.Ends, c.now.Add(recoveredFor))
	}
}

// undated stands for a change whose date is not known, and so loses to any other.
var undated = time.Unix(1, 0).UTC()

func (c *change) takeInCheckpoints(n news, rows []fleet.Checkpoint) {
	found := slices.DeleteFunc(slices.Clone(n.found), func(f fleet.Checkpoint) bool { return slices.ContainsFunc(rows, hasID(f.ID)) })
	if len(found) == 0 {
		return
	}
	var newest fleet.Checkpoint
	for _, checkpoint := range found {
		if c.check(c.tx.PutCheckpoint(checkpoint)); checkpoint.Own() {
			newest = checkpoint
		}
	}
	c.session.Saving.Stored = true
	c.emit(fleet.Event{Type: fleet.EventCheckpointsFound, Archive: newest.ID, Detail: english.Plural(len(found), "checkpoint", "")})
	// The database is behind, so those that the store lacks were deleted since.
	if !slices.ContainsFunc(rows, fleet.Checkpoint.Saving) {
		deleted := slices.DeleteFunc(slices.Clone(n.rows), func(row fleet.Checkpoint) bool {
			return !row.Ready || row.Ownerless || slices.Contains(n.listed, row.ID) || inUse(c.session, row.ID)
		})
		c.tellDeleted(deleted, "was no longer in the store", "no longer in the store")
		c.drop(deleted)
	}
	if newest.ID != "" && !slices.ContainsFunc(rows, func(row fleet.Checkpoint) bool { return row.Ready && row.Own() && row.Created.After(newest.Created) }) {
		c.goOnFrom(newest, n.owners)
	}
}

// goOnFrom sets what a new sandbox would start from, once the store has told of a newer checkpoint.
func (c *change) goOnFrom(newest fleet.Checkpoint, owners []fleet.Owner) {
	s := &c.session
	s.RestoreFrom, s.Saving.Saved = fleet.CurrentAmong([]fleet.Checkpoint{newest}, owners), newest.Created
	if !s.IsBound() && !s.IsEnded() && newest.Sandbox.ID != "" {
		s.LastSandbox, s.Loss = newest.Sandbox.ID, cmp.Or(owners[len(owners)-1].Loss, fleet.LossVanished)
	}
}
