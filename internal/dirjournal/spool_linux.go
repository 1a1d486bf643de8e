package dirjournal

import (
	"bufio"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// maxSpool bounds the content that is set aside, and maxSpoolInMemory does so where the spool's folder is memory.
	maxSpool         = 256 << 20
	maxSpoolInMemory = 32 << 20
	// freeShare keeps the spool to a part of the free space, so that it never fills a disk.
	freeShare = 4
	// segmentSize is the size from which a segment takes no further cut, so that saved ones can go.
	segmentSize = 8 << 20

	tmpfsMagic = 0x01021994
)

// spool holds the cuts' patches in files that have no name. So no command can remove
// them, and they go with the guest.
type spool struct {
	dir  string
	last *segment
	// size is that of all segments.
	size int64
	out  *bufio.Writer
}

type segment struct {
	file *os.File
	size int64
	// users counts the patches that lie in it.
	users int
}

// patch is where a cut's trees lie. They are written in the other order than they are read.
type patch struct {
	in                    *segment
	changed, removed, end int64
}

func (p patch) reader() io.Reader {
	return io.MultiReader(
		io.NewSectionReader(p.in.file, p.removed, p.end-p.removed),
		io.NewSectionReader(p.in.file, p.changed, p.removed-p.changed),
	)
}

// room returns how many more bytes of content may be set aside.
func (s *spool) room() int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(s.dir, &disk) != nil {
		return 0
	}
	limit := int64(maxSpool)
	if disk.Type == tmpfsMagic {
		limit = maxSpoolInMemory
	}
	free := int64(disk.Bavail) * disk.Bsize //nolint:gosec // No disk is that large.
	return min(limit, (free+s.size)/freeShare) - s.size
}

func (g *segment) Write(data []byte) (int, error) {
	n, err := g.file.WriteAt(data, g.size)
	g.size += int64(n)
	return n, err
}

func (s *spool) segment() (*segment, error) {
	if s.last != nil {
		return s.last, nil
	}
	file, err := os.CreateTemp(s.dir, ".sandboard-journal-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if s.out == nil {
		s.out = bufio.NewWriterSize(nil, dirsync.BufferSize)
	}
	s.last = &segment{file: file}
	return s.last, nil
}

// write stores a tree of changes, and then the paths that removed returns. The caller releases the patch.
func (s *spool) write(changed workspace.Tree, removed func() []workspace.Path) (patch, error) {
	in, err := s.segment()
	if err != nil {
		return patch{}, err
	}
	s.out.Reset(in)
	p := patch{in: in, changed: in.size}
	err = dirsync.Send(s.out, changed)
	p.removed = in.size
	if err == nil {
		err = dirsync.Send(s.out, dirsync.Names(removed()))
	}
	p.end = in.size
	in.users++
	s.size += p.end - p.changed
	if in.size >= segmentSize || err != nil {
		s.last = nil
	}
	if err != nil {
		s.release(p)
	}
	return p, err
}

// release frees a segment with its last patch. Its offsets are never used again, so
// a reader who comes late gets an error and not another cut's bytes.
func (s *spool) release(p patch) {
	p.in.users--
	if p.in.users == 0 && p.in != s.last {
		s.size -= p.in.size
		_ = p.in.file.Close()
	}
}

// trim frees the last segment, if nothing needs it.
func (s *spool) trim() {
	if s.last != nil && s.last.users == 0 {
		s.size -= s.last.size
		_ = s.last.file.Close()
		s.last = nil
	}
}
