package kubetest

import (
	"context"
	"io"
	"os"
	"os/exec"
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

func (c *Cluster) writeKubeconfig(t testing.TB, path, server, namespace, token string) {
	t.Helper()
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: "https://" + server, CertificateAuthorityData: c.authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	}, path))
}
