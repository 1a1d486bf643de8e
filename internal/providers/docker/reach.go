package docker

import (
	"context"
	"errors"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// sandboxClient is one sandbox's [sandbox.Workspace].
type sandboxClient struct {
	p  *Provider
	id sandbox.ID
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
	if err == nil || ctx.Err() != nil || workspace.IsPathError(err) {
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
