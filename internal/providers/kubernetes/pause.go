package kubernetes

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Pause deletes the Pod, and keeps the claim.
func (p *Provider) Pause(ctx context.Context, id sandbox.ID) error {
	defer p.disconnect(id)
	inspected, err := p.findUsable(ctx, id)
	if err != nil {
		return err
	}
	// The mark comes first, so that the sandbox never looks lost.
	if err := p.markPaused(ctx, inspected.claim, true); err != nil {
		return err
	}
	return p.removePod(ctx, inspected.pod)
}

// Resume starts a new Pod on the claim. If that fails, only the claim is left, except that a Pod
// which cannot reach its volume goes on waiting for that node. The next resume then fails at once.
func (p *Provider) Resume(ctx context.Context, id sandbox.ID) error {
	inspected, err := p.findUsable(ctx, id)
	if err != nil {
		return err
	}
	if inspected.State != sandbox.StateRunning {
		p.disconnect(id)
		if _, err := p.start(ctx, inspected.claim, inspected.pod, nil); err != nil {
			if !errors.Is(err, errStranded) {
				p.discardPod(ctx, id)
			}
			return sandboxClient{p, id}.checkGone(ctx, err)
		}
	}
	return p.markPaused(ctx, inspected.claim, false)
}

func (p *Provider) findUsable(ctx context.Context, id sandbox.ID) (inspected, error) {
	inspected, err := p.find(ctx, id)
	switch {
	case err != nil:
		return inspected, err
	case !isOurs(id):
		return inspected, readOnly(id)
	case inspected.State == sandbox.StateDead:
		// Not ErrGone, on which the engine would give the files up unsaved.
		return inspected, errors.New("its claim is being deleted, and lasts only as long as its Pod")
	}
	return inspected, nil
}

func (p *Provider) markPaused(ctx context.Context, claim *corev1.PersistentVolumeClaim, paused bool) error {
	if paused == (claim.Annotations[annotationPaused] != "") {
		return nil
	}
	value := "null"
	if paused {
		value = `"true"`
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, annotationPaused, value)
	_, err := p.api.Claims.Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return sandboxClient{p, sandbox.ID(claim.Name)}.checkGone(ctx, explain("mark the claim", err))
}

// discardPod removes a Pod that did not start. One that runs after all is kept: another
// caller may be using it. If this fails, the next resume goes on with the Pod.
func (p *Provider) discardPod(ctx context.Context, id sandbox.ID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error {
		pod, err := p.findPod(ctx, id)
		if pod == nil || runs(pod) || pod.DeletionTimestamp != nil {
			return err
		}
		if err := p.api.Pods.Remove(ctx, pod.Name, &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}); err != nil {
			return err
		}
		return p.removePod(ctx, pod)
	})
}
