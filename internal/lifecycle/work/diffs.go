package work

import (
	"context"
	"slices"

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
	// stampsAmong allows for checkpoints of a session's other sandboxes that are newer than its own.
	stampsAmong = 20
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
	if to != "" {
		if result.To, err = d.checkpoints.Ready(ctx, key, to); err != nil {
			return result, err
		}
	}
	switch {
	case from != "":
		result.From, err = d.checkpoints.State(ctx, key, from)
	case to != "":
		result.From, err = d.predecessor(ctx, result.To)
	default:
		var own bool
		if result.From, own, err = d.checkpoints.Latest(ctx, session); !own {
			result.From = fleet.Checkpoint{}
		}
	}
	switch {
	case err != nil:
	case to == "":
		result.Changes, err = d.compareLive(ctx, key, result.From, nil)
	default:
		result.Changes, err = d.checkpointStore.Of(key).Diff(ctx, result.From, result.To)
	}
	return result, err
}

// predecessor returns the checkpoint that another follows: its parent or, if that has
// gone, the nearest that is left. It is zero for a checkpoint that began a workspace.
func (d *Diffs) predecessor(ctx context.Context, of fleet.Checkpoint) (fleet.Checkpoint, error) {
	if of.Parent == "" && of.Format >= fleet.FormatPacked {
		return fleet.Checkpoint{}, nil
	}
	parent, err := d.checkpoints.Ready(ctx, of.Session, of.Parent)
	if errs.CodeOf(err) != errs.CodeArchiveNotFound {
		return parent, err
	}
	all, err := d.db.CheckpointsOf(ctx, of.Session)
	older := all[slices.IndexFunc(all, lifecycle.HasID(of.ID))+1:]
	if i := slices.IndexFunc(older, fleet.Checkpoint.Own); i >= 0 {
		return older[i], nil
	}
	return fleet.Checkpoint{}, err
}

func (d *Diffs) compareLive(
	ctx context.Context,
	key fleet.SessionKey,
	from fleet.Checkpoint,
	walk *workspace.SharedWalk,
) (fleet.Changes, error) {
	session, prov, err := d.files.readable(ctx, key)
	if err != nil {
		return nil, err
	}
	if err := d.liveSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.liveSlots.Release(1)
	// Its stamps spare reading the files that have not changed.
	var latest fleet.Checkpoint
	newest, err := d.db.LatestCheckpoints(ctx, key, stampsAmong)
	if err != nil {
		return nil, err
	}
	ofSandbox := func(c fleet.Checkpoint) bool { return c.Sandbox == session.Binding() }
	if i := slices.IndexFunc(newest, ofSandbox); i >= 0 {
		latest = newest[i]
	}
	source := walk.Of(prov.Source(ctx, session.Sandbox, !session.Watched))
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
	var walk workspace.SharedWalk // An undo compares the same files with two checkpoints.
	toward := func(ctx context.Context, target fleet.Checkpoint) (fleet.Changes, error) {
		ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
		defer cancel()
		changes, err := d.compareLive(ctx, key, target, &walk)
		if !isOutOfReach(err) {
			return changes.Reversed(), err
		}
		// The session would come back with these files, or with none.
		present, _ := d.checkpoints.Ready(ctx, key, session.RestoreFrom)
		return d.checkpoints.DiffFrom(key, present)(ctx, target)
	}
	if preview.RewindPlan, err = d.checkpoints.PlanRewind(ctx, key, req, toward); err != nil {
		return preview, err
	}
	preview.RewindStops, err = d.sessions.RewindStops(ctx, session, req.Paths)
	return preview, err
}
