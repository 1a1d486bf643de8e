package docker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/providers/docker"
	"github.com/sandboard/sandboard/internal/providers/docker/dockertest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestFiles(t *testing.T) {
	scenarios{
		"are read in any state, which stays":      areReadInAnyState,
		"are read when the sandbox itself cannot": areReadDespiteTheSandbox,
		"survive a slow download and a pause":     surviveSlowDownloads,
		"are packed whole across a pause":         arePackedAcrossAPause,
		"are read when no guest can start":        areReadWithoutAGuest,
		"may have any byte in their names":        takeAnyName,
		"are restored as the sandbox's user":      areRestoredAsTheUser,
		"stay whole when the dashboard hangs up":  stayWhole,
		"may be sockets, which are only noted":    noteSockets,
	}.run(t)
}

const sampleFiles = `mkdir -p sub/deep; printf 0123456789 >log; ln log sub/twin; ln log twin; mkfifo pipe
ln -s /workspace/sub in; ln -s /etc out; ln -s ../../etc/absent sub/up; ln -s loop loop; ln -s absent dangling`

func expectSampleFiles(b box) {
	t := b.t
	t.Helper()
	var got []string
	for _, entry := range b.list(workspace.Root) {
		if got = append(got, entry.Path.Rel()+":"+string(entry.Type)); entry.Type == workspace.TypeFile {
			equal(t, "size", entry.Size, 10)
		}
	}
	equal(t, "listing", strings.Join(got, " "), "dangling:symlink in:symlink log:file loop:symlink out:symlink pipe:other sub:dir twin:file")
	equal(t, "through a link", b.list(at("in"))[0].Path, at("in/deep"))
	equal(t, "range", b.read("in/twin", 3, 4), "3456")
	link, err := b.Stat(t.Context(), at("in/up"))
	must(t, err)
	equal(t, "target", link.Target, "../../etc/absent")
	for rel, want := range map[string]errs.Code{
		"out/passwd": errs.CodeInvalid, "sub/up": errs.CodeInvalid, "loop": errs.CodeInvalid,
		"pipe": errs.CodeInvalid, "dangling": errs.CodeFileNotFound,
	} {
		_, err := b.Open(t.Context(), at(rel))
		equal(t, rel, errs.CodeOf(err), want)
	}
	saved := b.export()
	equal(t, "entries saved", len(saved), 11)
	equal(t, "hard links saved", saved["log"].Content+saved["twin"].Content+saved["sub/twin"].Content, strings.Repeat("0123456789", 3))
}

func areReadInAnyState(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{User: "1234:1234"})
	b.sh(sampleFiles)
	for _, state := range []sandbox.State{sandbox.StateRunning, sandbox.StatePaused, sandbox.StateStopped} {
		b.become(state)
		equal(t, "file while "+string(state), b.read("log", 8, 100), "89")
		b.expectState(state)
	}
	b.become(sandbox.StateDead)
	expectSampleFiles(b)
	if err := b.p.Resume(t.Context(), b.id); err == nil || errors.Is(err, sandbox.ErrGone) {
		t.Errorf("resuming a volume with no container: %v", err)
	}
	b.expectState(sandbox.StateDead)
	found := listed(t, b.p, sandbox.Digest(b.labels[sandbox.LabelDigest]))
	if len(found) != 1 || found[b.id].State != sandbox.StateDead || !maps.Equal(found[b.id].Labels, b.labels) {
		t.Errorf("listed: %+v", found)
	}
	must(t, b.p.Delete(t.Context(), b.id))
	equal(t, "what is left", len(b.parts()), 0)
}

func areReadDespiteTheSandbox(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.p.SetReaderIdle(time.Second)
	b.sh("mkdir shut; echo secret >shut/file; chmod 0 shut/file shut")
	equal(t, "a file of mode 0", b.export()["shut/file"].Content, "secret\n")
	equal(t, "a folder of mode 0", len(b.list(at("shut"))), 1)
	testenv.Eventually(t, patience, "the idle reader left", func() bool { return len(b.parts()) == 2 })
	b.sh("rm /bin/sh")
	equal(t, "a sandbox with no shell", b.read("shut/file", 0, 6), "secret")
}

func surviveSlowDownloads(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	want := make([]byte, 0, 24<<20)
	for n := 0; len(want) < 23<<20; n++ {
		want = fmt.Appendln(want, n)
	}
	_, err := b.Write(t.Context(), at("big"), bytes.NewReader(want))
	must(t, err)
	big, head := b.stream("big", 0, math.MaxInt64), make([]byte, 1<<20)
	_, err = io.ReadFull(big, head)
	must(t, err)
	equal(t, "a command meanwhile", b.sh("echo free"), "free")
	must(t, b.p.Pause(t.Context(), b.id))
	rest, err := io.ReadAll(big)
	must(t, err)
	equal(t, "the long download is whole", bytes.Equal(append(head, rest...), want), true)
	b.expectState(sandbox.StatePaused)

	big = b.stream("big", 0, math.MaxInt64)
	must(t, b.p.Delete(t.Context(), b.id))
	if _, err := io.ReadAll(big); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("a download from a deleted sandbox ended with %v", err)
	}
}

