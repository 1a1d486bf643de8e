package kubernetes

import (
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// stops remembers why each sandbox's latest Pod ended. Only the Pod says so, and an eviction or the
// next resume deletes it, often before anyone has asked.
type stops struct {
	mu        sync.Mutex
	bySandbox map[sandbox.ID]podStop
}

type podStop struct {
	sandbox.Stop
	pod     types.UID
	evicted bool
}

// note takes any state of a Pod, which may be nil. The first reason stands, because every Pod is
// deleted in the end. Only an eviction replaces it, since the kubelet may tell of that last.
func (s *stops) note(pod *corev1.Pod) {
	if pod == nil || pod.Spec.NodeName == "" || !ended(pod) {
		return
	}
	id, stop := sandbox.ID(pod.Name), stopOf(pod)
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.bySandbox[id]; known.pod == pod.UID {
		if known.evicted || !stop.evicted {
			return
		}
		stop.At = known.At
	}
	if s.bySandbox == nil {
		s.bySandbox = map[sandbox.ID]podStop{}
	}
	s.bySandbox[id] = stop
}

func (s *stops) latest(id sandbox.ID) sandbox.Stop {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bySandbox[id].Stop
}

func (s *stops) forget(id sandbox.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bySandbox, id)
}

func stopOf(pod *corev1.Pod) podStop {
	stop := podStop{Stop: sandbox.Stop{At: time.Now(), Reason: "its Pod was deleted"}, pod: pod.UID}
	if reason, message := evictionOf(pod); reason != "" {
		stop.Reason = fmt.Sprintf("its Pod was evicted (%s: %.600s)", reason, strings.TrimSpace(message))
		stop.evicted = true
		return stop
	}
	for _, c := range pod.Status.ContainerStatuses {
		switch end := c.State.Terminated; {
		case end == nil:
		// The runtime keeps this reason from any earlier kill of one process, so the exit code must agree.
		case end.Reason == "OOMKilled" && end.ExitCode == process.KilledCode:
			stop.Reason, stop.OutOfMemory = "it ran out of memory, and all of its processes were killed", true
		case pod.DeletionTimestamp == nil:
			stop.Reason = fmt.Sprintf("its container ended with exit code %d", end.ExitCode)
		}
	}
	return stop
}

// evictionOf prefers the kubelet's own account, which names the resource that ran short.
func evictionOf(pod *corev1.Pod) (reason, message string) {
	if pod.Status.Reason != "" {
		return pod.Status.Reason, pod.Status.Message
	}
	for _, is := range pod.Status.Conditions {
		if is.Type == corev1.DisruptionTarget && is.Status == corev1.ConditionTrue {
			return is.Reason, is.Message
		}
	}
	return "", ""
}
