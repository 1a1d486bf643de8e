package kubetest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
)

// VolumeNode is the node of one volume, as the scheduler sees it.
type VolumeNode struct {
	t       testing.TB
	cluster *Cluster
	label   string
}

// RemovableVolume adds one volume, whose name is also its storage class. It is tied to a label
// of the only node, so that taking the label away is like losing the volume's node.
func (c *Cluster) RemovableVolume(t testing.TB, name string) VolumeNode {
	t.Helper()
	node := VolumeNode{t: t, cluster: c, label: "volume-" + name}
	node.Return()
	volume, err := c.newVolume()
	must(t, err)
	volume.Name, volume.Spec.StorageClassName = name, name
	volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions = []corev1.NodeSelectorRequirement{
		{Key: node.label, Operator: corev1.NodeSelectorOpExists},
	}
	volumes := kubeapi.NewKind[corev1.PersistentVolume, corev1.PersistentVolumeList](c.Client(t, ""), "persistentvolumes")
	_, err = volumes.Create(t.Context(), volume, metav1.CreateOptions{})
	must(t, err)
	return node
}

// Leave leaves no node that can reach the volume.
func (n VolumeNode) Leave() { n.cluster.Kubectl(n.t, "label", "node", nodeName, n.label+"-") }

// Return brings the volume's node back.
func (n VolumeNode) Return() { n.cluster.Kubectl(n.t, "label", "node", nodeName, n.label+"=here") }
