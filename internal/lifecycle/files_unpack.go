package lifecycle

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// unpackScript runs as the sandbox's user, in a folder that no link leads out of.
const unpackScript = `top=$(pwd -P) && mkdir -p -- "$INTO" && cd -- "$INTO" || exit
case $(pwd -P)/ in "$top"/*) exec tar -xof - ;; esac
echo "it leads through a link to a place outside /workspace" >&2; exit 1`

// Unpack resolves the session and adds a tree to its files, in one call to the
// sandbox. The tree's paths are all within dir.
func (f *Files) Unpack(ctx context.Context, key fleet.SessionKey, dir workspace.Path, tree workspace.Tree, actor fleet.Actor) (fleet.Resolution, error) {
	u, err := f.uses.start(ctx, key, fleet.ActivityWrite, actor, f.sessions.resolveShared)
	if err != nil {
		return fleet.Resolution{}, err
	}
	defer u.finish()
	host, err := f.hostOf(u.res.Sandbox)
	if err == nil {
		err = untar(u.ctx, host, dir, tree)
	}
	if errs.CodeOf(err) == errs.CodeUnsupported {
		err = writeEach(u, tree)
	}
	if err != nil {
		return fleet.Resolution{}, u.failure(err)
	}
	err = u.acknowledge(func(c *change) {
		u.reportOutcome(c)
		c.emit(fleet.Event{Type: fleet.EventFileWritten, Sandbox: u.res.Sandbox, Path: dir, Detail: "a folder was unpacked into it"})
	})
	return u.res, err
}

func untar(ctx context.Context, host sandbox.Host, dir workspace.Path, tree workspace.Tree) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	id := ident.New[process.ID]("unpack-")
	cmd := sandbox.Command{
		Line: unpackScript, Shell: sandbox.DefaultShell, Dir: workspace.Root, Env: map[string]string{"INTO": string(dir)}, Timeout: transferTimeout, Stdin: true,
	}
	if _, err := host.Start(ctx, id, cmd.Spec()); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		_, _ = host.Signal(ctx, id, process.Kill, process.CauseHangUp), host.Release(ctx, id) // Its timeout ends one that is out of reach.
	}()
	stream, into := io.Pipe()
	var writer errgroup.Group
	writer.Go(func() error { return into.CloseWithError(writeTar(into, dir, tree)) })
	sending := host.Input(ctx, id, stream, true)
	_, _ = stream.Close(), writer.Wait()
	if errs.CodeOf(sending) == errs.CodeInternal { // If tar has stopped reading, it says why.
		return sending
	}
	var output sandbox.ExecOutput
	exit, err := host.Follow(ctx, id, process.Follow{}, output.Add)
	if err == nil && exit.Code != 0 {
		return errs.Invalid("%s could not be filled: %.500s", dir, strings.ToValidUTF8(strings.TrimSpace(string(output.Result(exit).Stderr)), "?")).
			WithRemedy("Some files may have been written. Remove what is in the way, and send it again.")
	}
	return err
}

func writeTar(to io.Writer, dir workspace.Path, tree workspace.Tree) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	out := tar.NewWriter(buffered)
	kinds := map[workspace.EntryType]byte{workspace.TypeFile: tar.TypeReg, workspace.TypeDir: tar.TypeDir, workspace.TypeSymlink: tar.TypeSymlink}
	err := tree(func(entry workspace.Entry, content io.Reader) error {
		if entry.Type == workspace.TypeDir {
			entry.Mode |= 0o700 // Busybox applies it at once, and could then not fill a read-only folder.
		}
		err := out.WriteHeader(&tar.Header{
			Typeflag: kinds[entry.Type], Name: "." + strings.TrimPrefix(string(entry.Path), string(dir)), Linkname: entry.Target,
			Size: entry.Size, Mode: int64(entry.Mode), ModTime: entry.Modified, Format: tar.FormatGNU,
		})
		if err == nil && content != nil {
			_, err = io.Copy(out, content)
		}
		return err
	})
	return cmp.Or(err, out.Close(), buffered.Flush())
}

// writeEach is for a sandbox that cannot run tar. It keeps no modes, times or empty folders.
func writeEach(u *use, tree workspace.Tree) error {
	err := tree(func(entry workspace.Entry, _ io.Reader) error {
		if entry.Type == workspace.TypeSymlink {
			return errs.Errorf(errs.CodeUnsupported, "%s is a link, which cannot be made on a provider that has no guest program", entry.Path)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return tree(func(entry workspace.Entry, content io.Reader) (err error) {
		if content != nil {
			_, err = u.workspace.Write(u.ctx, entry.Path, content)
		}
		return err
	})
}
