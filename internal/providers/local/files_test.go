package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func save(t testing.TB, w workspaceDir, dir string) (*archivetest.Store, fleet.Checkpoint) {
	t.Helper()
	store := archivetest.Open(t, archive.Options{Dir: dir})
	return store, store.Take(t, w.Export(t.Context()))
}

// outside returns a folder beyond any workspace, and a check that it is untouched.
func outside(t *testing.T) (dir string, untouched func()) {
	dir = t.TempDir()
	secret := filepath.Join(dir, "a.txt")
	must(t, os.WriteFile(secret, []byte("secret"), 0o640))
	before, err := os.Stat(secret)
	must(t, err)
	return dir, func() {
		t.Helper()
		entries, _ := os.ReadDir(dir)
		after, err := os.Stat(secret)
		if err != nil || len(entries) != 1 || !os.SameFile(before, after) || after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) {
			t.Errorf("the folder outside changed: %v, %v", entries, err)
		}
	}
}

func TestLinksDoNotReachTheHost(t *testing.T) {
	dir, untouched := outside(t)
	p, ctx := open(t, t.TempDir()), t.Context()
	w := create(t, p, "a", pt.Link("folder", dir), pt.Link("file", dir+"/a.txt"), pt.Link("record", "../"+recordName))
	for _, rel := range []string{"folder/a.txt", "folder/new/b.txt", "file", "record"} {
		for _, err := range []error{errOf(w.Open(ctx, pt.At(rel))), errOf(w.Write(ctx, pt.At(rel), strings.NewReader("x")))} {
			wantCode(t, err, errs.CodeInvalid, "outside /workspace")
		}
	}
	wantCode(t, w.Remove(ctx, pt.At("folder/a.txt")), errs.CodeInvalid, "outside /workspace")
	for _, item := range []pt.Item{pt.File("folder/a.txt", "x"), pt.File("../a", "x")} {
		if err := w.Import(ctx, pt.TreeOf(item)); err == nil {
			t.Errorf("%s was unpacked", item.Path)
		}
	}
	if _, saved := save(t, w, t.TempDir()); saved.Files != 0 {
		t.Errorf("the archive followed links to %d files", saved.Files)
	}
	// A link is replaced, and what it led to is left alone.
	must(t, w.Apply(ctx, []workspace.Path{pt.At("folder/a.txt")}, pt.TreeOf(pt.File("file", "x"), pt.Dir("folder").WithMode(0o777))))
	wantFile(t, w, "file", "x")
	must(t, p.Delete(ctx, w.id))
	untouched()
}

func TestFolderSwappedForALinkMeanwhileGivesNothingAway(t *testing.T) {
	dir, untouched := outside(t)
	w, ctx := create(t, open(t, t.TempDir()), "a", pt.Dir("real"), pt.File("real/a.txt", "mine"), pt.Link("link", dir)), t.Context()
	var swapper sync.WaitGroup
	var stop atomic.Bool
	swapper.Go(func() {
		for at := filepath.Join(w.dir(), "swapped"); !stop.Load(); {
			for _, name := range []string{"real", "link"} {
				_ = os.Rename(filepath.Join(w.dir(), name), at)
				_ = os.Rename(at, filepath.Join(w.dir(), name))
			}
		}
	})
	defer swapper.Wait()
	defer stop.Store(true)
	opened, refused := 0, 0
	testenv.Eventually(t, patience, "reads to meet both the folder and the link", func() bool {
		for range 500 {
			switch got, err := pt.ReadFile(ctx, w, pt.At("swapped/a.txt")); {
			case got == "secret":
				t.Fatal("a file outside was read")
			case err == nil:
				opened++
			case !errors.Is(err, fs.ErrNotExist):
				refused++
			}
		}
		return opened > 0 && refused > 0
	})
	untouched()
}

func TestPipeAndSocketAreListedRefusedAndNoted(t *testing.T) {
	w, ctx := create(t, open(t, t.TempDir()), "a", pt.File("z.txt", "kept")), t.Context()
	t.Chdir(w.dir()) // A socket's path must be short.
	must(t, syscall.Mkfifo("pipe", 0o644))
	socket, err := net.Listen("unix", "socket")
	must(t, err)
	defer socket.Close()
	types := map[string]workspace.EntryType{}
	must(t, w.List(ctx, workspace.Root, func(entry workspace.Entry) error {
		types[entry.Path.Name()] = entry.Type
		return nil
	}))
	archiver, saved := save(t, w, t.TempDir())
	if saved.LeftOutCount != 2 {
		t.Fatalf("left out %+v", saved.LeftOut)
	}
	for i, name := range []string{"pipe", "socket"} {
		if types[name] != workspace.TypeOther || saved.LeftOut[i].Path != pt.At(name) {
			t.Errorf("%s is listed as %q, and noted as %+v", name, types[name], saved.LeftOut[i])
		}
		wantCode(t, errOf(w.Open(ctx, pt.At(name))), errs.CodeInvalid, "not a regular file")
		wantCode(t, errOf(w.Write(ctx, pt.At(name), strings.NewReader("x"))), errs.CodeInvalid, "not a regular file")
	}
	pt.WantTree(t, archiver.Whole(ctx, saved), []pt.Item{pt.File("z.txt", "kept")})
}

