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
	c.addVolume(t, volume)
	return node
}

// Volume adds an ordinary volume of a storage class.
func (c *Cluster) Volume(t testing.TB, class string) {
	t.Helper()
	volume, err := c.newVolume()
	must(t, err)
	volume.Spec.StorageClassName = class
	c.addVolume(t, volume)
}

func (c *Cluster) addVolume(t testing.TB, volume *corev1.PersistentVolume) {
	t.Helper()
	volumes := kubeapi.NewKind[corev1.PersistentVolume, corev1.PersistentVolumeList](c.Client(t, ""), "persistentvolumes")
	_, err := volumes.Create(t.Context(), volume, metav1.CreateOptions{})
	must(t, err)
}

// Leave leaves no node that can reach the volume.
func (n VolumeNode) Leave() { n.cluster.Kubectl(n.t, "label", "node", nodeName, n.label+"-") }

// Return brings the volume's node back.
func (n VolumeNode) Return() { n.cluster.Kubectl(n.t, "label", "node", nodeName, n.label+"=here") }
