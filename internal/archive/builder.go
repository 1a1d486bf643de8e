package archive

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// builder turns a workspace into nodes. It does not trust its source, which may be
// a program in the sandbox, and keeps only what forms a tree. Otherwise a checkpoint
// that cannot be restored would be noticed only after its sandbox was deleted.
type builder struct {
	*Archiver
	ctx context.Context
	// store takes each blob of content. A comparison has none.
	store func(hash, []byte) error
	// comparing means that the nodes are wanted only to be set against those in compared.
	comparing bool
	compared  []*node

	nodes []*node
	// lists are those of the files that have several chunks. They are stored last,
	// beside the manifest that they are read with.
	lists    [][]byte
	contents fleet.Contents
	// isFolder has every path so far.
	isFolder map[workspace.Path]bool
	used     limits
}

func (a *Archiver) builder(ctx context.Context, store func(hash, []byte) error) *builder {
	return &builder{Archiver: a, ctx: ctx, store: store, isFolder: map[workspace.Path]bool{workspace.Root: true}}
}

// readWhole takes in every entry of a tree, with its content.
func (b *builder) readWhole(tree workspace.Tree) error {
	err := tree(func(entry workspace.Entry, content io.Reader) error {
		entry.Stamp = 0
		n, err := b.add(entry)
		switch {
		case err != nil:
			return err
		case n != nil && n.Type == workspace.TypeFile && b.needsContent(n):
			return b.read(n, content)
		// A folder that came twice is there, so what it holds can still be saved.
		case entry.Type == workspace.TypeDir && !b.isFolder[entry.Path]:
			return fs.SkipDir
		}
		return nil
	})
	slices.SortFunc(b.nodes, compareNodes)
	return err
}

// needsContent is false for a file that a comparison finds changed by its size alone.
// So a comparison reads no more than a checkpoint holds, however large the workspace is.
func (b *builder) needsContent(n *node) bool {
	if !b.comparing {
		return true
	}
	i, found := slices.BinarySearchFunc(b.compared, n, compareNodes)
	return found && b.compared[i].Type == workspace.TypeFile && b.compared[i].Size == n.Size
}

// add returns nil for an entry that is left out.
func (b *builder) add(entry workspace.Entry) (*node, error) {
	if err := b.count(entry.Path); err != nil {
		return nil, err
	}
	if why := b.whyMisplaced(entry.Path); why != "" {
		b.noteOmission(entry.Path, whyNot(entry.Problem, why))
		return nil, nil
	}
	if parent := parentOf(entry.Path); !b.isFolder[parent] {
		if _, err := b.add(workspace.Entry{Path: parent, Type: workspace.TypeDir, Mode: 0o755, Modified: time.Now()}); err != nil || !b.isFolder[parent] {
			return nil, err
		}
	}
	n := b.describe(entry)
	b.nodes = append(b.nodes, n)
	b.isFolder[n.Path] = n.holdsOthers()
	b.used.nameBytes += int64(len(n.Target) + len(n.Problem))
	if n.leftOut() {
		b.noteOmission(n.Path, n.Problem)
		return nil, nil
	}
	return n, nil
}

// describe returns an entry's node, without its content.
func (b *builder) describe(entry workspace.Entry) *node {
	n := &node{Entry: workspace.Entry{Path: entry.Path, Type: entry.Type}}
	switch n.Problem = b.whyLeftOut(entry); {
	case n.leftOut():
		if n.Type != workspace.TypeDir {
			n.Type = workspace.TypeOther
		}
	case n.Type == workspace.TypeSymlink:
		n.Mode, n.Modified, n.Target = fs.ModePerm, entry.Modified, entry.Target
	case n.Type == workspace.TypeFile:
		n.Size, n.Stamp, n.Sparse = max(entry.Size, 0), entry.Stamp, entry.Sparse
		fallthrough
	default:
		n.Mode, n.Modified = entry.Mode.Perm(), entry.Modified
	}
	return n
}

func whyNot(given, found string) string {
	if given != "" {
		return fmt.Sprintf("%.200s", given)
	}
	return found
}

// parentOf is for a clean path below the root.
func parentOf(path workspace.Path) workspace.Path {
	return path[:strings.LastIndexByte(string(path), '/')]
}

// whyMisplaced says why a path has no place in the tree, or "".
func (b *builder) whyMisplaced(path workspace.Path) string {
	if !isClean(path) {
		return "it is not a valid path in the workspace"
	} else if _, repeated := b.isFolder[path]; repeated {
		return "it was listed twice, and the first was kept"
	}
	for {
		path = parentOf(path)
		if isFolder, seen := b.isFolder[path]; isFolder {
			return ""
		} else if seen {
			return "what holds it is not a folder"
		}
	}
}

// whyLeftOut says why an entry cannot be saved, or "".
func (b *builder) whyLeftOut(entry workspace.Entry) (why string) {
	switch entry.Type {
	case workspace.TypeFile:
	case workspace.TypeSymlink:
		if !validTarget(entry.Target) {
			why = "it is a link with no valid target"
		}
	case workspace.TypeDir:
		if pattern := b.exclude.Match(entry.Path); pattern != "" {
			why = "it is excluded by the pattern " + pattern
		}
	default:
		why = "it is a pipe, a socket or a device"
	}
	return whyNot(entry.Problem, why)
}

