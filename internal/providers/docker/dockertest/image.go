package dockertest

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/testenv"
)

// Image holds busybox and a user named agent, with id 1000. Its registry is a
// name that can never resolve, so no mistake pulls it from anywhere.
const Image = "sandboard.invalid/busybox:test"

// Layer returns the files of [Image] as a tar, without some of its programs.
func Layer(t testing.TB, without ...string) []byte {
	t.Helper()
	path := testenv.Program(t, "busybox", "apt-get install busybox-static")
	binary, err := os.ReadFile(path)
	must(t, err)
	applets, err := exec.Command(path, "--list").Output()
	must(t, err)

	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	add := func(header tar.Header, content []byte) {
		header.Size = int64(len(content))
		must(t, w.WriteHeader(&header))
		_, err := w.Write(content)
		must(t, err)
	}
	add(tar.Header{Name: "bin/", Mode: 0o755}, nil)
	add(tar.Header{Name: "etc/", Mode: 0o755}, nil)
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, nil)
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n"))
	add(tar.Header{Name: "etc/group", Mode: 0o644}, []byte("root:x:0:\nagent:x:1000:\n"))
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, binary)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" && !slices.Contains(without, applet) {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox", Mode: 0o777}, nil)
		}
	}
	must(t, w.Close())
	return layer.Bytes()
}

// Import makes an image from a tar of its files.
func (e *Engine) Import(t testing.TB, name string, layer []byte) {
	t.Helper()
	source := client.ImageImportSource{Source: bytes.NewReader(layer), SourceName: "-"}
	progress, err := e.Client.ImageImport(context.Background(), source, name, client.ImageImportOptions{})
	must(t, err)
	defer progress.Close()
	said, err := io.ReadAll(progress)
	must(t, err)
	if _, err := e.Client.ImageInspect(context.Background(), name); err != nil {
		t.Fatalf("import %s: %v: %s", name, err, said)
	}
}
