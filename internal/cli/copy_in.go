package cli

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandboard/sandboard/internal/client"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

type written struct {
	Outcome fleet.Outcome `json:"outcome"`
}

func (t transfer) upload(ctx context.Context, target remote) (copied, error) {
	info, statErr := os.Stat(t.From)
	source, err := filepath.Abs(t.From)
	if err := cmp.Or(statErr, err); err != nil {
		return copied{}, err
	}
	intoFolder, err := t.isFolder(ctx, target)
	if err != nil {
		return copied{}, err
	}
	if intoFolder && !meansContents(t.From) {
		target.path = workspace.Path(path.Join(string(target.path), filepath.Base(source)))
	}
	const anyExecute = 0o111
	switch {
	case info.IsDir():
		members, err := t.membersOf(source)
		if err != nil {
			return copied{}, err
		}
		return t.sendTar(ctx, target, target.path, members)
	case info.Mode().IsRegular() && info.Mode()&anyExecute != 0: // Only a tar carries the mode.
		return t.sendTar(ctx, target, workspace.Path(path.Dir(string(target.path))), []member{{source, target.path.Name(), info}})
	}
	return t.sendFile(ctx, target, source, info.Size())
}

// isFolder resolves the session first, since only the sandbox that will be written to can say.
func (t transfer) isFolder(ctx context.Context, target remote) (bool, error) {
	if target.path == workspace.Root || strings.HasSuffix(target.typed, "/") || meansContents(target.typed) {
		return true, nil
	}
	resolved, err := client.Call[written](ctx, t.server, client.Request{Method: http.MethodPost, Path: target.session.path() + "/resolve"})
	if err != nil {
		return false, err
	}
	t.to.warnOf(resolved.Value.Outcome)
	found, err := t.stat(ctx, target, "")
	if client.HasCode(err, "file_not_found") {
		return false, nil
	}
	return found.Type == workspace.TypeDir, err
}

func (t transfer) send(ctx context.Context, route string, to workspace.Path, body io.Reader) error {
	done, err := client.Call[written](ctx, t.server, client.Request{
		Method: http.MethodPut,
		Path:   route,
		Query:  url.Values{"path": {string(to)}},
		Header: http.Header{"Expect": {"100-continue"}},
		Body:   body,
	})
	t.to.warnOf(done.Value.Outcome)
	return err
}

func (t transfer) sendFile(ctx context.Context, target remote, source string, size int64) (copied, error) {
	file, err := os.Open(source)
	if err != nil {
		return copied{}, err
	}
	defer file.Close()
	bar := t.progress(size)
	defer bar.end()
	return copied{To: target.String(), Files: 1, Bytes: size}, t.send(ctx, target.session.path()+"/file", target.path, io.TeeReader(file, bar))
}

type member struct {
	source string
	name   string
	info   fs.FileInfo
}

func (t transfer) membersOf(dir string) (members []member, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if found.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			t.to.note("Left out %s, which is no file, folder or link.", name)
			return nil
		}
		info, err := found.Info()
		members = append(members, member{filepath.Join(dir, name), name, info})
		return err
	})
	return members, err
}

func (t transfer) sendTar(ctx context.Context, target remote, dir workspace.Path, members []member) (copied, error) {
	done := copied{To: target.String()}
	for _, m := range members {
		if m.info.Mode().IsRegular() {
			done.Files++
			done.Bytes += m.info.Size()
		}
	}
	bar := t.progress(done.Bytes)
	defer bar.end()
	body, pipe := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(pipe, members, bar)
		packed <- err
		pipe.CloseWithError(err)
	}()
	err := t.send(ctx, target.session.path()+"/files", dir, body)
	_ = body.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return done, packErr
	}
	return done, err
}

func pack(to io.Writer, members []member, bar progress) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	archive := tar.NewWriter(buffered)
	for _, m := range members {
		if err := m.addTo(archive, bar); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func (m member) addTo(archive *tar.Writer, bar progress) (err error) {
	header := &tar.Header{Name: m.name, Mode: int64(m.info.Mode().Perm()), ModTime: m.info.ModTime(), Typeflag: tar.TypeDir}
	switch {
	case m.info.IsDir():
		return archive.WriteHeader(header)
	case !m.info.Mode().IsRegular():
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(m.source); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(m.source)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, m.info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(io.MultiWriter(archive, bar), file, header.Size); err != nil {
		return fmt.Errorf("read %s: %w", m.source, err)
	}
	return nil
}
