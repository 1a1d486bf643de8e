package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// serverLayer has the binary and its guest where the Dockerfile puts them, with the
// libraries that a test's build is linked to.
func serverLayer(t *testing.T) []byte {
	server, err := binary()
	must(t, err)
	guest := "sandboard-guest-linux-" + runtime.GOARCH
	sources := map[string]string{"usr/local/bin/dashboard": server, "usr/local/bin/" + guest: filepath.Join(buildDir, guest)}
	linked, _ := exec.Command("ldd", server).Output() // It fails for a static binary.
	for word := range strings.FieldsSeq(string(linked)) {
		if inImage, isPath := strings.CutPrefix(word, "/"); isPath {
			sources[inImage] = word
		}
	}
	files := fstest.MapFS{}
	for name, source := range sources {
		content, err := os.ReadFile(source)
		must(t, err)
		files[name] = &fstest.MapFile{Mode: 0o755, Data: content}
	}
	return dockertest.Pack(t, files)
}

func installsTheChart(t *testing.T, cluster *kubetest.Cluster) {
	const image, chat = "sandboard.invalid/server:test", "acme/chat"
	cluster.Import(t, image, dockertest.Layer(t), serverLayer(t))
	s3 := s3test.Start(t)
	database, err := url.Parse(dbtest.PostgresURL(t))
	must(t, err)
	postgres := cluster.Expose(t, "unix", filepath.Join(database.Query().Get("host"), ".s.PGSQL.5432"))
	cluster.Create(t, fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: ops, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: v1
kind: Secret
metadata: {name: sandboard, namespace: ops}
stringData:
  SANDBOARD_DATABASE: postgres://sandboard@%s%s
  SANDBOARD_ADMIN_TOKEN: %s
  SANDBOARD_SECRET_KEY: %s
  S3_ACCESS_KEY: %s
  S3_SECRET_KEY: %s`, postgres, database.Path, adminToken, strings.Repeat("key", 12), s3.AccessKey, s3.SecretKey))
	values := filepath.Join(t.TempDir(), "values.yaml")
	must(t, os.WriteFile(values, fmt.Appendf(nil, `
image: %s
s3: {endpoint: "http://%s", bucket: %s, region: %s}
sandboxes: {provider: {image: %q, memory: 256MiB}}
config: {archives: {exclude: [node_modules]}}`,
		image, cluster.Expose(t, "tcp", strings.TrimPrefix(s3.Endpoint, "http://")), s3.Bucket, s3.Region, kubetest.Image), 0o600))
	cluster.Helm(t, "install", "board", kubetest.Chart(t), "--namespace", "ops", "--values", "../../../deploy/helm/production.yaml", "--values", values)
	routes := cluster.Kubectl(t, "get", "ingress", "board", "--namespace", "ops", "--output", "jsonpath={range .spec.rules[*]}{.host} {.http.paths[0].backend.service.port.name};{end}")
	if routes != "ops.example.com http;*.previews.example.net http;*.e2b.example.net e2b;" {
		t.Errorf("the Ingress routes %s", routes)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Kubectl(t, "get", "pods,events", "--namespace", "ops"))
			t.Log(cluster.Kubectl(t, "logs", "--namespace", "ops", "--selector", "app.kubernetes.io/name=sandboard"))
		}
	})

	var addresses []string
	ops := cluster.Client(t, "ops")
	testenv.Eventually(t, 2*patience, "two replicas to pass their probes", func() bool {
		addresses = nil
		must(t, ops.Pods.Each(t.Context(), "", func(pod *corev1.Pod) {
			if statuses := pod.Status.ContainerStatuses; len(statuses) == 1 && statuses[0].Ready {
				addresses = append(addresses, pod.Status.PodIP+":8080")
			}
		}))
		return len(addresses) == 2
	})
	one, other := api{t, "http://" + cluster.Forward(t, addresses[0])}, api{t, "http://" + cluster.Forward(t, addresses[1])}
	id := one.begin(chat, "{}", "a.txt", "written at one")
	if out, _ := other.shell(chat, "cat a.txt"); out != "written at one" {
		t.Errorf("the other replica's command printed %q", out)
	}
	saved := ask[struct{ ID string }](one, "POST", sessionPath(chat)+"/checkpoints", "{}").ID
	if got := other.call("GET", filePath(chat, "a.txt")+"&archive="+saved, ""); got != "written at one" {
		t.Errorf("the other replica's checkpoint holds %q", got)
	}
	if link := cluster.Kubectl(t, "exec", "--namespace", "ops", "deploy/board", "--", "dashboard", "sign-in-link"); !strings.Contains(link, "https://ops.example.com/") {
		t.Errorf("the command in the chart's notes printed %q", link)
	}

	// Workspaces outlive an uninstall, and so does the policy, which selects their Pods.
	cluster.Helm(t, "uninstall", "board", "--namespace", "ops")
	selector := cluster.Kubectl(t, "get", "networkpolicy", "board", "--namespace", "board-sandboxes", "--output", "jsonpath={.spec.podSelector.matchExpressions[0].key}")
	left := cluster.Kubectl(t, "get", "pods,pvc", "--namespace", "board-sandboxes", "--selector", selector, "--output", "name")
	if !strings.Contains(left, "pod/"+id+"\n") || !strings.Contains(left, "persistentvolumeclaim/"+id+"\n") {
		t.Errorf("the policy's selector %q finds %q", selector, left)
	}
}
