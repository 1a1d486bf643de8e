package kubetest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
)

// Volumes is how many claims with no storage class can be bound at once.
const Volumes = 48

// supplyVolumes stands in for a provisioner: it replaces each volume that has been used.
func (c *Cluster) supplyVolumes(t testing.TB, admin *kubeapi.Client) {
	volumes := kubeapi.NewKind[corev1.PersistentVolume, corev1.PersistentVolumeList](admin, "persistentvolumes")
	life, end := context.WithCancel(context.Background())
	add := func() error {
		volume, err := c.newVolume()
		if err == nil {
			_, err = volumes.Create(life, volume, metav1.CreateOptions{})
		}
		return err
	}
	var supplying sync.WaitGroup
	t.Cleanup(func() {
		end()
		supplying.Wait()
	})
	for range Volumes {
		must(t, add())
	}
	supplying.Go(func() {
		replaced := map[string]bool{}
		for life.Err() == nil { // The server ends a watch now and then.
			_ = volumes.Changes(life, "", func(volume *corev1.PersistentVolume, _ bool) {
				if volume.Status.Phase == corev1.VolumeReleased && !replaced[volume.Name] {
					replaced[volume.Name] = add() == nil
				}
			})
			time.Sleep(50 * time.Millisecond)
		}
	})
}

// newVolume is like a new disk: it is root's, and has a lost+found. The kubelet gives
// a local volume to a Pod's fsGroup as it does a disk, which it does not do for a hostPath.
func (c *Cluster) newVolume() (*corev1.PersistentVolume, error) {
	dir, err := os.MkdirTemp(c.dir, "volume-")
	if err != nil {
		return nil, err
	}
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: filepath.Base(dir)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}, errors.Join(os.Chmod(dir, 0o755), os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
}
