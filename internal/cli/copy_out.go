package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zip"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/client"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Whoever copies can always use the copy. For all others the source's mode and the umask decide, as for cp.
const (
	ownerReadWrite = 0o600
	ownerAll       = 0o700
)

// perm grants nothing for a link, whose mode says nothing of its target's.
func (e entry) perm() fs.FileMode {
	if e.Type == workspace.TypeSymlink {
		return 0
	}
	mode, _ := strconv.ParseUint(e.Mode, 8, 32) // One that cannot be read grants nothing either.
	return fs.FileMode(mode).Perm()
}

func (t transfer) download(ctx context.Context, source remote) (done copied, _ error) {
	found, err := t.stat(ctx, source, cmp.Or(t.Checkpoint, "latest"))
	if err != nil {
		return done, err
	}
	if found.Checkpoint != "" && t.Checkpoint == "" {
		t.to.note("The sandbox is gone or asleep, so this is from its checkpoint of %s.", found.Saved.Local().Format(time.DateTime))
	}
	target := t.To
	info, err := os.Stat(target)
	intoFolder := err == nil && info.IsDir() || strings.HasSuffix(target, "/")
	if intoFolder && !meansContents(source.typed) {
		target = filepath.Join(target, source.path.Name())
	}
	route := "/file"
	if found.Type == workspace.TypeDir {
		route = "/zip"
	}
	query := url.Values{"path": {string(source.path)}, "archive": {found.Checkpoint}, "reason": {t.Reason}}
	resp, err := t.server.Do(ctx, client.Request{Path: source.session.path() + route, Query: query})
	if err != nil {
		return done, err
	}
	defer resp.Body.Close()
	bar := t.progress(resp.ContentLength)
	defer bar.end()
	done = copied{To: target, Checkpoint: found.Checkpoint}
	if found.Type == workspace.TypeDir {
		return done, t.saveFolder(io.TeeReader(resp.Body, bar), found.perm(), &done)
	}
	return done, saveFile(io.TeeReader(resp.Body, bar), found.perm(), &done)
}

func saveFile(content io.Reader, mode fs.FileMode, done *copied) (err error) {
	done.Files = 1
	// A device, such as /dev/stdout, must be written to and not replaced.
	if info, err := os.Stat(done.To); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no regular file. To print a file, use \"dashboard exec\" with cat", done.To)
	}
	root, err := openFolder(filepath.Dir(done.To), fs.ModePerm)
	if err != nil {
		return err
	}
	defer root.Close()
	done.Bytes, err = land(root, filepath.Base(done.To), content, mode)
	return err
}

// openFolder returns a root, out of which no name or link from a sandbox can lead.
func openFolder(dir string, mode fs.FileMode) (*os.Root, error) {
	if err := os.MkdirAll(dir, ownerAll|mode); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

// land replaces a file only once the new one is whole. It is open to no one whom its source,
// or the file that it replaces, kept out.
func land(root *os.Root, name string, content io.Reader, mode fs.FileMode) (size int64, _ error) {
	if old, err := root.Stat(name); err == nil {
		mode &= old.Mode() | ownerAll
	}
	staged := filepath.Join(filepath.Dir(name), ident.New[string](".sandboard-"))
	file, err := root.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, ownerReadWrite|mode.Perm())
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(file, content)
	if err = cmp.Or(err, file.Close()); err == nil {
		err = root.Rename(staged, name)
	}
	if err != nil {
		_ = root.Remove(staged)
		return 0, fmt.Errorf("copy %s: %w", name, err)
	}
	return size, nil
}

func (t transfer) saveFolder(zipped io.Reader, mode fs.FileMode, done *copied) error {
	spool, err := os.CreateTemp("", "sandboard-cp-")
	if err != nil {
		return err
	}
	defer spool.Close()
	_ = os.Remove(spool.Name()) // It then goes however the program ends.
	size, err := io.Copy(spool, zipped)
	if err != nil {
		return fmt.Errorf("the download broke, and nothing was written: %w", err)
	}
	archive, err := zip.NewReader(spool, size)
	if err != nil {
		return err
	}
	root, err := openFolder(done.To, mode)
	if err != nil {
		return err
	}
	defer root.Close()
	return t.unpack(root, archive, done)
}

// unpack takes the folder's own name off each member. The one member beside it lists what was left out.
func (t transfer) unpack(root *os.Root, archive *zip.Reader, done *copied) error {
	var files, links []*zip.File
	for _, member := range archive.File {
		_, name, inFolder := strings.Cut(member.Name, "/")
		switch {
		case !inFolder:
			leftOut, err := readSmall(member)
			if err != nil {
				return err
			}
			t.to.note("Left out:\n%s", strings.TrimSpace(leftOut))
		case member.Mode().IsDir():
			if err := root.MkdirAll(cmp.Or(name, "."), ownerAll|member.Mode().Perm()); err != nil {
				return err
			}
		case member.Mode().IsRegular():
			files = append(files, member)
			done.Files++
			done.Bytes += member.FileInfo().Size()
		default:
			links = append(links, member)
		}
	}
	var writers errgroup.Group
	writers.SetLimit(runtime.NumCPU())
	for _, member := range files {
		writers.Go(func() error { return unpackFile(root, member) })
	}
	err := writers.Wait()
	for i := 0; i < len(links) && err == nil; i++ {
		err = unpackLink(root, links[i])
	}
	return err
}

func nameOf(member *zip.File) string {
	_, name, _ := strings.Cut(member.Name, "/")
	return name
}

func unpackFile(root *os.Root, member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = land(root, nameOf(member), content, member.Mode())
	return err
}

func unpackLink(root *os.Root, member *zip.File) error {
	target, err := readSmall(member)
	if err != nil {
		return err
	}
	if err := root.Remove(nameOf(member)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return root.Symlink(target, nameOf(member))
}

func readSmall(member *zip.File) (string, error) {
	const longest = 16 << 10
	content, err := member.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, longest))
	return string(text), err
}
