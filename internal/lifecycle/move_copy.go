package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// smallDifference is what may be left for the time when calls are held.
	smallDifference = 4 << 20
	// maxRounds ends the chase of a session that writes faster than it is copied.
	maxRounds = 4
)

// fill makes the new sandbox, gives it the session's files, and makes it ready for work.
func (m *mover) fill() error {
	session, err := m.report("a new sandbox is being made")
	if err != nil {
		return err
	}
	session.Provider = m.route.To.Provider
	session.Profile = m.route.To.Profile
	profile, err := m.settings.Profiles().Of(session)
	if err != nil {
		return err
	}
	if err := m.create(session, cmp.Or(m.route.Shape, profile.Shape)); err != nil {
		return err
	}
	if _, err = m.report("its files are being copied"); err != nil {
		return err
	}
	if m.copied, err = m.snapshot(); err != nil {
		return err
	}
	if m.copied.ID != "" {
		if err := m.checkpoints.unpack(m.ctx, m.to, m.move.Sandbox, m.copied); err != nil {
			return err
		}
	}
	if err := m.verify(m.copied, nil); err != nil {
		return err
	}
	return m.prepare(session, profile)
}

// create records the new sandbox even if the move has stopped waiting for it.
func (m *mover) create(session fleet.Session, shape sandbox.Shape) error {
	move := m.move
	made := candidate{provider: m.to}
	err := m.jobs.Detached(m.ctx, func(ctx context.Context) (err error) {
		wanted := order{attempt: move.Attempt, shape: shape, toFill: true}
		made.remote, err = m.sessions.createAt(ctx, m.to, session, wanted, move.Cause)
		m.health.noteCall(ctx, m.to, fleet.CallCreate, "", err)
		if err != nil {
			return errs.Unavailable(fmt.Sprintf("create a sandbox on %s", m.to.Name), err)
		}
		_, err = m.db.commit(ctx, m.key, move.Cause, func(c *change) error {
			if c.session.Move.Attempt != move.Attempt || c.beginFill(made) != nil {
				return errMoveCalledOff
			}
			c.session.Move.Sandbox = made.remote.ID
			return nil
		})
		if err != nil {
			m.sessions.discardLate(m.key, made)
		}
		return err
	})
	if err == nil {
		m.move.Sandbox = made.remote.ID
	}
	return err
}

// snapshot returns a checkpoint of the present files, or the nearest that can be had
// without waking the sandbox. The zero Checkpoint is an empty workspace.
func (m *mover) snapshot() (fleet.Checkpoint, error) {
	_, err := m.checkpoints.takeWhenFree(m.ctx, m.key, takeRequest{cause: fleet.CauseAutomatic}, fleet.BySystem())
	if err != nil && errs.CodeOf(err) != errs.CodeSandboxPaused {
		return fleet.Checkpoint{}, err
	}
	session, err := m.db.Get(m.ctx, m.key)
	if err != nil || session.RestoreFrom == "" {
		return fleet.Checkpoint{}, err
	}
	return m.checkpoints.Ready(m.ctx, m.key, session.RestoreFrom)
}

// catchUp copies what has changed meanwhile, until that is little.
func (m *mover) catchUp() error {
	for range maxRounds {
		next, err := m.snapshot()
		if err != nil {
			return err
		}
		if size, err := m.advance(m.ctx, next); err != nil || size < smallDifference {
			return err
		}
	}
	return nil
}

// advance takes the new sandbox on to a later checkpoint, and returns the bytes that it wrote.
func (m *mover) advance(ctx context.Context, next fleet.Checkpoint) (size int64, _ error) {
	if next.ID == m.copied.ID || next.ID == "" {
		return 0, nil
	}
	changes, err := m.changesTo(ctx, next)
	if err != nil || len(changes) == 0 {
		m.copied = next
		return 0, err
	}
	touched := workspace.PathSet{}
	for _, c := range changes {
		touched[c.Path] = true
		size += c.After.Size
	}
	if err := m.checkpoints.applyChanges(ctx, m.move.Target(), next, changes, m.checkpoints.asSaved); err != nil {
		return 0, err
	}
	m.copied = next
	return size, m.verify(next, touched)
}

// changesTo returns the changes from the copied checkpoint to next. It adds the paths
// that were left out before and no longer are, which a comparison does not report.
func (m *mover) changesTo(ctx context.Context, next fleet.Checkpoint) (fleet.Changes, error) {
	was := m.copied
	changes, err := m.checkpointStore.Of(m.key).Diff(ctx, was, next)
	sameLeftOut := was.LeftOutCount == next.LeftOutCount && slices.Equal(was.LeftOut, next.LeftOut)
	if err != nil || was.LeftOutCount == 0 || sameLeftOut {
		return changes, err
	}
	var paths []workspace.Path
	if was.LeftOutCount == int64(len(was.LeftOut)) { // Otherwise the list is cut short, and all is written again.
		for _, omission := range was.LeftOut {
			paths = append(paths, omission.Path)
		}
	}
	all, err := m.checkpointStore.Of(m.key).Diff(ctx, fleet.Checkpoint{}, next)
	return append(changes, all.Under(paths...)...), err
}

// verify reads the new sandbox back, all of it or only some paths, and compares it with a checkpoint.
func (m *mover) verify(want fleet.Checkpoint, only workspace.PathSet) error {
	ctx, cancel := context.WithTimeout(m.ctx, settings.TransferTimeout)
	defer cancel()
	source := m.to.Source(ctx, m.move.Sandbox, true)
	if only != nil {
		source = source.Only(only)
	}
	changes, err := m.checkpointStore.Of(m.key).DiffLive(ctx, want, fleet.Checkpoint{}, source)
	if err != nil {
		return errs.Unavailable("read the new sandbox back", err)
	}
	for _, c := range changes {
		// An image may bring files of its own.
		differs := only == nil && c.Kind() != fleet.Added
		if differs || only[c.Path] {
			return errs.Errorf(
				errs.CodeConflict,
				"the new sandbox on %s does not hold %s as it was copied",
				m.to.Name,
				c.Path,
			)
		}
	}
	return nil
}

// prepare does now what the session's next use would wait for, or fail on.
func (m *mover) prepare(session fleet.Session, profile fleet.Profile) error {
	if session.E2B.ID != "" && m.to.HomeLinker != nil {
		ctx, cancel := context.WithTimeout(m.ctx, settings.ChangeTimeout)
		defer cancel()
		if err := m.to.HomeLinker.LinkHome(ctx, m.move.Sandbox); err != nil {
			return errs.Unavailable("link the home folder", err)
		}
	}
	m.setup = fleet.Setup{HomeLinked: session.E2B.ID != "", Done: profile.Setup != ""}
	if profile.Setup == "" {
		return nil
	}
	if _, err := m.report("the setup of profile " + string(profile.Name) + " is running"); err != nil {
		return err
	}
	return m.sessions.setups.SetUpAhead(m.ctx, session, profile, m.move.Target())
}
