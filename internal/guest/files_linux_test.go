package guest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func TestReadsKeepTheContractOfFiles(t *testing.T) {
	b := start(t)
	providertest.RunFiles(t, func(t *testing.T, tree workspace.Tree) workspace.Files {
		must(t, b.Import(t.Context(), tree))
		return b
	})
}

func TestWalksAndPacksKeepTheirContract(t *testing.T) {
	b := start(t)
	providertest.RunBulk(t, func(t *testing.T, tree workspace.Tree) workspace.Bulk {
		must(t, b.Import(t.Context(), tree))
		return b
	})
}

func TestATreeComesBackAsItWentIn(t *testing.T) {
	b := start(t)
	providertest.RunTree(t, func(t *testing.T, tree workspace.Tree) workspace.Tree {
		must(t, b.Import(t.Context(), tree))
		return b.Export(t.Context())
	})
}

func TestWhatItsOwnerHasShutIsSavedAndPatchedButNotShown(t *testing.T) {
	b, ctx := start(t), t.Context()
	b.sh("mkdir -p shut/inner; echo a > shut/inner/a; echo b > shut/inner/b; echo c > c; chmod 0 shut/inner shut c")
	if _, err := b.Open(ctx, at("c")); !errors.Is(err, workspace.ErrDenied) {
		t.Errorf("opening a shut file gave %v", err)
	}
	packed, err := providertest.Collect(b.Pack(ctx, workspace.Root))
	if err != nil || len(packed) != 2 || packed[0].Problem == "" || packed[1].Problem == "" {
		t.Errorf("the pack holds %+v, %v; want both entries with a problem", packed, err)
	}

	patch := providertest.TreeOf(providertest.File("shut/inner/b", "patched"))
	must(t, b.pool.Syncer(id).Apply(ctx, []workspace.Path{at("shut/inner/a")}, patch))
	saved, err := providertest.Collect(b.Export(ctx))
	if err != nil || len(saved) != 4 || saved[0].Content != "c\n" || saved[2].Mode != 0 || saved[3].Content != "patched" {
		t.Errorf("the export holds %+v, %v", saved, err)
	}
	equal(t, "the modes afterwards", b.sh("stat -c %a shut c"), "0\n0")
}

func TestAWriteThatWasGivenUpNeverLandsOverANewerOne(t *testing.T) {
	b := start(t)
	for _, size := range []int{10, 10, 10, 10, 10, 200 << 10, 200 << 10} {
		must(t, errOf(b.Write(t.Context(), at("a"), strings.NewReader(strings.Repeat("x", size)))))
		b.frozen.Lock()
		hurried, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		_, err := b.Write(hurried, at("a"), strings.NewReader(strings.Repeat("o", size)))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the slow write gave %v", err)
		}
		time.AfterFunc(30*time.Millisecond, b.frozen.Unlock)
		must(t, errOf(b.Write(t.Context(), at("a"), strings.NewReader("newer"))))
		testenv.Eventually(t, patience, "the slow write to end", func() bool { return b.sh("ls -A") == "a" })
		equal(t, "the file", b.read("a"), "newer")
	}
}

func TestARangeNeverComesFromAnotherFile(t *testing.T) {
	b := start(t)
	b.sh("seq 100000 > big")
	file, err := b.Open(t.Context(), at("big"))
	must(t, err)
	b.sh("echo more >> big")
	content, err := file.Read(t.Context(), file.Entry().Size, 100)
	must(t, err)
	defer content.Close()
	grown, err := io.ReadAll(content)
	must(t, err)
	equal(t, "what was added", string(grown), "more\n")

	must(t, errOf(b.Write(t.Context(), at("big"), strings.NewReader("another"))))
	equal(t, "a read after it was replaced", errs.CodeOf(errOf(file.Read(t.Context(), 0, 10))), errs.CodeConflict)
}

func TestAListingMayNameNothingOutsideItsFolder(t *testing.T) {
	t.Parallel()
	for _, path := range []workspace.Path{"/etc/passwd", "/workspace/other/a", "/workspace/dir/../a", "/workspace/dir//a", "/workspace/dir"} {
		listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
		must(t, err)
		var protocols http.Protocols
		protocols.SetUnencryptedHTTP2(true)
		server := &http.Server{Protocols: &protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = dirsync.Send(w, dirsync.Names([]workspace.Path{path}))
		})}
		go func() { _ = server.Serve(listener) }()
		pool := guest.NewPool(guest.Provider{
			Connect: func(context.Context, sandbox.ID, bool) (net.Conn, error) {
				return net.Dial("unix", listener.Addr().String())
			},
			Running: func(context.Context, sandbox.ID) error { return nil },
		})
		err = pool.Files(id).Walk(t.Context(), workspace.WalkRequest{Dir: at("dir")}, func(workspace.Entry) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "impossible path") {
			t.Errorf("%s: got %v", path, err)
		}
		pool.Close()
		must(t, server.Close())
	}
}
