package kubernetes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// foreignID names another program's Pod. It ends with part of the Pod's uid, because a
// name may be used again, and after a character that no name holds.
func foreignID(pod *corev1.Pod) sandbox.ID {
	return sandbox.ID(fmt.Sprintf("%s_%.8s", pod.Name, pod.UID))
}

// foreignRemote counts annotations as labels, since few ids fit a label's value.
func foreignRemote(pod *corev1.Pod) sandbox.Remote {
	remote := sandbox.Remote{ID: foreignID(pod), State: sandbox.StateStopped, Labels: sandbox.Labels{}}
	maps.Copy(remote.Labels, pod.Annotations)
	maps.Copy(remote.Labels, pod.Labels)
	// A copy of a sandbox's Pod, as `kubectl debug` makes, must not pass for the session's, and be reaped.
	delete(remote.Labels, sandbox.LabelDigest)
	if runs(pod) {
		remote.State = sandbox.StateRunning
	}
	return remote
}

func (p *Provider) findForeign(ctx context.Context, id sandbox.ID) (*corev1.Pod, error) {
	name, _, found := strings.Cut(string(id), "_")
	if !found || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, sandbox.ErrGone
	}
	pod, err := p.api.Pods.Find(ctx, name)
	switch {
	case err != nil:
		return nil, explain("get the Pod", err)
	case pod == nil || madeByUs(pod) || foreignID(pod) != id:
		return nil, sandbox.ErrGone
	}
	return pod, nil
}

// containerOf picks the container that mounts the workspace, or else the one that kubectl would.
func containerOf(pod *corev1.Pod) string {
	usual := ""
	for _, c := range pod.Spec.Containers {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == string(workspace.Root) }) {
			return c.Name
		}
		if usual == "" || c.Name == pod.Annotations["kubectl.kubernetes.io/default-container"] {
			usual = c.Name
		}
	}
	return usual
}

func readOnly(id sandbox.ID) error {
	return errs.Errorf(errs.CodeUnsupported, "Pod %s is another program's, and can only be read", id)
}
