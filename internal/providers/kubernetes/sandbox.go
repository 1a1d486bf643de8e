package kubernetes

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// These names are a stored format: clusters hold them across upgrades.
const (
	namePrefix = "sandboard-"
	ownPrefix  = "sandboard.kubernetes."
	// labelSandbox, on a claim and its Pod, holds their common name. The chart's NetworkPolicy selects on it.
	labelSandbox = ownPrefix + "sandbox"
	// annotationShape holds what a sandbox's profile asked for, which each new Pod needs.
	annotationShape = ownPrefix + "shape"
	// annotationPaused tells a Pod that was deleted for a pause from one that was lost.
	annotationPaused = ownPrefix + "paused"
	// annotationAssigned marks the claim of a spare that was taken.
	annotationAssigned = ownPrefix + "assigned"
)

var ourID = regexp.MustCompile(`^` + namePrefix + `[0-9a-f]{16}$`)

// isOurs reports whether a Sandboard, of any deployment, made the sandbox.
func isOurs(id sandbox.ID) bool { return ourID.MatchString(string(id)) }

// madeByUs is false for a copy under another name, which must not pass for the session's.
func madeByUs(object metav1.Object) bool {
	return isOurs(sandbox.ID(object.GetName())) && object.GetLabels()[labelSandbox] == object.GetName()
}

// inspected is a Remote with what it is made of.
type inspected struct {
	sandbox.Remote
	// claim is nil for another program's Pod, and pod where there is none.
	claim *corev1.PersistentVolumeClaim
	pod   *corev1.Pod
}

// runs reports whether a Pod, which may be nil, can take an exec.
func runs(pod *corev1.Pod) bool {
	if pod == nil || pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
		return false
	}
	name := containerOf(pod)
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == name && c.State.Running != nil })
}

// remoteOf returns false for a claim whose files nothing can reach any more: no new Pod
// can mount one that is being deleted. While its old Pod runs, they can still be saved.
func remoteOf(claim *corev1.PersistentVolumeClaim, running bool) (sandbox.Remote, bool) {
	remote := sandbox.Remote{ID: sandbox.ID(claim.Name), State: sandbox.StateStopped, Labels: sandbox.Labels{}}
	for name, value := range claim.Annotations {
		if strings.HasPrefix(name, "sandboard.") && !strings.HasPrefix(name, ownPrefix) {
			remote.Labels[name] = value
		}
	}
	switch {
	case claim.DeletionTimestamp != nil:
		remote.State = sandbox.StateDead
		return remote, running
	case running:
		remote.State = sandbox.StateRunning
	case claim.Annotations[annotationPaused] != "":
		remote.State = sandbox.StatePaused
	}
	return remote, true
}

// Get implements [sandbox.Provider].
func (p *Provider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	inspected, err := p.find(ctx, id)
	if inspected.State == sandbox.StateDead {
		p.dying.Store(id, true)
	}
	// A Pod that is being deleted still answers for a moment, and must take no new work once it is known as stopped.
	if inspected.State.Asleep() && inspected.pod != nil && inspected.pod.DeletionTimestamp != nil {
		p.guests.Drop(id)
	}
	return inspected.Remote, err
}

func (p *Provider) find(ctx context.Context, id sandbox.ID) (inspected, error) {
	if !isOurs(id) {
		pod, err := p.findForeign(ctx, id)
		if err != nil {
			return inspected{}, err
		}
		return inspected{Remote: foreignRemote(pod), pod: pod}, nil
	}
	claim, pod, err := p.findParts(ctx, id)
	if err != nil {
		return inspected{}, err
	}
	if claim != nil {
		if remote, exists := remoteOf(claim, runs(pod)); exists {
			p.stops.note(pod)
			remote.Stop = p.stops.latest(id)
			return inspected{remote, claim, pod}, nil
		}
	}
	return inspected{}, sandbox.ErrGone
}

// findParts asks for both at once, because every command waits for the answer.
func (p *Provider) findParts(ctx context.Context, id sandbox.ID) (claim *corev1.PersistentVolumeClaim, pod *corev1.Pod, _ error) {
	var asking errgroup.Group
	asking.Go(func() (err error) {
		pod, err = p.findPod(ctx, id)
		return err
	})
	claim, err := p.api.Claims.Find(ctx, string(id))
	if err := cmp.Or(explain("get the claim", err), asking.Wait()); err != nil {
		return nil, nil, err
	}
	if claim != nil && !madeByUs(claim) {
		claim = nil
	}
	return claim, pod, nil
}

func (p *Provider) findPod(ctx context.Context, id sandbox.ID) (*corev1.Pod, error) {
	pod, err := p.api.Pods.Find(ctx, string(id))
	if pod != nil && !madeByUs(pod) {
		pod = nil
	}
	return pod, explain("get the Pod", err)
}

// List implements [sandbox.Lister]: every claim of ours, and every other program's Pod.
func (p *Provider) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	ofPods, ofClaims := "", labelSandbox
	if digest != "" {
		ofPods = sandbox.LabelDigest + "=" + string(digest)
		ofClaims = ofPods
	}
	running := map[string]bool{}
	err := p.api.Pods.Each(ctx, ofPods, func(pod *corev1.Pod) {
		if madeByUs(pod) {
			running[pod.Name] = runs(pod)
		} else {
			visit(foreignRemote(pod))
		}
	})
	if err != nil {
		return explain("list Pods", err)
	}
	var unasked error
	err = p.api.Claims.Each(ctx, ofClaims, func(claim *corev1.PersistentVolumeClaim) {
		if digest != "" && claim.Annotations[annotationAssigned] != "" {
			pod, err := p.findPod(ctx, sandbox.ID(claim.Name)) // It may still have a spare's digest.
			running[claim.Name] = runs(pod)
			unasked = cmp.Or(unasked, err)
		}
		if remote, exists := remoteOf(claim, running[claim.Name]); exists && madeByUs(claim) {
			visit(remote)
		}
	})
	return cmp.Or(explain("list claims", err), unasked)
}
