package kubernetes

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Changes implements [sandbox.Notifier], with one watch of claims and one of Pods. A
// Pod's status changes often, so it tells only of those that may change a state.
func (p *Provider) Changes(ctx context.Context, changed func(sandbox.ID)) error {
	ctx, cancel := context.WithCancel(ctx)
	var telling sync.Mutex
	tell := func(id sandbox.ID) {
		telling.Lock()
		defer telling.Unlock()
		changed(id)
	}
	ended := make(chan error, 2)
	go func() {
		ended <- p.api.Claims.Changes(ctx, labelSandbox, func(claim *corev1.PersistentVolumeClaim, deleted bool) {
			if madeByUs(claim) && (deleted || claim.DeletionTimestamp != nil) {
				if deleted {
					p.stops.forget(sandbox.ID(claim.Name))
				}
				tell(sandbox.ID(claim.Name))
			}
		})
	}()
	go func() {
		running := map[sandbox.ID]bool{}
		ended <- p.api.Pods.Changes(ctx, "", func(pod *corev1.Pod, deleted bool) {
			id := sandbox.ID(pod.Name)
			if madeByUs(pod) {
				p.stops.note(pod)
			} else {
				id = foreignID(pod)
			}
			if was, seen := running[id]; deleted || !seen || was != runs(pod) {
				tell(id)
			}
			if running[id] = runs(pod); deleted {
				delete(running, id)
			}
		})
	}()
	err := <-ended
	cancel()
	<-ended
	return explain("watch the namespace", err)
}
