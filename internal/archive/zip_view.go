package archive

import (
	"context"
	"io"
	"io/fs"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

type zipView struct {
	*Archiver
	checkpoint fleet.Checkpoint
}

func (x *zipIndex) entries() int { return len(x.members) }

func (v zipView) member(ctx context.Context, path workspace.Path) (_ *zipIndex, _ *member, err error) {
	x := v.zips.get(string(v.checkpoint.ID))
	if x == nil {
		if x, err = v.readZipIndex(ctx, v.checkpoint); err != nil {
			return nil, nil, err
		}
		v.zips.put(string(v.checkpoint.ID), x)
	}
	if x.byPath[path] == nil {
		return nil, nil, fs.ErrNotExist
	}
	return x, x.byPath[path], nil
}

func (v zipView) unpacker(ctx context.Context, x *zipIndex) *unpacker {
	return newUnpacker(x, v.cursor(ctx, zipName(v.checkpoint.ID)))
}

func (v zipView) lookup(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	x, m, err := v.member(ctx, path)
	if err != nil {
		return workspace.Entry{}, err
	}
	if entry := m.entry(); entry.Type != workspace.TypeSymlink {
		return entry, nil
	}
	links := v.unpacker(ctx, x)
	defer links.Close()
	return links.describe(m)
}

// list leaves out the targets of links, each of which would take a read.
func (v zipView) list(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	_, m, err := v.member(ctx, dir)
	for i := 0; err == nil && i < len(m.children); i++ {
		err = visit(m.children[i].entry())
	}
	return err
}

func (v zipView) read(ctx context.Context, file workspace.Path, offset, length int64) (io.ReadCloser, error) {
	x, m, err := v.member(ctx, file)
	if err != nil {
		return nil, err
	}
	content := v.unpacker(ctx, x)
	content.open(m, offset, length)
	return content, nil
}
