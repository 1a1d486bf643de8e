package archive

import (
	"context"
	"errors"
	"hash/maphash"
	"io"
	"slices"

	"github.com/sandboard/sandboard/internal/workspace"
)

// A scan that has read this much looks again, to see whether files changed meanwhile.
// After a shorter read, that would double its cost.
const recheckBytes, recheckShare = 8 << 20, 8

// scan reads a workspace into nodes.
type scan struct {
	// store is that of [builder].
	store func(hash, []byte) error
	// before are the nodes of its latest checkpoint. A file that has the same stamp
	// there is not read, if stored says that its content can be had.
	before []*node
	stored func(*node) (bool, error)
	// watch asks whether files changed during the scan, and busy says that they may well have.
	watch, busy bool
}

func (a *Archiver) scan(ctx context.Context, source workspace.Source, how scan) (*builder, error) {
	if source.Scanner != nil {
		b := a.builder(ctx, how.store)
		if err := how.run(b, source.Scanner); !errors.Is(err, workspace.ErrCannotScan) || ctx.Err() != nil {
			return b, err
		}
	}
	b := a.builder(ctx, how.store)
	b.contents.Changing = how.busy // Without stamps there is no telling.
	return b, b.readWhole(source.Whole)
}

func (s scan) run(b *builder, scanner workspace.Scanner) error {
	seed := maphash.MakeSeed()
	listed, err := s.walk(b, scanner, seed, func(entry workspace.Entry) error {
		_, err := b.add(entry)
		return err
	})
	if err != nil {
		return err
	}
	b.isFolder = nil // Nothing more is added, and reading needs the memory.
	slices.SortFunc(b.nodes, compareNodes)
	changed, err := s.reuse(b)
	if err != nil {
		return err
	}
	reused := b.contents.Bytes
	if err := readChanged(b, scanner, changed); err != nil {
		return err
	}
	long := b.contents.Bytes-reused > recheckBytes || len(changed)*recheckShare > len(b.nodes)
	if !s.watch || b.contents.Changing || !s.busy && !long {
		return nil
	}
	b.used = limits{}
	again, err := s.walk(b, scanner, seed, func(entry workspace.Entry) error { return b.count(entry.Path) })
	b.contents.Changing = again != listed
	return err
}

// walk returns a sum of all names and stamps, in any order.
func (scan) walk(b *builder, scanner workspace.Scanner, seed maphash.Seed, visit func(workspace.Entry) error) (sum uint64, err error) {
	type stamped struct {
		path  workspace.Path
		stamp workspace.Stamp
		size  int64
	}
	err = scanner.Walk(b.ctx, b.exclude, func(entry workspace.Entry) error {
		sum += maphash.Comparable(seed, stamped{entry.Path, entry.Stamp, entry.Size})
		return visit(entry)
	})
	return sum, err
}

// reuse gives unchanged files their content, and returns the others.
func (s scan) reuse(b *builder) (changed []*node, _ error) {
	var changedBytes int64
	for old, n := range pairs(s.before, b.nodes) {
		if n == nil || n.Type != workspace.TypeFile {
			continue
		}
		if err := b.checkRoom(min(n.Size, b.limits.size+1) + changedBytes); err != nil {
			return nil, err
		}
		same := old != nil && old.Stamp != 0 && old.Stamp == n.Stamp && old.Size == n.Size && old.Modified.Equal(n.Modified)
		if same && s.stored != nil {
			var err error
			if same, err = s.stored(old); err != nil {
				return nil, err
			}
		}
		if same {
			n.content, n.chunked, n.Sparse = old.content, old.chunked, old.Sparse
			b.contents.Files, b.contents.Bytes = b.contents.Files+1, b.contents.Bytes+n.Size
		} else {
			changed, changedBytes = append(changed, n), changedBytes+n.Size
		}
	}
	return changed, nil
}

var errUnasked = errors.New("the sandbox sent a file that was not asked for")

// readChanged drops the files that have gone since they were listed.
func readChanged(b *builder, scanner workspace.Scanner, changed []*node) error {
	if len(changed) == 0 {
		return nil
	}
	paths, unread := make([]workspace.Path, len(changed)), make(map[workspace.Path]*node, len(changed))
	for i, n := range changed {
		paths[i], unread[n.Path] = n.Path, n
	}
	err := scanner.Read(b.ctx, paths)(func(entry workspace.Entry, content io.Reader) error {
		n := unread[entry.Path]
		if delete(unread, entry.Path); n == nil {
			return errors.Join(workspace.ErrCannotScan, errUnasked)
		}
		moved := entry.Size != n.Size || !entry.Modified.Equal(n.Modified) || entry.Stamp != 0 && entry.Stamp != n.Stamp
		n.Size, n.Mode, n.Modified, n.Stamp = entry.Size, entry.Mode.Perm(), entry.Modified, entry.Stamp
		err := b.read(n, content)
		b.contents.Changing = b.contents.Changing || moved || n.Size != entry.Size
		return err
	})
	if len(unread) > 0 {
		b.nodes, b.contents.Changing = slices.DeleteFunc(b.nodes, func(n *node) bool { return unread[n.Path] != nil }), true
	}
	return err
}
