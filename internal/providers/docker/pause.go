package docker

import (
	"context"
	"errors"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// settleLimit is the longest that a resume waits for the engine to catch up.
const settleLimit = 10 * time.Second

// Pause freezes the container's processes. A stopped one already sleeps.
func (p *Provider) Pause(ctx context.Context, id sandbox.ID) error {
	err := p.bring(ctx, id, sandbox.State.Asleep, func(inspected inspected) error {
		_, err := p.engine.ContainerPause(ctx, inspected.container, client.ContainerPauseOptions{})
		return explain("pause the container", err)
	})
	if err == nil {
		p.guests.Suspend(id)
	}
	return err
}

// Resume thaws a paused container, and starts a stopped one.
func (p *Provider) Resume(ctx context.Context, id sandbox.ID) error {
	running := func(state sandbox.State) bool { return state == sandbox.StateRunning }
	return p.bring(ctx, id, running, func(inspected inspected) error {
		if inspected.State == sandbox.StateStopped {
			return p.start(ctx, inspected.container)
		}
		if _, err := p.engine.ContainerUnpause(ctx, inspected.container, client.ContainerUnpauseOptions{}); err != nil {
			return explain("unpause the container", err)
		}
		p.guests.Resumed(id)
		// Nothing is run in another program's container for this.
		if streams := p.guests.Streams(id); isOurs(id) && (streams == 0 || inspected.execs > streams) {
			p.settle(ctx, inspected)
		}
		return nil
	})
}

// bring changes a sandbox's state unless it has arrived. The engine refuses a
// change that someone else has just made, so a failure is checked as well.
func (p *Provider) bring(ctx context.Context, id sandbox.ID, arrived func(sandbox.State) bool, change func(inspected) error) error {
	inspected, err := p.find(ctx, id)
	switch {
	case err != nil || arrived(inspected.State):
		return err
	case inspected.State == sandbox.StateDead:
		// Not ErrSandboxGone, on which the core would give the volume up unsaved.
		return errors.New("its container was removed, and only its volume is left")
	}
	if err = change(inspected); err == nil {
		return nil
	}
	inspected, findErr := p.find(ctx, id)
	if errors.Is(findErr, sandbox.ErrGone) || findErr == nil && arrived(inspected.State) {
		return findErr
	}
	return err
}

// settle waits until the engine has caught up with a thaw. It applies the runtime's
// report of a pause whenever that arrives, even after the thaw, and then calls a
// running container paused for a moment. Reports come in order, so once a new
// shell's exit has come, none of those is left.
//
// It is the end of an exec that holds reports up. Where the only execs are our guest's
// connections, the moment is short, and find tells it from a pause.
func (p *Provider) settle(ctx context.Context, inspected inspected) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	paused := func(err error) bool { return errors.Is(err, sandbox.ErrPaused) }
	// The container is thawed, whatever comes of this.
	_ = retry(ctx, paused, func() error {
		if sh, err := p.openShell(ctx, inspected.container); err == nil {
			sh.Exit(ctx)
		}
		_, err := sandboxClient{p, inspected.ID}.running(ctx)
		return err
	})
}
