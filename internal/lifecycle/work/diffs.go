package work

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// liveDiffs bounds the comparisons that are reading a sandbox.
	liveDiffs = 4
	// versionsAmong is how many of the latest checkpoints a file's versions are looked for in.
	versionsAmong = 1000
	// versionReadsAtOnce bounds the checkpoints that one search for versions is reading.
	versionReadsAtOnce = 8
)

// Diffs compares checkpoints, with each other and with the live files. It changes nothing.
type Diffs struct {
	db              *lifecycle.DB
	checkpointStore lifecycle.CheckpointStore

	sessions    *lifecycle.Sessions
	checkpoints *lifecycle.Checkpoints
	files       *WorkspaceFiles
	liveSlots   *semaphore.Weighted
}

// NewDiffs returns the Diffs of an engine.
func NewDiffs(core *lifecycle.Core, files *WorkspaceFiles) *Diffs {
	return &Diffs{
		db:              core.DB,
		checkpointStore: core.CheckpointStore,
		sessions:        core.Sessions,
		checkpoints:     core.Checkpoints,
		files:           files,
		liveSlots:       semaphore.NewWeighted(liveDiffs),
	}
}

// Compare compares two checkpoints. An empty to means the live files, and an empty from means the previous checkpoint.
func (d *Diffs) Compare(
	ctx context.Context,
	key fleet.SessionKey,
	from, to fleet.CheckpointID,
) (result fleet.Comparison, err error) {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	session, err := d.db.Get(ctx, key)
	if err != nil {
		return result, err
	}
	all, err := d.db.CheckpointsOf(ctx, key)
	if err != nil {
		return result, err
	}
	at := slices.IndexFunc(all, lifecycle.HasID(to))
	switch {
	case to == "":
		result.From, _ = session.Latest(all)
	case at < 0:
		return result, fleet.CheckpointNotFound(to)
	default:
		result.From = predecessor(all[at:])
		result.To = all[at]
	}
	if from == fleet.EmptyWorkspace {
		result.From = fleet.Checkpoint{}
	} else if from != "" {
		if result.From, err = d.checkpoints.Ready(ctx, key, from); err != nil {
			return result, err
		}
	}
	if to == "" {
		result.Changes, err = d.compareLive(ctx, key, result.From, all)
	} else {
		result.Changes, err = d.checkpointStore.Of(key).Diff(ctx, result.From, result.To)
	}
	return result, err
}

// predecessor returns the checkpoint that checkpoints[0] follows: its parent or, if that has
// gone, the nearest that is left. It is zero for a checkpoint that began a workspace.
func predecessor(checkpoints []fleet.Checkpoint) fleet.Checkpoint {
	first := checkpoints[0]
	older := checkpoints[1:]
	i := slices.IndexFunc(older, lifecycle.HasID(first.Parent))
	if i < 0 && (first.Parent != "" || first.Format < fleet.FormatPacked) {
		i = slices.IndexFunc(older, fleet.Checkpoint.Own)
	}
	if i < 0 {
		return fleet.Checkpoint{}
	}
	return older[i]
}

func (d *Diffs) compareLive(
	ctx context.Context,
	key fleet.SessionKey,
	from fleet.Checkpoint,
	all []fleet.Checkpoint,
) (fleet.Changes, error) {
	session, prov, err := d.files.readable(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := d.liveSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.liveSlots.Release(1)
	var latest fleet.Checkpoint
	ofSandbox := func(c fleet.Checkpoint) bool { return c.Sandbox == session.Binding() }
	if i := slices.IndexFunc(all, ofSandbox); i >= 0 {
		latest = all[i]
	}
	source := prov.Source(ctx, session.Sandbox, !session.Watched)
	changes, err := d.checkpointStore.Of(key).DiffLive(ctx, from, latest, source)
	if errs.CodeOf(err) == errs.CodeInternal {
		err = d.files.uses.Explain(ctx, prov, key, session.Sandbox, err)
	}
	return changes, err
}

// PreviewRewind says what a rewind would change now, and what it would have to stop.
func (d *Diffs) PreviewRewind(
	ctx context.Context,
	key fleet.SessionKey,
	req fleet.RewindRequest,
) (preview fleet.RewindPreview, err error) {
	session, err := d.db.Get(ctx, key)
	if err == nil {
		err = session.CheckUsable()
	}
	if err != nil {
		return preview, err
	}
	target, err := d.checkpoints.RewindTarget(ctx, key, req)
	if err != nil {
		return preview, err
	}
	result, err := d.Compare(ctx, key, target.ID, "")
	if isOutOfReach(err) {
		// The session would come back with these files, or with none.
		present, _ := d.checkpoints.Ready(ctx, key, session.RestoreFrom)
		result.Changes, err = d.checkpointStore.Of(key).Diff(ctx, target, present)
	}
	if err != nil {
		return preview, err
	}
	preview.Changes, err = d.checkpoints.RewindChanges(ctx, target, result.Changes.Reversed(), req)
	if err == nil {
		preview.RewindStops, err = d.sessions.RewindStops(ctx, session, req.Paths)
	}
	return preview, err
}

// Versions lists what a path has been in the session's own checkpoints, newest first.
func (d *Diffs) Versions(
	ctx context.Context,
	key fleet.SessionKey,
	path workspace.Path,
) (versions []fleet.Version, _ error) {
	all, err := d.checkpoints.List(ctx, key)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all[:min(len(all), versionsAmong)], func(c fleet.Checkpoint) bool { return !c.Own() })
	slices.Reverse(all)
	entries := make([]workspace.Entry, len(all))
	failures := make([]error, len(all))
	var reads errgroup.Group
	reads.SetLimit(versionReadsAtOnce)
	for i, checkpoint := range all {
		reads.Go(func() error {
			entries[i], failures[i] = d.checkpointStore.Of(key).Files(checkpoint).Stat(ctx, path)
			if errors.Is(failures[i], fs.ErrNotExist) || errs.CodeOf(failures[i]) == errs.CodeInvalid {
				entries[i] = workspace.Entry{}
				failures[i] = nil
			}
			// A damaged checkpoint must not hide the others.
			if errs.CodeOf(failures[i]) == errs.CodeArchiveDamaged {
				return nil
			}
			return failures[i]
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	var last fleet.Version
	for i, entry := range entries {
		if failures[i] != nil {
			continue
		}
		was := last.Entry
		last = fleet.Version{Checkpoint: all[i], Before: last.Checkpoint.ID, Entry: entry}
		last.Change = (fleet.Change{Before: fleet.Side{Type: was.Type}, After: fleet.Side{Type: entry.Type}}).Kind()
		if entry.Type != was.Type || entry.Stamp != was.Stamp || entry.Mode != was.Mode || entry.Target != was.Target {
			versions = append(versions, last)
		}
	}
	slices.Reverse(versions)
	return versions, nil
}
