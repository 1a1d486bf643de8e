package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/tarstream"
)

// workspace chooses, call by call, a way to a sandbox's files that wakes nothing.
type workspace struct {
	p  *Provider
	id lifecycle.SandboxID
}

// settled wraps an error after which another way must not be tried, such as
// one that comes when part of the answer has been passed on.
type settled struct{ error }

// look reads through a shell in the sandbox, which is quickest. If that sleeps,
// is broken or may not read the path, it turns to the reader, or for another
// program's container to copies. The shell is try's to close.
func (w workspace) look(ctx context.Context, try func(*shell) error, copying func(copier) error) error {
	box, err := w.p.find(ctx, w.id)
	if err != nil {
		return err
	}
	if box.State == lifecycle.StateRunning {
		if err := through(ctx, w.enter, box, try); conclusive(ctx, err) {
			return unsettle(err)
		}
	}
	if !isOurs(w.id) {
		return w.blame(ctx, copying(copier{w.p.engine, box.container}))
	}
	err = through(ctx, w.p.enterReader, box, try)
	if errors.Is(err, errShellEnded) && !conclusive(ctx, err) {
		// The reader chose this very moment to leave for idleness.
		err = through(ctx, w.p.enterReader, box, try)
	}
	return w.blame(ctx, unsettle(err))
}

func through(ctx context.Context, enter func(context.Context, sandbox) (*shell, error), box sandbox, try func(*shell) error) error {
	sh, err := enter(ctx, box)
	if err != nil {
		return err
	}
	return try(sh)
}

func conclusive(ctx context.Context, err error) bool {
	_, isSettled := errors.AsType[settled](err)
	return err == nil || ctx.Err() != nil || isSettled || aboutPath(err) && !errors.Is(err, errDenied)
}

func aboutPath(err error) bool {
	code := lifecycle.CodeOf(err)
	return code == lifecycle.CodeFileNotFound || code == lifecycle.CodeInvalid
}

func unsettle(err error) error {
	if s, ok := errors.AsType[settled](err); ok {
		return s.error
	}
	return err
}

// blame reports a failure as the loss of the sandbox, if the engine confirms that.
func (w workspace) blame(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	if _, findErr := w.p.find(ctx, w.id); errors.Is(findErr, lifecycle.ErrSandboxGone) {
		return findErr
	}
	return err
}

// interrupted reports a failed change as a pause or a loss, if that is its cause.
func (w workspace) interrupted(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || aboutPath(err) {
		return err
	}
	if _, why := w.running(ctx); errors.Is(why, lifecycle.ErrSandboxGone) || errors.Is(why, lifecycle.ErrSandboxPaused) {
		return why
	}
	return err
}

func (w workspace) running(ctx context.Context) (sandbox, error) {
	box, err := w.p.find(ctx, w.id)
	switch {
	case err != nil:
		return box, err
	case box.State == lifecycle.StateDead:
		return box, errDead
	case box.State.Asleep():
		return box, lifecycle.ErrSandboxPaused
	}
	return box, nil
}

// enter opens a shell with the file functions in the sandbox's own container.
func (w workspace) enter(ctx context.Context, box sandbox) (*shell, error) {
	sh, _, err := w.p.greet(ctx, box.container, nil, functions)
	return sh, err
}

// greet opens a shell and runs its first script, which proves that it works.
func (p *Provider) greet(ctx context.Context, container string, env []string, script string) (*shell, string, error) {
	sh, err := p.openShell(ctx, container, env)
	if err != nil {
		return nil, "", err
	}
	sh.frozen = func(ctx context.Context) bool {
		found, err := p.engine.ContainerInspect(ctx, container, client.ContainerInspectOptions{})
		return err == nil && found.Container.State != nil && found.Container.State.Paused
	}
	said, err := sh.ask(ctx, lifecycle.Root, script)
	if err != nil {
		sh.Close()
		return nil, "", err
	}
	return sh, said, nil
}

// working opens a shell that may change the workspace, and runs prelude in it.
//
// A new volume belongs to root. It is given to the sandbox's user here rather
// than in Create, so that a create that was cut short is finished by the next use.
func (w workspace) working(ctx context.Context, env []string, prelude string) (*shell, sandbox, error) {
	box, err := w.running(ctx)
	if err != nil {
		return nil, box, err
	}
	if !isOurs(w.id) {
		return nil, box, lifecycle.Errorf(lifecycle.CodeUnsupported, "container %s is another program's, and can only be read", w.id)
	}
	sh, said, err := w.p.greet(ctx, box.container, env, prelude+"\n[ -O /workspace ] || echo unowned")
	if err != nil {
		return nil, box, w.interrupted(ctx, err)
	}
	if said != "" {
		if err := w.handOver(ctx, sh, box); err != nil {
			sh.Close()
			return nil, box, w.interrupted(ctx, err)
		}
	}
	return sh, box, nil
}

// handOver goes through the engine, because nothing in the container may chown.
func (w workspace) handOver(ctx context.Context, sh *shell, box sandbox) error {
	return w.unpack(ctx, sh, box, ".", func(visit func(lifecycle.Entry, io.Reader) error) error {
		// A folder named workspace, unpacked into /, lands on the mount point.
		return visit(lifecycle.Entry{Path: lifecycle.Root.Child(lifecycle.Root.Name()), Type: lifecycle.TypeDir, Mode: 0o755, Modified: time.Now()}, nil)
	})
}

// unpack has the engine write a tree under top, as the shell's user. Unlike
// busybox's tar, it keeps the times of folders and fills read-only ones.
func (w workspace) unpack(ctx context.Context, sh *shell, box sandbox, top string, tree lifecycle.Tree) error {
	said, err := sh.ask(ctx, lifecycle.Root, `(PATH="/usr/bin:/bin:$PATH"; id -u && id -g)`)
	if err != nil {
		return err
	}
	var owner tarstream.Owner
	if _, err := fmt.Sscan(said, &owner.UID, &owner.GID); err != nil {
		return fmt.Errorf("the container's id printed %.100q", said)
	}
	return tarstream.Send(tree, top, owner, func(content io.Reader) error {
		// Into /, because the engine refuses a link that points above the destination.
		_, err := w.p.engine.CopyToContainer(ctx, box.container, client.CopyToContainerOptions{DestinationPath: "/", Content: content})
		return explain("copy into the container", err)
	})
}
