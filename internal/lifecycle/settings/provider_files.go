package settings

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Source returns a sandbox's files for a checkpoint. Set scan only for our own sandbox, since it may install a guest.
func (p *Provider) Source(ctx context.Context, id sandbox.ID, scan bool) workspace.Source {
	source := workspace.Source{Whole: p.Reader(id, !scan).Export(ctx)}
	if scan && p.Syncers != nil {
		source.Scanner = p.Syncers.Syncer(id)
	}
	return source
}

// bulkWrite is the size from which Import is used, since a provider may have a quicker carrier for it.
const bulkWrite = 32 << 20

// Patch removes paths, and then writes a tree of about size bytes.
func (p *Provider) Patch(
	ctx context.Context,
	id sandbox.ID,
	remove []workspace.Path,
	write workspace.Tree,
	size int64,
) error {
	var err error
	switch {
	case p.Syncers == nil:
		err = removeEach(ctx, p.Workspace(id), remove)
	case size < bulkWrite:
		return p.Syncers.Syncer(id).Apply(ctx, remove, write)
	default:
		err = p.Syncers.Syncer(id).Apply(ctx, remove, noFiles)
	}
	if err != nil {
		return err
	}
	return p.Workspace(id).Import(ctx, write)
}

func removeEach(ctx context.Context, files sandbox.Workspace, paths []workspace.Path) error {
	for _, path := range slices.Backward(paths) {
		if err := files.Remove(ctx, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func noFiles(func(workspace.Entry, io.Reader) error) error { return nil }
