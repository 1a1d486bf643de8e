package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A sandbox is stranded when its volume, or its old Pod, is on a node that is out of reach. Waiting for
// start_timeout would not help. The sandbox is not reported as dead either, because the node may come back.

const (
	// autoscalerWait is how long an autoscaler gets to say that it is adding a node. The cluster
	// autoscaler looks every 10 s, and Karpenter gathers Pods for as long.
	autoscalerWait = 25 * time.Second
	// terminationWait is how long after its grace period a Pod may still be there, if its node works.
	terminationWait = time.Minute
	// annotationSelectedNode is set by the scheduler on a claim whose volume is made for one node.
	annotationSelectedNode = "volume.kubernetes.io/selected-node"

	goOnWithout = "If that node is gone for good, an admin can restore the session's newest checkpoint with skip_save."
)

var errStranded = errors.New("its volume is on a node that is gone or takes no Pods")

// mentionsVolumeNode knows the scheduler's words for a volume that a node cannot reach, in old and new releases.
func mentionsVolumeNode(message string) bool {
	signs := []string{"volume node affinity conflict", "PersistentVolume's node affinity", "nodeinfo not found"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
}

// mentionsFullNode matters because a full node is turned down before its volumes are looked at,
// so it may be the one that has the volume.
func mentionsFullNode(message string) bool {
	return strings.Contains(message, "Insufficient ") || strings.Contains(message, "Too many pods")
}

// awaitStranding returns true once the Pod has been unable to reach its volume for a while, and no node is
// being added for it. A volume that is tied to a zone with no nodes looks the same until an autoscaler speaks.
func (p *Provider) awaitStranding(ctx context.Context, pod *corev1.Pod, blocked *atomic.Pointer[obstacle]) bool {
	wait := min(autoscalerWait, p.opts.StartTimeout/2)
	for tick := time.Tick(100 * time.Millisecond); ; {
		if why := blocked.Load(); why.what == stranded.what && time.Since(why.since) > wait {
			break
		}
		select {
		case <-ctx.Done():
			return false
		case <-tick:
		}
	}
	events, err := p.eventsOf(ctx, pod)
	return err == nil && !slices.ContainsFunc(events, func(event corev1.Event) bool {
		return event.InvolvedObject.UID == pod.UID && (event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated")
	})
}

func strandedVolume(claim *corev1.PersistentVolumeClaim, why obstacle) error {
	place := "volume " + claim.Spec.VolumeName
	if claim.Spec.VolumeName == "" {
		place = "claim " + claim.Name
	}
	if node := claim.Annotations[annotationSelectedNode]; node != "" {
		place += ", made on node " + node
	}
	return withRemedy(fmt.Errorf("the Pod cannot start: %w (%s): %.600s", errStranded, place, why.said), stranded.remedy)
}

// removeEndedPod waits for a Pod, which may be nil, only as long as a node that works could take.
func (p *Provider) removeEndedPod(ctx context.Context, pod *corev1.Pod) error {
	if pod == nil || pod.DeletionTimestamp == nil {
		return p.removePod(ctx, pod)
	}
	const lastLook = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(pod.DeletionTimestamp.Add(terminationWait)), lastLook))
	defer cancel()
	return p.removePod(ctx, pod)
}
