package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// noteEvery spares the history obstacles that pass in a moment, as an unbound claim usually does.
const noteEvery = 2 * time.Second

// slowAfter is when a start with no obstacle has taken so long that it is worth a note.
const slowAfter = 10 * time.Second

// start gives a claim a running Pod. It goes on with one that is starting, and
// replaces one that has ended.
func (p *Provider) start(ctx context.Context, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, progress func(string)) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, p.opts.StartTimeout)
	defer cancel()
	if pod != nil && !ended(pod) {
		return p.awaitRunning(ctx, claim, pod, progress)
	}
	if err := p.removeEndedPod(ctx, pod); err != nil {
		return nil, err
	}
	wanted, err := p.newPod(claim)
	if err != nil {
		return nil, err
	}
	pod, err = submit(ctx, p.api.Pods, wanted)
	if apierrors.IsAlreadyExists(err) { // Another caller was quicker.
		if theirs, _ := p.findPod(ctx, sandbox.ID(claim.Name)); theirs != nil {
			pod, err = theirs, nil
		}
	}
	if err != nil {
		return nil, explain("create the Pod", err)
	}
	return p.awaitRunning(ctx, claim, pod, progress)
}

// ended reports a Pod that will never run again.
func ended(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil })
}

// awaitRunning waits out obstacles that may pass: a node may be added, or a registry come back.
func (p *Provider) awaitRunning(
	ctx context.Context, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, progress func(string),
) (*corev1.Pod, error) {
	began := time.Now()
	var blocked atomic.Pointer[obstacle]
	blocked.Store(new(obstacleOf(pod)))
	if progress != nil {
		defer p.noteObstacles(ctx, pod, &blocked, progress)()
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func(pod *corev1.Pod) {
		if p.awaitStranding(ctx, pod, &blocked) {
			giveUp(errStranded)
		}
	}(pod)
	err := p.api.Pods.Await(ctx, pod.Name, func(now *corev1.Pod) bool {
		if now == nil || now.UID != pod.UID {
			blocked.Store(&deleted)
		} else {
			pod = now
			blocked.Store(new(obstacleOf(pod)))
		}
		return blocked.Load().final || runs(pod)
	})
	switch why := *blocked.Load(); {
	case errors.Is(context.Cause(ctx), errStranded) && err != nil:
		return nil, strandedVolume(claim, why)
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil:
		return nil, withRemedy(fmt.Errorf("the Pod did not start within %s: %s%s", time.Since(began).Round(time.Second), why, p.lastWarning(ctx, pod, why)), why.remedy)
	case err != nil:
		return nil, explain("wait for the Pod to start", err)
	case why.final:
		return nil, withRemedy(fmt.Errorf("the Pod cannot start: %s", why), why.remedy)
	}
	return pod, nil
}

// noteObstacles tells once of each obstacle that lasts, until stop is called.
func (p *Provider) noteObstacles(
	ctx context.Context, pod *corev1.Pod, blocked *atomic.Pointer[obstacle], progress func(string),
) (stop func()) {
	stopped := make(chan struct{})
	slowFrom := time.Now().Add(min(slowAfter, p.opts.StartTimeout/2))
	var noting sync.WaitGroup
	noting.Go(func() {
		noted := map[string]bool{}
		for tick := time.Tick(noteEvery); ; {
			select {
			case <-stopped:
				return
			case <-tick:
			}
			why := *blocked.Load()
			if noted[why.what] || why.what == slow.what && time.Now().Before(slowFrom) {
				continue
			}
			noted[why.what] = true
			progress("its Pod is waiting: " + why.String() + p.lastWarning(ctx, pod, why))
		}
	})
	return func() {
		close(stopped)
		noting.Wait()
	}
}
