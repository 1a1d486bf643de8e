package kubetest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
)

// Client acts as the admin in a namespace, or with none on the whole cluster.
func (c *Cluster) Client(t testing.TB, namespace string) *kubeapi.Client {
	t.Helper()
	config, _, err := kubeapi.Load(c.Admin)
	must(t, err)
	client, err := kubeapi.New(config, namespace)
	must(t, err)
	return client
}

// Kubectl runs kubectl as the admin, and returns what it printed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.run(t, nil, "kubectl", args...)
}

// Create makes the objects of a manifest.
func (c *Cluster) Create(t testing.TB, manifest string) {
	t.Helper()
	c.run(t, strings.NewReader(manifest), "kubectl", "create", "--validate=false", "--filename", "-")
}

// Helm runs helm as the admin, and returns what it printed.
func (c *Cluster) Helm(t testing.TB, args ...string) string {
	t.Helper()
	return c.run(t, nil, "helm", args...)
}

// run inherits nothing but PATH, so that no program can find another cluster.
func (c *Cluster) run(t testing.TB, input io.Reader, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "KUBECONFIG=" + c.Admin}, input, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, output, stderr.String())
	}
	return string(output)
}

// Kubeconfig returns the path of one with no credentials, for a server that stands in for an API server.
func Kubeconfig(t testing.TB, url, namespace string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	writeKubeconfig(t, path, &clientcmdapi.Cluster{Server: url}, namespace, "")
	return path
}

func (c *Cluster) writeKubeconfig(t testing.TB, path, address, namespace, token string) {
	t.Helper()
	writeKubeconfig(t, path, &clientcmdapi.Cluster{Server: "https://" + address, CertificateAuthorityData: c.authority}, namespace, token)
}

func writeKubeconfig(t testing.TB, path string, cluster *clientcmdapi.Cluster, namespace, token string) {
	t.Helper()
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	}, path))
}
