package kubetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
)

// Image holds the same files as on a test's Docker engine.
const Image = dockertest.Image

// Import gives the node an image, made of tars of its files. The name needs a tag.
func (c *Cluster) Import(t testing.TB, name string, layers ...[]byte) {
	t.Helper()
	files := fstest.MapFS{}
	var names, digests []string
	for i, layer := range layers {
		names, digests = append(names, fmt.Sprint(i, ".tar")), append(digests, fmt.Sprintf("%q", fmt.Sprintf("sha256:%x", sha256.Sum256(layer))))
		files[names[i]] = &fstest.MapFile{Data: layer}
	}
	// Its command lets it serve as the container that holds each Pod's namespaces.
	files["config.json"] = &fstest.MapFile{Data: fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%s]},
		"config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["sleep", "1000000"]}}`, runtime.GOARCH, strings.Join(digests, ","))}
	files["manifest.json"] = &fstest.MapFile{Data: fmt.Appendf(nil, `[{"RepoTags": [%q], "Config": "config.json", "Layers": ["%s"]}]`, name, strings.Join(names, `","`))}
	c.run(t, bytes.NewReader(dockertest.Pack(t, files)), "ctr", "--address", c.at("containerd.sock"), "--connect-timeout", patience.String(), "--namespace", "k8s.io", "images", "import", "-")
}
