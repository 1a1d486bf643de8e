package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/dustin/go-humanize"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxSpool bounds one range that is read with a copy, and so the disk that it takes.
const maxSpool = 2 << 30

var errTooMuchToCopy = errs.Errorf(errs.CodeTooLarge,
	"one read from a sleeping container of another program is limited to %s", humanize.IBytes(maxSpool)).
	WithRemedy("Ask for it in parts, or read it while the container runs.")

// copier reads with the engine's copy calls: the only way into another program's
// container that sleeps or has no shell, since its files may be in no volume.
//
// An open copy locks the container, so none is ever read at a user's pace. The
// calls follow links anywhere in the container, so paths are confined here.
type copier struct {
	engine    *client.Client
	container string
}

func (c copier) from(ctx context.Context, path workspace.Path) (io.ReadCloser, error) {
	copied, err := c.engine.CopyFromContainer(ctx, c.container, client.CopyFromContainerOptions{SourcePath: string(path)})
	return copied.Content, copyError(path, err)
}

// copyError takes any 404 for a missing file. Callers check that the container exists.
func copyError(path workspace.Path, err error) error {
	if errdefs.IsNotFound(err) {
		return workspace.FileNotFound(path)
	}
	return explain("copy from the container", err)
}

func (c copier) lookup(ctx context.Context) workspace.Lookup {
	return func(path workspace.Path) (workspace.Entry, error) {
		found, err := c.engine.ContainerStatPath(ctx, c.container, client.ContainerStatPathOptions{Path: string(path)})
		switch stat := found.Stat; {
		case errdefs.IsInternal(err) && path != workspace.Root:
			// The engine fails on a link that it cannot resolve, but copies it with its folder.
			return c.pick(ctx, path.Parent(), path)
		case err != nil:
			return workspace.Entry{}, copyError(path, err)
		case stat.Mode&fs.ModeSymlink != 0:
			// Stat resolves the target. Only a copy has it as it was written.
			return c.pick(ctx, path, path)
		default:
			return workspace.Entry{Path: path, Type: workspace.TypeOf(stat.Mode), Size: stat.Size, Modified: stat.Mtime, Mode: stat.Mode.Perm()}, nil
		}
	}
}

// pick describes path as a copy of top has it.
func (c copier) pick(ctx context.Context, top, path workspace.Path) (picked workspace.Entry, err error) {
	err = c.headers(ctx, top, func(entry workspace.Entry, _ bool) error {
		if picked = entry; entry.Path == path {
			return fs.SkipAll
		}
		return nil
	})
	if errors.Is(err, fs.SkipAll) {
		return picked, nil
	}
	return workspace.Entry{}, cmp.Or(err, error(workspace.FileNotFound(path)))
}

// headers visits top and its entries. It has to read past everything below
// them: the engine cannot copy one level.
func (c copier) headers(ctx context.Context, top workspace.Path, visit func(entry workspace.Entry, hardLink bool) error) error {
	stream, err := c.from(ctx, top)
	if err != nil {
		return err
	}
	defer stream.Close()
	for members := tar.NewReader(stream); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explain("copy from the container", err)
		}
		_, name, _ := strings.Cut(strings.TrimSuffix(header.Name, "/"), "/")
		if strings.Contains(name, "/") {
			continue
		}
		mode := header.FileInfo().Mode()
		entry := workspace.Entry{Path: top, Type: workspace.TypeOf(mode), Size: header.Size, Modified: header.ModTime, Mode: mode.Perm(), Target: header.Linkname}
		if name != "" {
			entry.Path = top.Child(name)
		}
		if err := visit(entry, header.Typeflag == tar.TypeLink); err != nil {
			return err
		}
	}
}

// find describes where path leads, under that place's own path.
func (c copier) find(ctx context.Context, path workspace.Path, follow func(workspace.Lookup, workspace.Path) (workspace.Path, error)) (workspace.Entry, error) {
	lookup := c.lookup(ctx)
	entry, err := lookup(workspace.Root)
	if err == nil && entry.Type != workspace.TypeDir {
		return entry, workspace.NotFolder(workspace.Root)
	}
	var at workspace.Path
	if err == nil {
		at, err = follow(lookup, path)
	}
	if err == nil {
		entry, err = lookup(at)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = workspace.FileNotFound(path)
	}
	return entry, err
}

func (c copier) stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	entry, err := c.find(ctx, path, workspace.Lookup.FollowParent)
	entry.Path = path
	return entry, err
}

