package kubetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
)

// Namespace is one for sandboxes, as the chart makes it: it enforces restricted Pod Security.
type Namespace struct {
	// Name is also that of its role, the role's binding, and the service account in "default".
	Name string
	// Kubeconfig is the path of one with the chart's role, whose context names the namespace.
	Kubeconfig string
	// Admin acts behind the provider's back.
	Admin *kubeapi.Client
}

// Namespace makes a new one, which lasts as long as the cluster.
func (c *Cluster) Namespace(t testing.TB) Namespace {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:8])
	n := Namespace{Name: name, Kubeconfig: c.at(name + ".kubeconfig"), Admin: c.Client(t, name)}
	c.Create(t, c.Helm(t, "template", name, Chart(t), "--show-only", "templates/namespace.yaml", "--show-only", "templates/rbac.yaml",
		"--set", "sandboxes.namespace="+name+",image=unused,publicURL=unused,s3.endpoint=unused,s3.bucket=unused"))
	c.writeKubeconfig(t, n.Kubeconfig, c.server, name, strings.TrimSpace(c.Kubectl(t, "create", "token", name, "--duration", "24h")))

	config, _, err := kubeapi.Load(n.Kubeconfig)
	must(t, err)
	server, err := kubeapi.New(config, name)
	must(t, err)
	accounts := kubeapi.NewKind[corev1.ServiceAccount, corev1.ServiceAccountList](n.Admin, "serviceaccounts")
	c.await(t, "the role, and the account that Pods run as", func() bool {
		_, refused := server.Pods.List(t.Context(), metav1.ListOptions{})
		account, _ := accounts.Find(t.Context(), "default")
		return refused == nil && account != nil
	})
	return n
}

// Provider returns an entry of the configuration's providers list. More settings are written as "key: value".
func (n Namespace) Provider(name string, more ...string) string {
	return fmt.Sprintf("  - {name: %s, type: kubernetes, image: %q, kubeconfig: %q, %s}\n", name, Image, n.Kubeconfig, strings.Join(more, ", "))
}

// Contents returns the names of all Pods and claims, even those that are being deleted.
func (n Namespace) Contents(t testing.TB) (names []string) {
	t.Helper()
	ctx := context.Background()
	must(t, n.Admin.Pods.Each(ctx, "", func(pod *corev1.Pod) { names = append(names, "pod "+pod.Name) }))
	must(t, n.Admin.Claims.Each(ctx, "", func(claim *corev1.PersistentVolumeClaim) { names = append(names, "claim "+claim.Name) }))
	return names
}

// Chart returns the folder of the project's Helm chart.
func Chart(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		chart := filepath.Join(dir, "deploy", "helm", "sandboard")
		// Go's test cache notices only the files that the test itself looks at.
		if filepath.WalkDir(chart, func(path string, _ fs.DirEntry, _ error) error {
			_, err := os.Stat(path)
			return err
		}) == nil {
			return chart
		}
	}
	t.Fatal("deploy/helm/sandboard was not found above the working folder")
	return ""
}