// Other providers may flag these names. This one must carry them.
func TestAnyNameSurvivesAnArchive(t *testing.T) {
	var items []pt.Item
	for _, name := range []string{"two\nlines", "byte-\xff", `back\slash`, " ", "a%20b", "-rf", "报告", "e\u0301", "\u00e9"} {
		items = append(items, pt.Dir(name), pt.File(name+"/"+name, name))
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux file systems hold every name")
	}
	p := open(t, t.TempDir())
	archiver, saved := save(t, create(t, p, "a", items...), t.TempDir())
	restored := create(t, p, "b")
	must(t, restored.Import(t.Context(), archiver.Whole(t.Context(), saved)))
	pt.WantTree(t, restored.Export(t.Context()), items)
}

func TestLockedFoldersAreArchivedRestoredAndDeleted(t *testing.T) {
	testenv.AsOrdinaryUser(t, func() {
		items := []pt.Item{pt.File("unreadable", "a").WithMode(0)}
		for _, mode := range []fs.FileMode{0, 0o100, 0o400, 0o555} {
			name := fmt.Sprintf("%04o", mode)
			items = append(items, pt.Dir(name).WithMode(mode), pt.Dir(name+"/inner").WithMode(mode), pt.File(name+"/inner/a", name).WithMode(mode))
		}
		p, ctx := open(t, t.TempDir()), t.Context()
		for _, rootMode := range []fs.FileMode{0, 0o400, 0o555} {
			w, restored := create(t, p, "a", items...), create(t, p, "b")
			wantCode(t, errOf(w.Open(ctx, pt.At("unreadable"))), errs.CodeInvalid, "permission denied")
			must(t, os.Chmod(w.dir(), rootMode))
			archiver, saved := save(t, w, t.TempDir())
			pt.WantTree(t, w.Export(ctx), items) // Archiving has changed no mode.
			must(t, os.Chmod(w.dir(), rootMode))
			must(t, p.Delete(ctx, w.id))

			must(t, restored.Import(ctx, archiver.Whole(ctx, saved)))
			pt.WantTree(t, restored.Export(ctx), items)
			must(t, errors.Join(restored.Remove(ctx, pt.At("0000")), restored.Remove(ctx, pt.At("0555")), p.Delete(ctx, restored.id)))
			wantNoLeftovers(t, p)
		}
	})
}

func TestTreeDeeperThanAnyPathIsNotedAndDeleted(t *testing.T) {
	testenv.AsOrdinaryUser(t, func() {
		p := open(t, t.TempDir())
		w := create(t, p, "a", pt.File("kept", "kept"))
		root, err := os.OpenRoot(w.dir())
		must(t, err)
		for range 3 * purgeDepth {
			name, parent := strings.Repeat("d", 50), root
			must(t, parent.Mkdir(name, 0o700))
			root, err = parent.OpenRoot(name)
			must(t, errors.Join(err, parent.Chmod(".", 0o500), parent.Close()))
		}
		must(t, root.Close())
		archiver, saved := save(t, w, t.TempDir())
		if saved.LeftOutCount != 1 || !strings.Contains(saved.LeftOut[0].Why, "longer than") {
			t.Errorf("left out %d", saved.LeftOutCount)
		}
		restored := create(t, p, "b")
		must(t, restored.Import(t.Context(), archiver.Whole(t.Context(), saved)))
		wantFile(t, restored, "kept", "kept")
		must(t, errors.Join(p.Delete(t.Context(), w.id), p.Delete(t.Context(), restored.id)))
		wantNoLeftovers(t, p)
	})
}

func TestExportOfAFolderLargerThanOneBatch(t *testing.T) {
	w, seen := create(t, open(t, t.TempDir()), "a", pt.File("first", "")), map[workspace.Path]bool{}
	for i := range dirfs.SortedNames + 10 {
		must(t, os.Link(filepath.Join(w.dir(), "first"), filepath.Join(w.dir(), fmt.Sprint(i))))
	}
	must(t, w.Export(t.Context())(func(entry workspace.Entry, _ io.Reader) error {
		seen[entry.Path] = true
		return nil
	}))
	if len(seen) != dirfs.SortedNames+11 {
		t.Errorf("exported %d entries", len(seen))
	}
}

func TestExportCutByADeleteIsNotWhole(t *testing.T) {
	p := open(t, t.TempDir())
	w := create(t, p, "a", pt.File("a", "a"), pt.File("b", "b"))
	err := w.Export(t.Context())(func(workspace.Entry, io.Reader) error { return p.Delete(t.Context(), w.id) })
	if !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("got %v", err)
	}
}
