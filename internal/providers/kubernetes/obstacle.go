package kubernetes

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/sandboard/sandboard/internal/providers/shell"
)

// An obstacle keeps a Pod from running.
type obstacle struct {
	what, remedy string
	// said is the cluster's own account.
	said string
	// final means that waiting will not help.
	final bool
	// since is when the scheduler first turned the Pod down.
	since time.Time
}

var (
	slow          = obstacle{what: "it is not running yet", remedy: "Check the cluster's nodes and events, or raise start_timeout if the image is large."}
	unschedulable = obstacle{what: "it is unschedulable", remedy: "Add nodes, or check memory, cpus, node_selector and tolerations."}
	unbound       = obstacle{what: "its claim is unbound", remedy: "Check storage_class and disk, and that the class has a provisioner or a free volume."}
	badImage      = obstacle{what: "its image cannot be pulled", remedy: "Check image and pull_secrets."}
	exited        = obstacle{what: "its container ended", remedy: shell.ImageRemedy, final: true}
	rejected      = obstacle{what: "its node rejected it", remedy: "Check that node's free resources, and runtime_class.", final: true}
	deleted       = obstacle{what: "it was deleted", remedy: "Try again.", final: true}
	stranded      = obstacle{what: errStranded.Error(), remedy: "Bring its node back. " + goOnWithout}
	nodeFull      = obstacle{
		what:   "the node that has its volume is full, or gone",
		remedy: "Pause other sandboxes, to make room on that node. " + goOnWithout,
	}
	volumeLimit = obstacle{
		what: "the nodes have attached as many volumes as they can",
		remedy: "Each running sandbox attaches one, and a cloud's node takes only a few dozen. " +
			"Add nodes, lower pause_after, or choose a storage_class that attaches no disk.",
	}
)

func (o obstacle) String() string {
	if o.said == "" {
		return o.what
	}
	return fmt.Sprintf("%s (%.600s)", o.what, o.said)
}

func (o obstacle) saying(reason, message string) obstacle {
	o.said = strings.Trim(reason+": "+strings.TrimSpace(message), ": ")
	return o
}

func obstacleOf(pod *corev1.Pod) obstacle {
	switch {
	case pod.DeletionTimestamp != nil:
		return deleted
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return rejected.saying(pod.Status.Reason, pod.Status.Message)
	}
	for _, c := range pod.Status.ContainerStatuses {
		switch end, wait := c.State.Terminated, c.State.Waiting; {
		case end != nil:
			return exited.saying(end.Reason, end.Message)
		case wait != nil && (strings.Contains(wait.Reason, "Image") || wait.Reason == "RegistryUnavailable"):
			return badImage.saying(wait.Reason, wait.Message)
		case wait != nil:
			return slow.saying(wait.Reason, wait.Message)
		}
	}
	for _, is := range pod.Status.Conditions {
		if is.Type != corev1.PodScheduled || is.Status != corev1.ConditionFalse {
			continue
		}
		why := unschedulableFor(is.Message).saying("", is.Message)
		why.since = is.LastTransitionTime.Time
		return why
	}
	return slow
}

// unschedulableFor reads the scheduler's message, since it has no reason code for these.
func unschedulableFor(message string) obstacle {
	mentions := func(sign string) bool { return strings.Contains(message, sign) }
	switch {
	case mentions("max volume count"):
		return volumeLimit
	case mentionsVolumeNode(message) && mentionsFullNode(message):
		return nodeFull
	case mentionsVolumeNode(message):
		return stranded
	case mentions("unbound") || mentions("persistent volumes to bind") || mentions("binding volumes"):
		return unbound
	}
	return unschedulable
}

// eventsOf also finds those of the Pod's claim, and of its earlier Pods, since all have one name.
func (p *Provider) eventsOf(ctx context.Context, pod *corev1.Pod) ([]corev1.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	about := fields.OneTermEqualSelector("involvedObject.name", pod.Name)
	events, err := p.api.Events.List(ctx, metav1.ListOptions{FieldSelector: about.String()})
	if err != nil {
		return nil, err
	}
	return events.Items, nil
}

// lastWarning adds what only events tell: why a volume was not provisioned or mounted.
func (p *Provider) lastWarning(ctx context.Context, pod *corev1.Pod, known obstacle) string {
	if known.what != slow.what && known.what != unbound.what {
		return ""
	}
	events, err := p.eventsOf(context.WithoutCancel(ctx), pod)
	if err != nil {
		return "" // The obstacle is known without it.
	}
	var last corev1.Event
	for _, event := range events {
		// That no volume fits a claim is not marked as a warning.
		troubled := event.Type == corev1.EventTypeWarning && event.Reason != "FailedScheduling" || event.Reason == "FailedBinding"
		current := event.InvolvedObject.UID == pod.UID || known.what == unbound.what
		if troubled && current && !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = event
		}
	}
	if last.Message == "" {
		return ""
	}
	return fmt.Sprintf("; %s: %.600s", last.Reason, last.Message)
}