func (c copier) list(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	folder, err := c.find(ctx, dir, workspace.Lookup.Follow)
	if err != nil {
		return err
	}
	if folder.Type != workspace.TypeDir {
		return workspace.NotFolder(dir)
	}
	show := func(entry workspace.Entry) error {
		entry.Path = dir.Child(entry.Path.Name())
		return visit(entry)
	}
	// A copy gives no size for a hard link, and stat must wait until it is closed.
	var linked []workspace.Path
	err = c.headers(ctx, folder.Path, func(entry workspace.Entry, hardLink bool) error {
		if hardLink {
			linked = append(linked, entry.Path)
		} else if entry.Path != folder.Path {
			return show(entry)
		}
		return nil
	})
	for ; err == nil && len(linked) > 0; linked = linked[1:] {
		var entry workspace.Entry
		if entry, err = c.lookup(ctx)(linked[0]); err == nil {
			err = show(entry)
		}
	}
	return err
}

// pack copies a folder to disk first, since its caller reads at a user's pace.
func (c copier) pack(ctx context.Context, dir workspace.Path, visit func(workspace.Entry, io.Reader) error) error {
	return c.tree(ctx, dir, visit, func(stream io.ReadCloser) (io.ReadCloser, error) {
		defer stream.Close()
		limited := &io.LimitedReader{R: stream, N: maxSpool}
		spool, err := disk.Spool(limited)
		if err != nil {
			return nil, explain("copy from the container", err)
		}
		if limited.N == 0 {
			_ = spool.Close()
			return nil, errTooMuchToCopy
		}
		return spool, nil
	})
}

func (c copier) walk(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	describe := func(entry workspace.Entry, _ io.Reader) error { return visit(entry) }
	return c.tree(ctx, dir, describe, func(stream io.ReadCloser) (io.ReadCloser, error) { return stream, nil })
}

// tree reads a copy of a folder through wrap.
func (c copier) tree(
	ctx context.Context, dir workspace.Path,
	visit func(workspace.Entry, io.Reader) error, wrap func(io.ReadCloser) (io.ReadCloser, error),
) error {
	folder, err := c.find(ctx, dir, workspace.Lookup.Follow)
	if err != nil {
		return err
	}
	if folder.Type != workspace.TypeDir {
		return workspace.NotFolder(dir)
	}
	open := func() (io.ReadCloser, error) {
		stream, err := c.from(ctx, folder.Path)
		if err != nil {
			return nil, err
		}
		return wrap(stream)
	}
	return tarstream.Read(open, folder.Path.Name()).Moved(workspace.Root, dir)(visit)
}

func (c copier) export(ctx context.Context, visit func(workspace.Entry, io.Reader) error) error {
	if _, err := c.stat(ctx, workspace.Root); errors.Is(err, fs.ErrNotExist) {
		// With no /workspace there is nothing to save, if there is still a container.
		_, err = c.engine.ContainerInspect(ctx, c.container, client.ContainerInspectOptions{})
		return explain("inspect the container", err)
	} else if err != nil {
		return err
	}
	return tarstream.Read(func() (io.ReadCloser, error) { return c.from(ctx, workspace.Root) }, workspace.Root.Name())(visit)
}

func (c copier) open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	entry, err := c.find(ctx, path, workspace.Lookup.Follow)
	if err != nil {
		return nil, err
	}
	if entry.Type != workspace.TypeFile {
		return nil, workspace.NotFile(path, entry.Type)
	}
	file := copiedFile{c, entry, entry.Path}
	file.entry.Path = path
	return file, nil
}

type copiedFile struct {
	c     copier
	entry workspace.Entry
	at    workspace.Path
}

func (f copiedFile) Entry() workspace.Entry { return f.entry }

func (copiedFile) Close() error { return nil }

func (f copiedFile) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	stream, err := f.c.from(ctx, f.at)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	content := tar.NewReader(stream)
	header, err := content.Next()
	if err != nil {
		return nil, explain("copy from the container", cutShort(err))
	}
	offset = min(offset, header.Size)
	if length = min(length, header.Size-offset); length > maxSpool {
		return nil, errTooMuchToCopy
	}
	if _, err := io.CopyN(io.Discard, content, offset); err != nil {
		return nil, explain("copy from the container", cutShort(err))
	}
	spool, err := disk.Spool(io.LimitReader(content, length))
	if err != nil {
		return nil, explain("copy from the container", err)
	}
	return spool, nil
}

// cutShort keeps an end in the middle of something from passing for a good one.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
