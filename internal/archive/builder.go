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
		case n != nil && n.Type == workspace.TypeFile:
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
	n := &node{Entry: workspace.Entry{Path: entry.Path, Type: entry.Type}}
	switch n.Problem = b.whyLeftOut(entry); {
	case n.leftOut():
		if b.noteOmission(n.Path, n.Problem); n.Type != workspace.TypeDir {
			n.Type = workspace.TypeOther
		}
	case n.Type == workspace.TypeSymlink:
		n.Mode, n.Modified, n.Target = fs.ModePerm, entry.Modified, entry.Target
	case n.Type == workspace.TypeFile:
		n.Size, n.Stamp = max(entry.Size, 0), entry.Stamp
		fallthrough
	default:
		n.Mode, n.Modified = entry.Mode.Perm(), entry.Modified
	}
	b.nodes, b.isFolder[n.Path] = append(b.nodes, n), n.Type == workspace.TypeDir && !n.leftOut()
	b.used.nameBytes += int64(len(n.Target) + len(n.Problem))
	if n.leftOut() {
		return nil, nil
	}
	return n, nil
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
	if b.contents.LeftOutCount++; b.contents.LeftOutCount <= fleet.MaxOmissions {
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
	switch {
	case b.used.entries > b.limits.entries:
		return tooLarge("holds more than %s files and folders", humanize.Comma(b.limits.entries))
	case b.used.nameBytes > b.limits.nameBytes:
		return tooLarge("has paths that add up to more than %s", humanize.IBytes(uint64(b.limits.nameBytes)))
	}
	return b.ctx.Err()
}

func tooLarge(format, limit string) *errs.Error {
	return errs.Errorf(errs.CodeTooLarge, "the workspace %s, the limit for an archive or any checkpoint", fmt.Sprintf(format, limit)).
		WithRemedy("Remove files, list folders in archives.exclude, or delete the sandbox without an archive.")
}

// checkRoom refuses more bytes than the limit leaves.
func (b *builder) checkRoom(more int64) error {
	if more <= b.limits.size-b.contents.Bytes {
		return b.ctx.Err()
	}
	return tooLarge("is larger than %s", humanize.IBytes(uint64(b.limits.size))).
		WithRemedy("Remove files, raise archives.max_size, list folders in archives.exclude, or delete the sandbox without an archive.")
}

// read checks the stated size to refuse at once, and the real one to be sure.
func (b *builder) read(n *node, content io.Reader) error {
	if err := b.checkRoom(n.Size); err != nil {
		return err
	}
	if content == nil {
		return fmt.Errorf("the sandbox sent no content for %q", n.Path)
	}
	var list []byte
	var zeros int64
	b.contents.Files, n.Size = b.contents.Files+1, 0
	err := split(content, func(data []byte) error {
		c := chunk{sha256.Sum256(data), int64(len(data))}
		if err := b.checkRoom(c.size); err != nil {
			return err
		}
		n.chunked, n.content, n.Size = n.Size > 0, c.hash, n.Size+c.size
		list, zeros, b.contents.Bytes = c.appendTo(list), zeros+zeroBytes(data), b.contents.Bytes+c.size
		if b.store == nil {
			return nil
		}
		return b.store(c.hash, data)
	})
	if n.Sparse = zeros > n.Size/8; n.chunked {
		n.content, b.lists = sha256.Sum256(list), append(b.lists, list)
	}
	return err
}
