package archive

import (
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
	// there is not sent again, if stored says that its content can be had.
	before []*node
	stored func(*node) (bool, error)
	// comparing and compared are those of [builder].
	comparing bool
	compared  []*node
	// watch asks whether files changed during the scan, and busy says that they may well have.
	watch, busy bool
}

func (r *reader) scan(source workspace.Source, how scan) (*builder, error) {
	if source.Scanner != nil {
		b := how.builder(r)
		if err := how.run(r, b, source); !errors.Is(err, workspace.ErrCannotScan) || r.ctx.Err() != nil {
			return b, err
		}
	}
	b := how.builder(r)
	b.contents.Changing = how.busy // Without stamps there is no telling.
	return b, b.readWhole(source.Whole)
}

func (s scan) builder(r *reader) *builder {
	b := r.builder(r.ctx, s.store)
	b.comparing, b.compared = s.comparing, s.compared
	return b
}

func (s scan) run(r *reader, b *builder, source workspace.Source) error {
	scanner := source.Scanner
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
	changed, err := s.reuse(r, b, source)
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

// unchanged is a file that has the stamp which it had in the latest checkpoint.
type unchanged struct{ old, now *node }

// reuse gives unchanged files their content, and returns the others.
func (s scan) reuse(r *reader, b *builder, source workspace.Source) (changed []*node, _ error) {
	var same []unchanged
	var total int64
	for old, n := range pairs(s.before, b.nodes) {
		if n == nil || n.Type != workspace.TypeFile || !b.needsContent(n) {
			continue
		}
		total += min(leastBytes(n), b.limits.size+1)
		if err := b.checkRoom(total); err != nil {
			return nil, err
		}
		usable, err := s.looksSame(old, n)
		if err != nil {
			return nil, err
		}
		if usable {
			same = append(same, unchanged{old, n})
		} else {
			changed = append(changed, n)
		}
	}
	differing, err := r.check(source, same)
	if err != nil {
		return nil, err
	}
	for _, file := range same {
		old, n := file.old, file.now
		if differing[n.Path] {
			changed = append(changed, n)
			continue
		}
		if err := b.checkRoom(old.dataSize()); err != nil {
			return nil, err
		}
		n.takeContent(old)
		b.contents.Files++
		b.contents.Bytes += n.dataSize()
	}
	return changed, nil
}

func (s scan) looksSame(old, n *node) (bool, error) {
	switch {
	case old == nil || old.Stamp == 0 || old.Stamp != n.Stamp || old.Size != n.Size || !old.Modified.Equal(n.Modified):
		return false, nil
	case old.Sparse && n.Sparse && old.holes == 0: // Format 2 counted its holes.
		return false, nil
	case s.stored == nil:
		return true, nil
	}
	return s.stored(old)
}

// spanChunks is how many chunks are checked as one job, so that a large file can take several cores.
const spanChunks = 16

// check returns those of the files that must be read and are not as they look.
// They are hashed where they lie, which is far quicker than to send them again.
func (r *reader) check(source workspace.Source, files []unchanged) (workspace.PathSet, error) {
	var spans []workspace.Span
	differing := workspace.PathSet{}
	for _, file := range files {
		if !source.MustRead.Covers(file.now.Path) {
			continue
		}
		chunks, err := r.chunks(file.old)
		if isDamage(err) {
			differing[file.now.Path] = true
		} else if err != nil {
			return nil, err
		} else {
			spans = appendSpans(spans, file.now, chunks)
		}
	}
	if len(spans) == 0 {
		return differing, nil
	}
	paths, err := source.Scanner.Check(r.ctx, spans)
	if errors.Is(err, workspace.ErrCannotScan) { // Reading them all shows as much.
		for _, span := range spans {
			differing[span.Path] = true
		}
		return differing, nil
	}
	for _, path := range paths {
		differing[path] = true
	}
	return differing, err
}

func appendSpans(spans []workspace.Span, file *node, chunks chunkList) []workspace.Span {
	var offset int64
	for part := range slices.Chunk(chunks, spanChunks) {
		span := workspace.Span{Path: file.Path, FileSize: file.Size, Offset: offset}
		for _, c := range part {
			span.Pieces = append(span.Pieces, workspace.Piece{SHA256: c.hash, Size: c.size})
			offset += c.size
		}
		spans = append(spans, span)
	}
	return spans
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
		n.Sparse = entry.Sparse
		err := b.read(n, content)
		b.contents.Changing = b.contents.Changing || moved || n.Size != entry.Size
		return err
	})
	if len(unread) > 0 {
		b.nodes, b.contents.Changing = slices.DeleteFunc(b.nodes, func(n *node) bool { return unread[n.Path] != nil }), true
	}
	return err
}
