package tarstream_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandboard/sandboard/internal/providers/tarstream"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

type item struct {
	workspace.Entry
	content string
}

var noon = time.Unix(1_700_000_000, 0)

func file(path, content string) item {
	return item{workspace.Entry{Path: workspace.Path(path), Type: workspace.TypeFile, Size: int64(len(content)), Mode: 0o640, Modified: noon}, content}
}

func dir(path string) item {
	return item{Entry: workspace.Entry{Path: workspace.Path(path), Type: workspace.TypeDir, Mode: 0o750, Modified: noon}}
}

func link(path, target string) item {
	return item{Entry: workspace.Entry{
		Path: workspace.Path(path), Type: workspace.TypeSymlink, Target: target, Size: int64(len(target)), Mode: 0o777, Modified: noon,
	}}
}

func treeOf(items ...item) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		for _, it := range items {
			var content io.Reader
			if it.Type == workspace.TypeFile {
				content = strings.NewReader(it.content)
			}
			if err := visit(it.Entry, content); err != nil {
				return err
			}
		}
		return nil
	}
}

func collect(tree workspace.Tree, skip workspace.Path) (items []item, err error) {
	err = tree(func(entry workspace.Entry, content io.Reader) (err error) {
		var data []byte
		if content != nil {
			data, err = io.ReadAll(content)
		}
		items = append(items, item{entry, string(data)})
		if entry.Path == skip {
			return fs.SkipDir
		}
		return err
	})
	return items, err
}

func read(data []byte, top string) workspace.Tree {
	return tarstream.Read(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }, top)
}

func pack(t testing.TB, top string, items ...item) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := tarstream.Write(&out, treeOf(items...), top); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

var sample = []item{
	dir("/workspace/a"), file("/workspace/a.txt", "beside"), dir("/workspace/a/b"), file("/workspace/a/b/deep", "deep"),
	dir("/workspace/empty"), file("/workspace/nothing", ""), file("/workspace/-rf \"x\"\n\xff报告", "odd"),
	file("/workspace/"+strings.Repeat("n", 255), "long"), link("/workspace/out", "../../etc/"+strings.Repeat("t", 200)),
}

func TestATreeComesBackAsItWasWritten(t *testing.T) {
	for _, top := range []string{".", "workspace"} {
		if got, err := collect(read(pack(t, top, sample...), top), ""); err != nil || !slices.Equal(got, sample) {
			t.Errorf("under %q: got %v, %v", top, got, err)
		}
	}
}

func TestASkippedFolderHidesAllBelowIt(t *testing.T) {
	got, err := collect(read(pack(t, ".", sample[:5]...), "."), "/workspace/a")
	if want := []item{sample[0], sample[1], sample[4]}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestACutStreamNeverLooksWhole(t *testing.T) {
	whole := pack(t, ".", sample...)
	for size := 0; size < len(whole); size += 128 {
		if _, err := collect(read(whole[:size], "."), ""); err == nil {
			t.Errorf("%d of %d bytes passed for a whole stream", size, len(whole))
		}
	}
}

func TestAFailureAfterTheEndMarkerIsReported(t *testing.T) {
	failed := errors.New("tar: cannot open a file")
	_, err := collect(tarstream.Read(func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(pack(t, ".", sample...)), iotest.ErrReader(failed))), nil
	}, "."), "")
	if !errors.Is(err, failed) {
		t.Errorf("got %v", err)
	}
}

func TestStreamsThatLeaveTheWorkspaceAreRefused(t *testing.T) {
	out := tar.Header{Name: "./l", Typeflag: tar.TypeSymlink, Linkname: "/etc"}
	for name, headers := range map[string][]tar.Header{
		"dots":               {{Name: "./../x"}},
		"absolute":           {{Name: "/x"}},
		"through a link":     {out, {Name: "./l/x"}},
		"link, then folder":  {out, {Name: "./l/", Typeflag: tar.TypeDir}},
		"no parent":          {{Name: "./a/x"}},
		"root as a link":     {{Name: ".", Typeflag: tar.TypeSymlink, Linkname: "/"}},
		"hard link outwards": {{Name: "./x", Typeflag: tar.TypeLink, Linkname: "../etc/passwd"}},
	} {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for _, header := range headers {
			must(t, w.WriteHeader(&header))
		}
		must(t, w.Close())
		if _, err := collect(read(data.Bytes(), "."), ""); !errors.Is(err, tarstream.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTreesThatLeaveTheWorkspaceAreRefused(t *testing.T) {
	for _, items := range [][]item{
		{file("/etc/x", "")},
		{file("/workspace/../x", "")},
		{link("/workspace/l", "/etc"), file("/workspace/l/x", "")},
		{link("/workspace/l", "/etc/x"), file("/workspace/l", "")},
	} {
		if err := tarstream.Write(io.Discard, treeOf(items...), "."); !errors.Is(err, tarstream.ErrMalformed) {
			t.Errorf("%v: got %v", items, err)
		}
	}
}

func TestSendBlamesTheSideThatFailed(t *testing.T) {
	damaged, refused := errors.New("damaged"), errors.New("refused")
	err := tarstream.Send(func(func(workspace.Entry, io.Reader) error) error { return damaged }, ".",
		func(r io.Reader) error {
			if _, err := io.ReadAll(r); err == nil {
				t.Error("the upload saw a clean end")
			}
			return refused
		})
	if !errors.Is(err, damaged) {
		t.Errorf("a failing tree gave %v", err)
	}
	err = tarstream.Send(treeOf(sample...), ".", func(io.Reader) error { return refused })
	if !errors.Is(err, refused) {
		t.Errorf("a failing upload gave %v", err)
	}
}

func TestHardLinksFromRealTarProgramsBecomeFiles(t *testing.T) {
	root := t.TempDir()
	must(t, os.Mkdir(filepath.Join(root, "d"), 0o755))
	must(t, os.WriteFile(filepath.Join(root, "one"), []byte("thrice"), 0o644))
	must(t, os.WriteFile(filepath.Join(root, "d/pair"), []byte("twice"), 0o644))
	for name, same := range map[string]string{"two": "one", "d/three": "one", "pair": "d/pair"} {
		must(t, os.Link(filepath.Join(root, same), filepath.Join(root, name)))
	}
	want := map[string]string{"d": "", "one": "thrice", "two": "thrice", "d/three": "thrice", "pair": "twice", "d/pair": "twice"}
	for _, program := range [][]string{{"tar"}, {"busybox", "tar"}} {
		t.Run(program[0], func(t *testing.T) {
			path := testenv.Program(t, program[0], "install tar and busybox-static")
			data, err := exec.Command(path, append(program[1:], "-C", root, "-cf", "-", ".")...).Output()
			must(t, err)
			items, err := collect(read(data, "."), "")
			must(t, err)
			got := map[string]string{}
			for _, it := range items {
				got[it.Path.Rel()] = it.content
			}
			if !maps.Equal(got, want) {
				t.Errorf("got %v", got)
			}
		})
	}
}

func FuzzReadStaysInTheWorkspace(f *testing.F) {
	f.Add(pack(f, ".", sample[:4]...))
	f.Fuzz(func(t *testing.T, data []byte) {
		folders := map[workspace.Path]bool{workspace.Root: true}
		_ = read(data, ".")(func(entry workspace.Entry, _ io.Reader) error {
			if !entry.Path.Within(workspace.Root) || !folders[entry.Path.Parent()] {
				t.Errorf("visited %q", entry.Path)
			}
			folders[entry.Path] = entry.Type == workspace.TypeDir
			return nil
		})
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
