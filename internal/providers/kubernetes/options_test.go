package kubernetes_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/providers/kubernetes"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func TestBadSettingsAreNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	empty := filepath.Join(t.TempDir(), "empty")
	must(t, os.WriteFile(empty, nil, 0o600))
	good := kubernetes.Options{Image: "python:3.13-slim", Kubeconfig: kubetest.Kubeconfig(t, "http://127.0.0.1:0", "sandboxes")}
	must(t, errOf(kubernetes.New(good)))

	type options = *kubernetes.Options
	tolerate := func(toleration kubernetes.Toleration) func(options) {
		return func(o options) { o.Tolerations = []kubernetes.Toleration{{Operator: "Exists"}, toleration} }
	}
	for want, spoil := range map[string]func(options){
		"image is required":          func(o options) { o.Image = "" },
		`image "Python 3"`:           func(o options) { o.Image = "Python 3" },
		"kubeconfig is required":     func(o options) { o.Kubeconfig = "" },
		"no such file":               func(o options) { o.Kubeconfig += ".missing" },
		"has no current context":     func(o options) { o.Kubeconfig = empty },
		`namespace: "My_Team"`:       func(o options) { o.Namespace = "My_Team" },
		`storage_class: "Fast SSD"`:  func(o options) { o.StorageClass = "Fast SSD" },
		`runtime_class: "gVisor"`:    func(o options) { o.RuntimeClass = "gVisor" },
		`pull_secrets[1]: ""`:        func(o options) { o.PullSecrets = []string{"a", ""} },
		`node_selector: "a b"`:       func(o options) { o.NodeSelector = map[string]string{"a b": "c"} },
		`node_selector.pool: "a,b"`:  func(o options) { o.NodeSelector = map[string]string{"pool": "a,b"} },
		`pod_labels: "a b"`:          func(o options) { o.PodLabels = map[string]string{"a b": "c"} },
		`pod_labels.team: "a b"`:     func(o options) { o.PodLabels = map[string]string{"team": "a b"} },
		`"sandboard.digest" is not`:  func(o options) { o.PodLabels = map[string]string{"sandboard.digest": "0"} },
		`"sandboard.tenant" is not`:  func(o options) { o.PodAnnotations = map[string]string{"sandboard.tenant": "a"} },
		"the limit is 128 KiB":       func(o options) { o.PodAnnotations = map[string]string{"a": strings.Repeat("b", 128<<10)} },
		"memory is 512 bytes":        func(o options) { o.Memory = 512 },
		"disk is 10 bytes":           func(o options) { o.Disk = 10 },
		"cpus is NaN":                func(o options) { o.CPUs = math.NaN() },
		"cpus is +Inf":               func(o options) { o.CPUs = math.Inf(1) },
		"start_timeout is 1h":        func(o options) { o.StartTimeout = time.Hour },
		`user is "0"`:                func(o options) { o.User = "0" },
		`user is "agent"`:            func(o options) { o.User = "agent" },
		`user is "1000:"`:            func(o options) { o.User = "1000:" },
		"tolerations[1].key is":      tolerate(kubernetes.Toleration{Value: "a"}),
		"tolerations[1].operator":    tolerate(kubernetes.Toleration{Key: "a", Operator: "exists"}),
		"tolerations[1].value does":  tolerate(kubernetes.Toleration{Key: "a", Operator: "Exists", Value: "b"}),
		"tolerations[1].effect must": tolerate(kubernetes.Toleration{Key: "a", Effect: "Never"}),
	} {
		opts := good
		spoil(&opts)
		says(t, errOf(kubernetes.New(opts)), want)
	}
	says(t, kubernetes.CheckShape(sandbox.Shape{Memory: 1 << 20}), "memory")
}
