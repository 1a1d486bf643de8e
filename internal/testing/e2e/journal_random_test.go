package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/testing/randomshell"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// fileTree describes each path by its mode and content.
type fileTree map[string]string

func (tree fileTree) add(name string, mode fs.FileMode, content string) {
	if name = path.Clean(name); name != "." {
		tree[name] = fmt.Sprint(mode, " ", content)
	}
}

func (tree fileTree) differences(other fileTree) (lines []string) {
	all := maps.Clone(tree)
	maps.Copy(all, other)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if tree[name] != other[name] {
			lines = append(lines, fmt.Sprintf("%s: %q, not %q", name, tree[name], other[name]))
		}
	}
	return lines
}

// savesEachRandomStep has each command end by taking a copy, so that the next can follow with no pause.
func (a api) savesEachRandomStep(chat string, seed uint64) {
	const steps = 60
	commands := randomshell.New(seed, "/tmp/mapper")
	var lines []string
	var copies []fileTree
	for range steps {
		line := commands.Next() + "; tar czf - . | base64"
		packed, _ := a.shell(chat, line)
		lines = append(lines, line)
		copies = append(copies, a.unpackCopy(packed))
	}
	// This removal lasts through a tick of Docker's init, which is no suspect.
	a.shell(chat, "echo gone > gone")
	a.shell(chat, "rm gone; sleep 1.1")
	a.shell(chat, "echo last > last")
	testenv.Eventually(a.t, patience, "the steps to be saved", func() bool { return len(a.blame(chat, "last")) > 0 })

	var saved fileTree
	next := 0
	for _, step := range a.savedSteps(chat) {
		if step.Checkpoint != "" {
			saved = a.checkpointTree(chat, step.Checkpoint)
		}
		if step.Shared || step.Kind == "background" {
			a.t.Fatalf("seed %d: nothing else was writing, but %+v", seed, step)
		}
		if next < steps && step.Text == lines[next] {
			if wrong := saved.differences(copies[next]); len(wrong) > 0 {
				a.t.Fatalf("seed %d: after step %d, %s, its checkpoint has %q", seed, next, step.Text, wrong)
			}
			next++
		}
	}
	if next != steps {
		a.t.Errorf("only %d steps were found", next)
	}
}

func (a api) unpackCopy(packed string) fileTree {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	must(a.t, err)
	tree := fileTree{}
	for in := tar.NewReader(unzipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return tree
		}
		must(a.t, err)
		content, err := io.ReadAll(in)
		must(a.t, err)
		tree.add(header.Name, header.FileInfo().Mode(), string(content)+header.Linkname)
		if header.Typeflag == tar.TypeLink {
			tree[path.Clean(header.Name)] = tree[path.Clean(header.Linkname)]
		}
	}
}

func (a api) checkpointTree(chat, id string) fileTree {
	data := []byte(a.call("GET", sessionPath(chat)+"/zip?path=/workspace&archive="+id, ""))
	in, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(a.t, err)
	tree := fileTree{}
	for _, file := range in.File {
		member, err := file.Open()
		must(a.t, err)
		content, err := io.ReadAll(member)
		must(a.t, err)
		tree.add(strings.TrimPrefix(file.Name, "workspace/"), file.Mode(), string(content))
	}
	return tree
}