func noteSockets(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.sh("mkdir run; echo kept >run/file")
	// Busybox cannot make a socket, so it is put in the volume from outside.
	volume, err := engine.Client.VolumeInspect(t.Context(), string(b.id), client.VolumeInspectOptions{})
	must(t, err)
	must(t, syscall.Mknod(filepath.Join(volume.Volume.Mountpoint, "run", "socket"), syscall.S_IFSOCK|0o666, 0))
	equal(t, "listed as", b.list(at("run"))[1].Type, workspace.TypeOther)
	_, err = b.Open(t.Context(), at("run/socket"))
	equal(t, "opening it", errs.CodeOf(err), errs.CodeInvalid)
	saved := b.export()
	equal(t, "saved as", saved["run/socket"].Type, workspace.TypeOther)
	equal(t, "the file beside it", saved["run/file"].Content, "kept\n")
}

func takeAnyName(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	name := []byte("\n")
	for c := 1; c <= math.MaxUint8; c++ {
		if c != '/' {
			name = append(name, byte(c))
		}
	}
	dir := string(name[:100]) + "$(touch ran)\n"
	rel := dir + "/" + string(name)
	_, err := b.Write(t.Context(), at(rel), strings.NewReader("odd"))
	must(t, err)
	equal(t, "folders", len(b.list(workspace.Root)), 1)
	equal(t, "listed", b.list(at(dir))[0].Path, at(rel))
	equal(t, "read", b.read(rel, 0, 9), "odd")
	equal(t, "saved", b.export()[rel].Content, "odd")
	result, err := b.Exec(t.Context(), sandbox.Command{Line: "cat ./*", Dir: at(dir), Timeout: patience})
	must(t, err)
	equal(t, "a command in it", string(result.Stdout), "odd")
}

func areRestoredAsTheUser(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{User: "agent"})
	must(t, b.Import(t.Context(), providertest.TreeOf(
		providertest.Dir("cache").WithMode(0o555), providertest.File("cache/mod", "x"), providertest.Link("up", "../../etc"),
	)))
	equal(t, "owners", b.sh("stat -c %u cache cache/mod up | sort -u"), "1000")
	_, err := b.Write(t.Context(), at("cache/new"), strings.NewReader(""))
	equal(t, "a write into a read-only folder", errs.CodeOf(err), errs.CodeInvalid)
	must(t, b.Remove(t.Context(), at("cache")))
	equal(t, "what is left", b.sh("ls -A"), "up")
}

// hangUp ends a context, as the death of the dashboard ends a connection.
type hangUp struct {
	when   func()
	cancel context.CancelFunc
}

func (h hangUp) Read([]byte) (int, error) {
	h.when()
	h.cancel()
	return 0, context.Canceled
}

func stayWhole(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.sh("printf old >file")
	ctx, cancel := context.WithCancel(t.Context())
	begun := func() {
		testenv.Eventually(t, patience, "the upload began", func() bool { return len(b.list(workspace.Root)) == 2 })
	}
	if _, err := b.Write(ctx, at("file"), io.MultiReader(strings.NewReader(strings.Repeat("touch /workspace/ran\n", 10_000)), hangUp{begun, cancel})); err == nil {
		t.Fatal("the write succeeded")
	}
	testenv.Eventually(t, patience, "the partial upload went", func() bool { return len(b.list(workspace.Root)) == 1 })
	equal(t, "file", b.read("file", 0, 99), "old")
}

func arePackedAcrossAPause(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.sh("seq 1000000 > a; cp a b; mkdir c; echo last > c/d")
	sizes := map[string]int{}
	must(t, b.Pack(t.Context(), workspace.Root)(func(entry workspace.Entry, content io.Reader) error {
		if len(sizes) == 0 {
			must(t, b.p.Pause(t.Context(), b.id))
		}
		if content == nil {
			return nil
		}
		data, err := io.ReadAll(content)
		sizes[entry.Path.Rel()] += len(data)
		return err
	}))
	equal(t, "sizes", fmt.Sprint(sizes), "map[a:6888896 b:6888896 c/d:5]")
	b.expectState(sandbox.StatePaused)
}

func areReadWithoutAGuest(t *testing.T, engine *dockertest.Engine) {
	b := create(t, engine, docker.Options{})
	b.sh("echo kept > a")
	b.launch("sh", "-c", "rm /bin/sh; kill -9 "+b.sh("echo $PPID"))()
	testenv.Eventually(t, patience, "the connection ended", func() bool { return !b.p.Features().Hosts.Connected(b.id) })
	equal(t, "the file", b.read("a", 0, 9), "kept\n")
	_, err := b.Write(t.Context(), at("a"), strings.NewReader("lost"))
	if !strings.Contains(errs.RemedyOf(err), "Restore") {
		t.Errorf("a write gave %v", err)
	}
}
