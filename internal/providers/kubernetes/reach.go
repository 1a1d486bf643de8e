package kubernetes

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// sandboxClient reaches one sandbox's Pod, call by call, and never starts one.
type sandboxClient struct {
	p  *Provider
	id sandbox.ID
}

// errDead is the answer to a command or a change of files, which would be lost with the claim.
var errDead = fmt.Errorf("its claim is being deleted: %w", sandbox.ErrGone)

// readable returns the sandbox if its Pod runs.
func (w sandboxClient) readable(ctx context.Context) (inspected, error) {
	inspected, err := w.p.find(ctx, w.id)
	if err == nil && inspected.State.Asleep() {
		err = sandbox.ErrPaused
	}
	return inspected, err
}

// interrupted reports a failure as a pause or a loss, if that is its cause.
func (w sandboxClient) interrupted(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || workspace.IsPathError(err) {
		return err
	}
	if _, why := w.readable(ctx); errors.Is(why, sandbox.ErrGone) || errors.Is(why, sandbox.ErrPaused) {
		return why
	}
	return err
}

// checkGone reports a failure as the loss of the sandbox, if the cluster confirms that.
func (w sandboxClient) checkGone(ctx context.Context, err error) error {
	if why := w.interrupted(ctx, err); errors.Is(why, sandbox.ErrGone) {
		return why
	}
	return err
}

// openShell opens a shell and runs its first script, which proves that it works.
func (p *Provider) openShell(ctx context.Context, pod *corev1.Pod, script string) (*shell.Shell, string, error) {
	exec, err := p.api.Exec(pod.Name, containerOf(pod), []string{"/bin/sh"})
	if err != nil {
		return nil, "", explain("run a shell in the Pod", err)
	}
	sh := shell.New(exec)
	output, err := sh.Run(ctx, workspace.Root, script)
	if err != nil {
		sh.Close()
		return nil, "", explain("run a shell in the Pod", err)
	}
	return sh, output, nil
}
