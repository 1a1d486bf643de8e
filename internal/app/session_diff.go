package app

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/diff"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Comparison is what differs between two states of a session's files. A diff is
// content: it needs the right to read files, and is audited.
type Comparison struct {
	fleet.Comparison
	session Session
}

// Compare returns the changes at or under a path. An empty to means the live files, and an empty from
// means the checkpoint before.
func (s Session) Compare(ctx context.Context, from, to fleet.CheckpointID, path workspace.Path) (Comparison, error) {
	return with(s, auth.ReadFiles, func() (Comparison, error) {
		all, err := s.engine().Diffs.Compare(ctx, s.key, from, to)
		if err != nil {
			return Comparison{}, err
		}
		c := Comparison{all, s}
		c.Changes = all.Changes.Under(path).Shown()
		// A look at a single file is audited later, when the file is read.
		if _, isFile := c.Only(path); !isFile {
			err = c.admit(ctx, path)
		}
		if err != nil {
			return Comparison{}, err
		}
		return c, nil
	})
}

// Only returns the change to a path, if that is a regular file before or after.
func (c Comparison) Only(path workspace.Path) (fleet.Change, bool) {
	if len(c.Changes) == 1 && c.Changes[0].Path == path && c.Changes[0].HasContent() {
		return c.Changes[0], true
	}
	return fleet.Change{}, false
}

func (c Comparison) admit(ctx context.Context, path workspace.Path) error {
	return c.session.admit(ctx, auth.Look{
		Action:       auth.FileViewed,
		Path:         path,
		Archive:      c.To.ID,
		ComparedWith: c.From.ID,
	})
}

// File compares the two versions of a changed file.
func (c Comparison) File(ctx context.Context, change fleet.Change) (diff.File, error) {
	if err := c.admit(ctx, change.Path); err != nil {
		return diff.File{}, err
	}
	var versions [2]workspace.File
	sides := [2]fleet.Side{change.Before, change.After}
	checkpoints := [2]fleet.CheckpointID{c.From.ID, c.To.ID}
	for i, side := range sides {
		if side.Type != workspace.TypeFile {
			continue
		}
		files, err := c.session.Files(ctx, checkpoints[i])
		if err != nil {
			return diff.File{}, err
		}
		if versions[i], err = files.files.Open(ctx, change.Path); err != nil {
			return diff.File{}, err
		}
		defer versions[i].Close()
	}
	return diff.Compare(ctx, change.Path, versions[0], versions[1])
}

// Commands returns the commands that ran between the two states, oldest first.
func (c Comparison) Commands(ctx context.Context) ([]fleet.CommandRun, error) {
	s := c.session
	return with(s, auth.SeeCommands, func() ([]fleet.CommandRun, error) {
		since := c.From.Created
		until := cmp.Or(c.To.Created, s.caller.Now())
		if until.Before(since) {
			since, until = until, since
		}
		runs, err := s.caller.app.db.CommandsBetween(ctx, s.key, since, until)
		consecutive := c.To.ID != "" && c.To.Parent == c.From.ID
		if consecutive && c.To.Format >= fleet.FormatPacked {
			// The commands that the checkpoint does not list were seen to change nothing.
			runs = slices.DeleteFunc(runs, func(run fleet.CommandRun) bool {
				return !slices.Contains(c.To.Commands, run.ID)
			})
		}
		return runs, err
	})
}
