package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// sandboxClient chooses, call by call, a way to a sandbox's files that wakes nothing.
type sandboxClient struct {
	p  *Provider
	id sandbox.ID
}

// finalError wraps an error after which another way must not be tried, such as
// one that comes when part of the answer has been passed on.
type finalError struct{ error }

// read goes through a shell in the sandbox, which is quickest. If that sleeps,
// is broken or may not read the path, it turns to the reader, or for another
// program's container to copies. The shell is try's to close.
func (w sandboxClient) read(ctx context.Context, try func(*execShell) error, copying func(copier) error) error {
	inspected, err := w.p.find(ctx, w.id)
	if err != nil {
		return err
	}
	if inspected.State == sandbox.StateRunning {
		if err := withShell(ctx, w.enter, inspected, try); conclusive(ctx, err) {
			return unwrapFinal(err)
		}
	}
	if !isOurs(w.id) {
		return w.checkGone(ctx, copying(copier{w.p.engine, inspected.container}))
	}
	err = withShell(ctx, w.p.enterReader, inspected, try)
	if errors.Is(err, shell.ErrEnded) && !conclusive(ctx, err) {
		// The reader chose this very moment to leave for idleness.
		err = withShell(ctx, w.p.enterReader, inspected, try)
	}
	return w.checkGone(ctx, unwrapFinal(err))
}

func withShell(ctx context.Context, enter func(context.Context, inspected) (*execShell, error), inspected inspected, try func(*execShell) error) error {
	sh, err := enter(ctx, inspected)
	if err != nil {
		return err
	}
	return try(sh)
}

func conclusive(ctx context.Context, err error) bool {
	_, isFinal := errors.AsType[finalError](err)
	return err == nil || ctx.Err() != nil || isFinal || shell.AboutPath(err) && !errors.Is(err, shellfs.ErrDenied)
}

func unwrapFinal(err error) error {
	if s, ok := errors.AsType[finalError](err); ok {
		return s.error
	}
	return err
}

// checkGone reports a failure as the loss of the sandbox, if the engine confirms that.
func (w sandboxClient) checkGone(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	if _, findErr := w.p.find(ctx, w.id); errors.Is(findErr, sandbox.ErrGone) {
		return findErr
	}
	return err
}

// interrupted reports a failed change as a pause or a loss, if that is its cause.
func (w sandboxClient) interrupted(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || shell.AboutPath(err) {
		return err
	}
	if _, why := w.running(ctx); errors.Is(why, sandbox.ErrGone) || errors.Is(why, sandbox.ErrPaused) {
		return why
	}
	return err
}

func (w sandboxClient) running(ctx context.Context) (inspected, error) {
	inspected, err := w.p.find(ctx, w.id)
	switch {
	case err != nil:
		return inspected, err
	case inspected.State == sandbox.StateDead:
		return inspected, errDead
	case inspected.State.Asleep():
		return inspected, sandbox.ErrPaused
	}
	return inspected, nil
}

// enter opens a shell with the file functions in the sandbox's own container.
func (w sandboxClient) enter(ctx context.Context, inspected inspected) (*execShell, error) {
	sh, _, err := w.p.openShellWith(ctx, inspected.container, nil, shell.Functions)
	return sh, err
}

// openShellWith opens a shell and runs its first script, which proves that it works.
func (p *Provider) openShellWith(ctx context.Context, container string, env []string, script string) (*execShell, string, error) {
	sh, err := p.openShell(ctx, container, env)
	if err != nil {
		return nil, "", err
	}
	sh.Frozen = func(ctx context.Context) bool {
		found, err := p.engine.ContainerInspect(ctx, container, client.ContainerInspectOptions{})
		return err == nil && found.Container.State != nil && found.Container.State.Paused
	}
	output, err := sh.Run(ctx, workspace.Root, script)
	if err != nil {
		sh.Close()
		return nil, "", err
	}
	return sh, output, nil
}

// openWritable opens a shell that may change the workspace, and runs prelude in it.
//
// A new volume belongs to root. It is given to the sandbox's user here rather
// than in Create, so that a create that was cut short is finished by the next use.
func (w sandboxClient) openWritable(ctx context.Context, env []string, prelude string) (*execShell, inspected, error) {
	inspected, err := w.running(ctx)
	if err != nil {
		return nil, inspected, err
	}
	if !isOurs(w.id) {
		return nil, inspected, errs.Errorf(errs.CodeUnsupported, "container %s is another program's, and can only be read", w.id)
	}
	sh, output, err := w.p.openShellWith(ctx, inspected.container, env, prelude+"\n[ -O /workspace ] || echo unowned")
	if err != nil {
		return nil, inspected, w.interrupted(ctx, err)
	}
	if output != "" {
		if err := w.chownWorkspace(ctx, sh, inspected); err != nil {
			sh.Close()
			return nil, inspected, w.interrupted(ctx, err)
		}
	}
	return sh, inspected, nil
}

// chownWorkspace goes through the engine, because nothing in the container may chown.
func (w sandboxClient) chownWorkspace(ctx context.Context, sh *execShell, inspected inspected) error {
	return w.unpack(ctx, sh, inspected, ".", func(visit func(workspace.Entry, io.Reader) error) error {
		// A folder named workspace, unpacked into /, lands on the mount point.
		return visit(workspace.Entry{Path: workspace.Root.Child(workspace.Root.Name()), Type: workspace.TypeDir, Mode: 0o755, Modified: time.Now()}, nil)
	})
}

// unpack has the engine write a tree under top, as the shell's user. Unlike
// busybox's tar, it keeps the times of folders and fills read-only ones.
func (w sandboxClient) unpack(ctx context.Context, sh *execShell, inspected inspected, top string, tree workspace.Tree) error {
	output, err := sh.Run(ctx, workspace.Root, `(PATH="/usr/bin:/bin:$PATH"; id -u && id -g)`)
	if err != nil {
		return err
	}
	var owner tarstream.Owner
	if _, err := fmt.Sscan(output, &owner.UID, &owner.GID); err != nil {
		return fmt.Errorf("the container's id printed %.100q", output)
	}
	return tarstream.Send(tree, top, owner, func(content io.Reader) error {
		// Into /, because the engine refuses a link that points above the destination.
		_, err := w.p.engine.CopyToContainer(ctx, inspected.container, client.CopyToContainerOptions{DestinationPath: "/", Content: content})
		return explain("copy into the container", err)
	})
}
