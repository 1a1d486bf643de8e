// Package kubetest runs a private Kubernetes cluster of one node, with real Pods, for
// tests. It has its own mounts, processes and network, so any number can run at once.
// The test stays outside, and reaches the API server on its own loopback.
package kubetest

import (
	"bytes"
	"crypto/rand"
	"embed"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubeapi"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const patience = 3 * time.Minute

// Addresses inside the cluster's network, which has no link to any other.
const (
	nodeName = "only"
	nodeIP   = "172.30.0.1"
	// serviceIP is where Pods look for the API server. With no kube-proxy, the node answers there itself.
	serviceIP = "172.31.0.1"
	apiInside = "127.0.0.1:443"
)

var (
	//go:embed node.sh
	nodeScript string
	//go:embed settings/*
	settings embed.FS
)

// Cluster is a running cluster that has [Image].
type Cluster struct {
	// Admin is the path of a kubeconfig that may do anything.
	Admin string

	dir string
	// server is the API server's address in the test's network, and authority its certificate.
	server    string
	authority []byte
	// pid is that of a process in the cluster's network.
	pid    int
	exited chan struct{}
}

// Start starts a cluster, and removes it with all that it holds when the test ends.
// That takes several seconds of a whole core, so let subtests share one.
func Start(t testing.TB) *Cluster {
	t.Helper()
	plugins := needPrograms(t)
	// Not t.TempDir: the path of a socket must be short.
	dir, err := os.MkdirTemp("/tmp", "sbkube")
	must(t, err)
	c := &Cluster{dir: dir, Admin: filepath.Join(dir, "admin.kubeconfig"), exited: make(chan struct{})}
	token := rand.Text()
	c.writeSettings(t, plugins, token)
	c.launch(t)
	c.await(t, "containerd", func() bool { return c.has("containerd.sock") })
	pid, err := os.ReadFile(c.at("pid"))
	must(t, err)
	c.pid, err = strconv.Atoi(strings.TrimSpace(string(pid)))
	must(t, err)
	c.server = c.Forward(t, apiInside)
	c.writeKubeconfig(t, c.Admin, c.server, "default", token)
	c.Import(t, Image, dockertest.Layer(t))

	admin := c.Client(t, "")
	nodes := kubeapi.NewKind[corev1.Node, corev1.NodeList](admin, "nodes")
	c.await(t, "the API server", func() bool { return c.has("ready") })
	c.supplyVolumes(t, admin)
	c.await(t, "the node", func() bool {
		node, err := nodes.Get(t.Context(), nodeName, metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(node.Status.Conditions, func(is corev1.NodeCondition) bool {
			return is.Type == corev1.NodeReady && is.Status == corev1.ConditionTrue
		})
	})
	return c
}

// needPrograms returns the folder of the network plugins.
func needPrograms(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Missing(t, "a private Kubernetes cluster needs root on Linux")
	}
	for _, name := range []string{"containerd", "ctr", "runc", "ip", "unshare", "curl"} {
		testenv.Program(t, name, "apt-get install containerd runc iproute2 util-linux curl")
	}
	const conda = "install conda-forge's kubernetes, kubernetes-helm, etcd and cni-plugins in one environment"
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"} {
		testenv.Program(t, name, conda)
	}
	kubelet, err := filepath.EvalSymlinks(testenv.Program(t, "kubelet", conda))
	must(t, err)
	for _, dir := range []string{filepath.Join(kubelet, "..", "..", "lib", "cni"), "/usr/lib/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir
		}
	}
	testenv.Missing(t, "the CNI plugins were not found: "+conda)
	return ""
}

func (c *Cluster) at(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) has(name string) bool {
	_, err := os.Stat(c.at(name))
	return err == nil
}

func (c *Cluster) writeSettings(t testing.TB, plugins, token string) {
	files, err := template.ParseFS(settings, "settings/*")
	must(t, err)
	for _, file := range files.Templates() {
		var text bytes.Buffer
		must(t, file.Execute(&text, struct{ Dir, Cgroup, Plugins, NodeIP, Image, Token string }{c.dir, filepath.Base(c.dir), plugins, nodeIP, Image, token}))
		must(t, os.WriteFile(c.at(file.Name()), text.Bytes(), 0o600))
	}
	var key []byte
	c.authority, key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.ParseIP(serviceIP)}, nil)
	must(t, err)
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	for name, content := range map[string][]byte{"server.crt": c.authority, "server.key": key, "signing.key": signing} {
		must(t, os.WriteFile(c.at(name), content, 0o600))
	}
	c.writeKubeconfig(t, c.at("inside.kubeconfig"), apiInside, "default", token)
}

// launch starts node.sh, which ends when its standard input closes: also if the test is killed.
func (c *Cluster) launch(t testing.TB) {
	log, err := os.Create(c.at("node.log"))
	must(t, err)
	defer log.Close()
	node := exec.Command("/bin/sh", c.at("node.sh"))
	must(t, os.WriteFile(c.at("node.sh"), []byte(nodeScript), 0o600))
	node.Dir, node.Stdout, node.Stderr = c.dir, log, log
	node.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "NODE=" + nodeName, "NODE_IP=" + nodeIP, "SERVICE_IP=" + serviceIP}
	// Out of reach of a terminal's Ctrl-C, so that it lives to clean up.
	node.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leash, err := node.StdinPipe()
	must(t, err)
	must(t, node.Start())
	go func() {
		_ = node.Wait() // The logs say more than the status.
		close(c.exited)
	}()
	t.Cleanup(func() {
		_ = leash.Close()
		select {
		case <-c.exited:
			if !node.ProcessState.Success() {
				t.Errorf("the cluster in %s was not cleaned up: %s", c.dir, node.ProcessState)
			}
		case <-time.After(patience):
			t.Errorf("the cluster in %s did not stop", c.dir)
		}
	})
}

// await shows the end of each log if the cluster does not get there.
func (c *Cluster) await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if testenv.Within(patience, func() bool { return c.has("died") || holds() }) && !c.has("died") {
		return
	}
	logs, _ := filepath.Glob(c.at("*.log"))
	for _, path := range logs {
		said, _ := os.ReadFile(path)
		t.Logf("%s ends:\n%s", filepath.Base(path), said[max(len(said)-2000, 0):])
	}
	t.Fatalf("gave up waiting for %s", what)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
