package kubernetes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// idle is a Pod's first process, which reaps orphans while it waits. The loop outlives
// a command that kills every sleep. The kubelet would expand $( and $$ in it.
const idle = `trap exit TERM
ln -s ` + string(workspace.Root) + ` ` + process.Home + `
while :; do ` + process.KeepAlive + ` & wait; done`

// Most sandboxes are idle, so each reserves only this part of a limit from its node.
const (
	cpuShare     = 20
	memoryShare  = 4
	scratchShare = 100
)

// doNotDisrupt keeps Karpenter and the cluster autoscaler from evicting a Pod to save a node, which would
// kill its commands. A sandbox that is idle is paused and has no Pod, so nodes still empty.
var doNotDisrupt = map[string]string{
	"karpenter.sh/do-not-disrupt":                    "true",
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}

// merged lets a later map win over an earlier one.
func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// newClaim selects on the digest alone, because a label's value holds 63 characters of
// a narrow alphabet. The labels themselves are annotations.
func (p *Provider) newClaim(id sandbox.ID, req sandbox.CreateRequest) *corev1.PersistentVolumeClaim {
	shape, _ := json.Marshal(req.Shape) // It always marshals.
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:        string(id),
			Labels:      map[string]string{labelSandbox: string(id), sandbox.LabelDigest: req.Labels[sandbox.LabelDigest]},
			Annotations: map[string]string{annotationShape: string(shape)},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: unlessEmpty(p.opts.StorageClass),
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: bytesOf(cmp.Or(req.Shape.Disk, p.opts.Disk))}},
		},
	}
	maps.Copy(claim.Annotations, req.Labels)
	return claim
}

// newPod takes what the sandbox's profile left open from the present settings, so that
// correcting one mends sandboxes that cannot start.
func (p *Provider) newPod(claim *corev1.PersistentVolumeClaim) (*corev1.Pod, error) {
	var shape sandbox.Shape
	if err := json.Unmarshal([]byte(cmp.Or(claim.Annotations[annotationShape], "{}")), &shape); err != nil {
		return nil, fmt.Errorf("annotation %s of claim %s: %w", annotationShape, claim.Name, err)
	}
	remote, _ := remoteOf(claim, false)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:        claim.Name,
			Annotations: merged(doNotDisrupt, p.opts.PodAnnotations, remote.Labels),
			Labels: merged(p.opts.PodLabels, map[string]string{
				labelSandbox:        claim.Name,
				sandbox.LabelDigest: claim.Labels[sandbox.LabelDigest],
			}),
			// The cluster removes a Pod that a race with a delete has left. A controller, as the claim
			// counts here, also lets a node be drained without force.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: claim.Name, UID: claim.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{p.container(shape.Over(p.opts.shape()))},
			Volumes: []corev1.Volume{
				{Name: "workspace", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}},
				{Name: "home", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			// A restart would lose what a profile's setup installed, and nobody would know.
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(2)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			RuntimeClassName: unlessEmpty(p.opts.RuntimeClass), NodeSelector: p.opts.NodeSelector,
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: &p.user.uid, RunAsGroup: &p.user.gid, FSGroup: &p.user.gid,
				// Otherwise each resume would walk the workspace, and change every file's mode.
				FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
				SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		},
	}
	for _, name := range p.opts.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, t := range p.opts.Tolerations {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect),
		})
	}
	return pod, nil
}

func (p *Provider) container(shape sandbox.Shape) corev1.Container {
	milliCPUs := int64(math.Round(shape.CPUs * 1000))
	return corev1.Container{
		Name: "sandbox", Image: shape.Image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{"/bin/sh", "-c", idle}, WorkingDir: "/",
		Env: []corev1.EnvVar{
			{Name: "HOME", Value: string(workspace.Root)},
			// The folder itself is root's, and git refuses a repository in another user's.
			{Name: "GIT_CONFIG_COUNT", Value: "1"},
			{Name: "GIT_CONFIG_KEY_0", Value: "safe.directory"},
			{Name: "GIT_CONFIG_VALUE_0", Value: string(workspace.Root)},
		},
		VolumeMounts: []corev1.VolumeMount{
			// A folder of the volume, whose top may hold a lost+found.
			{Name: "workspace", MountPath: string(workspace.Root), SubPath: "workspace"},
			// The sandbox's user could not make the link in the image's own.
			{Name: "home", MountPath: path.Dir(process.Home)},
		},
		Resources: corev1.ResourceRequirements{
			// The guest stops a writer first. The kubelet's limit evicts the whole Pod.
			Limits:   resources(milliCPUs, shape.Memory, 2*shape.Disk),
			Requests: resources(max(milliCPUs/cpuShare, 1), shape.Memory/memoryShare, shape.Disk/scratchShare),
		},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func resources(milliCPUs, memory, scratch int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPUs, resource.DecimalSI),
		corev1.ResourceMemory: bytesOf(memory), corev1.ResourceEphemeralStorage: bytesOf(scratch),
	}
}

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// unlessEmpty leaves a class out, which means the default one. An empty name would mean none.
func unlessEmpty(name string) *string {
	if name == "" {
		return nil
	}
	return &name
}