func (b *builder) noteOmission(path workspace.Path, why string) {
	b.contents.LeftOutCount++
	if len(b.contents.LeftOut) < fleet.MaxOmissions {
		b.contents.LeftOut = append(b.contents.LeftOut, fleet.Omission{Path: path, Why: why})
	}
}

func isClean(path workspace.Path) bool {
	clean, err := workspace.ParsePath(string(path))
	return err == nil && clean == path
}

func validTarget(target string) bool {
	return target != "" && len(target) < workspace.MaxPathLength && !strings.ContainsRune(target, 0)
}

func (b *builder) count(path workspace.Path) error {
	b.used.entries++
	b.used.nameBytes += int64(len(path))
	return b.checkUsed()
}

func (b *builder) checkUsed() error {
	switch {
	case b.used.entries > b.limits.entries:
		return tooLarge("holds more than %s files and folders", humanize.Comma(b.limits.entries))
	case b.used.nameBytes > b.limits.nameBytes:
		return tooLarge("has paths that add up to more than %s", humanize.IBytes(uint64(b.limits.nameBytes)))
	}
	return b.ctx.Err()
}

const goOnUnsaved = "An admin can also rewind or restore with skip_save, or delete the sandbox without an archive."

func tooLarge(format, limit string) *errs.Error {
	return errs.Errorf(errs.CodeTooLarge, "the workspace %s, the limit for an archive or any checkpoint", fmt.Sprintf(format, limit)).
		WithRemedy("Remove files, or list folders in archives.exclude. " + goOnUnsaved)
}

// checkRoom refuses more bytes than the limit leaves. Only what is stored has a limit.
func (b *builder) checkRoom(more int64) error {
	if b.store == nil || more <= b.limits.size-b.contents.Bytes {
		return b.ctx.Err()
	}
	return tooLarge("is larger than %s", humanize.IBytes(uint64(b.limits.size))).
		WithRemedy("Remove files, raise archives.max_size, or list folders in archives.exclude. " + goOnUnsaved)
}

// leastBytes is what a file is known to count for before it is read.
func leastBytes(n *node) int64 {
	if n.Sparse {
		return 0
	}
	return n.Size
}

// maxFileChunks keeps a file's list of chunks below maxBlob, past which it could not be read back.
const maxFileChunks = 1_000_000

// worthHoles is how many zeros make a file worth the slower ways of writing it, which keep holes.
const worthHoles = 1 << 20

// read checks the stated size to refuse at once, and the real one to be sure.
func (b *builder) read(n *node, content io.Reader) error {
	if err := b.checkRoom(leastBytes(n)); err != nil {
		return err
	}
	if content == nil {
		return fmt.Errorf("the sandbox sent no content for %q", n.Path)
	}
	var list chunkList
	var size, zeros, holes int64
	err := split(content, func(data []byte, hole int64) error {
		c, free := chunk{size: hole}, hole
		if hole == 0 {
			c = chunk{sha256.Sum256(data), int64(len(data))}
			found := zeroBytes(data, size)
			zeros += found
			if n.Sparse {
				free = found
			}
		}
		// A hole is free, so without this a file could go on for ever.
		if c.size < 0 || c.size-b.limits.size > n.Size-size || size+c.size < 0 {
			return tooLarge("has a file that grew while it was read, by more than %s", humanize.IBytes(uint64(b.limits.size)))
		}
		if err := b.checkRoom(c.size - free); err != nil {
			return err
		}
		list = list.add(c)
		if len(list) > maxFileChunks {
			return tooLarge("has a file of more than %s chunks and holes", humanize.Comma(maxFileChunks))
		}
		size, zeros, holes = size+c.size, zeros+hole, holes+free
		b.contents.Bytes += c.size - free
		if b.store == nil || c.isHole() {
			return nil
		}
		return b.store(c.hash, data)
	})
	b.contents.Files++
	n.Size, n.holes, n.chunked = size, holes, len(list) > 1
	n.Sparse = n.Sparse && zeros > 0 || zeros >= worthHoles
	if n.chunked {
		blob := list.encode()
		n.content, b.lists = sha256.Sum256(blob), append(b.lists, blob)
	} else if len(list) == 1 {
		n.content = list[0].hash
	}
	return err
}

// fillIn completes a part of a workspace with the rest of an earlier checkpoint.
func (b *builder) fillIn(before []*node, part workspace.PathSet) {
	var merged []*node
	isFolder := workspace.NewPathSet(workspace.Root)
	for old, n := range pairs(before, b.nodes) {
		if n == nil {
			if part.Covers(old.Path) || !isFolder[parentOf(old.Path)] {
				continue
			}
			n = old
			if n.leftOut() {
				b.noteOmission(n.Path, n.Problem)
			} else if n.Type == workspace.TypeFile {
				b.contents.Files++
				b.contents.Bytes += n.dataSize()
			}
		}
		if n.Type == workspace.TypeDir && !n.leftOut() {
			isFolder[n.Path] = true
		}
		merged = append(merged, n)
	}
	b.nodes = merged
}
