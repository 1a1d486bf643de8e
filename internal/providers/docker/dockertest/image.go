package dockertest

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// Image holds busybox and a user named agent, with id 1000. Its registry is a
// name that can never resolve, so no mistake pulls it from anywhere.
const Image = "sandboard.invalid/busybox:test"

// Layer returns the files of [Image] as a tar, without some of its programs.
func Layer(t testing.TB, without ...string) []byte {
	t.Helper()
	return Pack(t, busybox(t, without))
}

// LayerWith is like [Layer], with more files.
func LayerWith(t testing.TB, more fstest.MapFS) []byte {
	t.Helper()
	files := busybox(t, nil)
	maps.Copy(files, more)
	return Pack(t, files)
}

// GNULayer is like [Layer], with this machine's dash, coreutils, find and tar in
// place of busybox's, as in an image based on Debian.
func GNULayer(t testing.TB) []byte {
	t.Helper()
	files := busybox(t, nil)
	for _, name := range strings.Fields("dash cat chmod dd find id mkdir mv readlink rm sleep stat tail tar") {
		addProgram(t, files, "bin/"+name, testenv.Program(t, name, "apt-get install dash coreutils findutils tar"))
	}
	files["bin/sh"] = link("dash")
	return Pack(t, files)
}

// PythonLayer is like [Layer], with this machine's Python and its standard library, and no package.
func PythonLayer(t testing.TB) []byte {
	t.Helper()
	return Pack(t, withPython(t))
}

// PythonLayerWith is like [PythonLayer], with more files.
func PythonLayerWith(t testing.TB, more fstest.MapFS) []byte {
	t.Helper()
	files := withPython(t)
	maps.Copy(files, more)
	return Pack(t, files)
}

// PipLayer is like [PythonLayer], with pip and TLS.
func PipLayer(t testing.TB) []byte {
	t.Helper()
	files := withPython(t)
	testenv.Program(t, "/usr/bin/pip", "apt-get install python3-pip")
	addFolder(t, files, pythonSays(t, "import os, pip; print(os.path.dirname(pip.__file__), end='')"))
	ssl := pythonSays(t, "import _ssl; print(_ssl.__file__, end='')")
	addProgram(t, files, ssl[1:], ssl)
	return Pack(t, files)
}

func pythonSays(t testing.TB, code string) string {
	t.Helper()
	said, err := exec.Command("/usr/bin/python3", "-I", "-c", code).Output()
	must(t, err)
	return string(said)
}

func withPython(t testing.TB) fstest.MapFS {
	t.Helper()
	files := busybox(t, nil)
	python := testenv.Program(t, "/usr/bin/python3", "apt-get install python3")
	addProgram(t, files, "usr/bin/python3", python)
	addFolder(t, files, pythonSays(t, "import os; print(os.path.dirname(os.__file__), end='')"))
	return files
}

func addFolder(t testing.TB, files fstest.MapFS, folder string) {
	t.Helper()
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "test" || strings.HasPrefix(entry.Name(), "config-")):
			return fs.SkipDir
		case entry.Type().IsRegular():
			files[path[1:]] = program(t, path)
		}
		return nil
	}))
}

// addProgram brings the libraries that it needs too.
func addProgram(t testing.TB, files fstest.MapFS, inImage, path string) {
	t.Helper()
	files[inImage] = program(t, path)
	needs, err := exec.Command("ldd", path).Output()
	must(t, err)
	for library := range strings.FieldsSeq(string(needs)) {
		if inImage, isPath := strings.CutPrefix(library, "/"); isPath {
			files[inImage] = program(t, library)
		}
	}
}

func busybox(t testing.TB, without []string) fstest.MapFS {
	t.Helper()
	path := testenv.Program(t, "busybox", "apt-get install busybox-static")
	applets, err := exec.Command(path, "--list").Output()
	must(t, err)
	files := fstest.MapFS{
		"bin":        {Mode: fs.ModeDir | 0o755},
		"etc":        {Mode: fs.ModeDir | 0o755},
		"tmp":        {Mode: fs.ModeDir | fs.ModeSticky | 0o777},
		"etc/passwd": {Mode: 0o644, Data: []byte("root:x:0:0::/:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n")},
		"etc/group":  {Mode: 0o644, Data: []byte("root:x:0:\nagent:x:1000:\n")},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if !slices.Contains(without, applet) {
			files["bin/"+applet] = link("busybox")
		}
	}
	files["bin/busybox"] = program(t, path)
	return files
}

func program(t testing.TB, path string) *fstest.MapFile {
	t.Helper()
	binary, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	// Python uses a compiled file only if its source has kept its date.
	return &fstest.MapFile{Mode: 0o755, Data: binary, ModTime: info.ModTime()}
}

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Mode: fs.ModeSymlink | 0o777, Data: []byte(target)}
}

// Pack returns files as a tar.
func Pack(t testing.TB, files fs.FS) []byte {
	t.Helper()
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	must(t, w.AddFS(files))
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
