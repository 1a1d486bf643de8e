package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"math"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// zipTree reads a zip from end to end in one request. Contents are checked
// before they are handed out; names, modes and times by the SHA-256 at the end.
func (a *Archiver) zipTree(ctx context.Context, archive fleet.Checkpoint) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		x, err := a.readZipIndex(ctx, archive)
		if err != nil {
			return err
		}
		from, digest := a.hashingCursor(ctx, archive.ID)
		defer from.close()
		if _, err := from.ReadAt(make([]byte, 1), 0); err != nil {
			return from.readError("its start", err)
		}
		if err := x.walk(newUnpacker(x, from), visit); err != nil {
			return err
		}
		if _, err := from.ReadAt(make([]byte, 1), archive.Size-1); err != nil {
			return from.readError("its end", err)
		}
		if digest() != archive.SHA256 {
			return damaged("its SHA-256 is not the one recorded")
		}
		return nil
	}
}

// hashingCursor never jumps, so every byte passes through the hash.
func (a *Archiver) hashingCursor(ctx context.Context, id fleet.CheckpointID) (_ *cursor, digest func() string) {
	from, sum := a.cursor(ctx, zipName(id)), sha256.New()
	open := from.open
	from.maxSkip = math.MaxInt
	from.open = func(offset int64) (io.ReadCloser, error) {
		if offset != 0 {
			return nil, damaged("its members are out of order")
		}
		stream, err := open(0)
		return struct {
			io.Reader
			io.Closer
		}{io.TeeReader(stream, sum), stream}, err
	}
	return from, func() string { return hash(sum.Sum(nil)).String() }
}

func (x *zipIndex) walk(members *unpacker, visit func(workspace.Entry, io.Reader) error) error {
	skipped := map[workspace.Path]bool{}
	for _, m := range x.members[1:] {
		if len(skipped) > 0 && skipped[m.path.Parent()] {
			skipped[m.path] = true
			continue
		}
		if err := members.from.ctx.Err(); err != nil {
			return err
		}
		entry, err := members.describe(m)
		if err != nil {
			return err
		}
		var content io.Reader
		if entry.Type == workspace.TypeFile {
			members.open(m, 0, entry.Size)
			content = struct{ io.Reader }{members} // Without Close, which is ours to call.
		}
		if err := visit(entry, content); errors.Is(err, fs.SkipDir) {
			skipped[m.path] = true
		} else if err != nil {
			return err
		}
	}
	return nil
}
