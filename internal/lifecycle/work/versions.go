package work

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// versionReadsAtOnce bounds the checkpoints that one search for versions is reading.
const versionReadsAtOnce = 8

// sighting is what a checkpoint has at a path.
type sighting struct {
	checkpoint fleet.Checkpoint
	// entry is zero if it has nothing there.
	entry   workspace.Entry
	damaged bool
}

func (s sighting) differsFrom(other sighting) bool {
	a, b := s.entry, other.entry
	return a.Type != b.Type || a.Stamp != b.Stamp || a.Mode != b.Mode || a.Target != b.Target
}

// Versions lists what a path has been in the session's own checkpoints, newest first. It reads only
// those that may have changed it. Next is zero after the last page.
func (d *Diffs) Versions(
	ctx context.Context,
	key fleet.SessionKey,
	path workspace.Path,
	from fleet.CheckpointCursor,
	limit int,
) (versions []fleet.Version, next fleet.CheckpointCursor, _ error) {
	session, err := d.db.Get(ctx, key)
	if err != nil {
		return nil, next, err
	}
	indexedAs := d.withoutLinks(ctx, session, path)
	var newer sighting
	for more := true; more; {
		batch, err := d.db.CheckpointsTouching(ctx, key, indexedAs, from, limit+2)
		if err != nil {
			return nil, next, err
		}
		more = len(batch) == limit+2
		if more {
			from = batch[len(batch)-1].Cursor()
			batch = batch[:len(batch)-1]
		}
		seen, err := d.look(ctx, slices.DeleteFunc(batch, func(c fleet.Checkpoint) bool { return !c.Own() }), path)
		if err != nil {
			return nil, next, err
		}
		if !more {
			seen = append(seen, sighting{}) // Before the first there was nothing.
		}
		for _, older := range seen {
			// A damaged checkpoint must not hide the others.
			if older.damaged {
				continue
			}
			if newer.checkpoint.ID != "" && newer.differsFrom(older) {
				if len(versions) == limit {
					return versions, newer.checkpoint.Cursor(), d.blame(ctx, key, path, versions)
				}
				versions = append(versions, versionBetween(older, newer))
			}
			newer = older
		}
	}
	return versions, next, d.blame(ctx, key, path, versions)
}

// withoutLinks follows the links on the way to a path, as the latest checkpoint has them.
func (d *Diffs) withoutLinks(ctx context.Context, session fleet.Session, path workspace.Path) workspace.Path {
	if path.Parent() == workspace.Root {
		return path
	}
	latest, err := d.checkpoints.Ready(ctx, session.Key, session.RestoreFrom)
	if err != nil {
		return path
	}
	dir, err := workspace.RealPath(ctx, d.checkpointStore.Of(session.Key).Files(latest), path.Parent())
	if err != nil {
		return path
	}
	return dir.Child(path.Name())
}

func (d *Diffs) look(ctx context.Context, checkpoints []fleet.Checkpoint, path workspace.Path) ([]sighting, error) {
	seen := make([]sighting, len(checkpoints))
	var reads errgroup.Group
	reads.SetLimit(versionReadsAtOnce)
	for i, checkpoint := range checkpoints {
		reads.Go(func() error {
			entry, err := d.checkpointStore.Of(checkpoint.Session).Files(checkpoint).Stat(ctx, path)
			seen[i].checkpoint = checkpoint
			switch code := errs.CodeOf(err); {
			case err == nil:
				seen[i].entry = entry
			case code == errs.CodeArchiveDamaged:
				seen[i].damaged = true
			case !errors.Is(err, fs.ErrNotExist) && code != errs.CodeInvalid:
				return err
			}
			return nil
		})
	}
	return seen, reads.Wait()
}

func versionBetween(older, newer sighting) fleet.Version {
	change := fleet.Change{Before: fleet.Side{Type: older.entry.Type}, After: fleet.Side{Type: newer.entry.Type}}
	version := fleet.Version{
		Checkpoint: newer.checkpoint,
		Before:     older.checkpoint.ID,
		Change:     change.Kind(),
		Entry:      newer.entry,
	}
	if newer.checkpoint.Indexed {
		version.Before = newer.checkpoint.Parent
	}
	return version
}

// blame gives each version its step, where that step is known to have changed the path.
func (d *Diffs) blame(ctx context.Context, key fleet.SessionKey, path workspace.Path, versions []fleet.Version) error {
	var ids []fleet.StepID
	for _, version := range versions {
		if version.Checkpoint.Step != "" {
			ids = append(ids, version.Checkpoint.Step)
		}
	}
	steps, err := d.db.StepsAmong(ctx, key, ids)
	if err != nil {
		return err
	}
	for i, version := range versions {
		// Unless a step is found, the version is the work of any number of them.
		if version.Before != "" || version.Checkpoint.Step != "" {
			versions[i].Doubt = fleet.DoubtGap
		}
		at := slices.IndexFunc(steps, func(step fleet.Step) bool { return step.ID == version.Checkpoint.Step })
		if at < 0 {
			continue
		}
		made, err := d.madeVersion(ctx, steps[at], path, version)
		if err != nil {
			return err
		}
		if made {
			versions[i].Step = steps[at]
			versions[i].Doubt = version.Checkpoint.Doubt
		}
	}
	return nil
}

// madeVersion is false if the version is from an earlier step, whose own checkpoint has been thinned.
func (d *Diffs) madeVersion(
	ctx context.Context,
	step fleet.Step,
	path workspace.Path,
	version fleet.Version,
) (bool, error) {
	checkpoint := version.Checkpoint
	if checkpoint.Indexed || checkpoint.Parent == version.Before {
		return true, nil
	}
	parent, err := d.checkpoints.Ready(ctx, step.Session, checkpoint.Parent)
	if errs.CodeOf(err) == errs.CodeArchiveNotFound {
		return slices.ContainsFunc(step.Changes, func(change fleet.StepChange) bool { return change.Path == path }), nil
	}
	if err != nil {
		return false, err
	}
	seen, err := d.look(ctx, []fleet.Checkpoint{parent}, path)
	if err != nil {
		return false, err
	}
	return !seen[0].damaged && seen[0].differsFrom(sighting{entry: version.Entry}), nil
}
