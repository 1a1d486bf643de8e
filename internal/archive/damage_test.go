package archive_test

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

func restoreError(t testing.TB, a *archivetest.Store, saved fleet.Checkpoint) error {
	return a.Whole(t.Context(), saved)(func(entry workspace.Entry, content io.Reader) (err error) {
		if clean, _ := workspace.ParsePath(string(entry.Path)); clean != entry.Path {
			t.Errorf("%q escapes the workspace", entry.Path)
		}
		if content != nil {
			_, err = io.Copy(io.Discard, content)
		}
		return err
	})
}

func smallArchive(t testing.TB, a *archivetest.Store) fleet.Checkpoint {
	return save(t, a, pt.TreeOf(pt.Dir("d"), pt.File("d/a.txt", logLines(100)), pt.Link("l", "d")))
}

// spoilEachByte requires that read fails for damage, whichever byte of a file is changed or cut off.
func spoilEachByte(t *testing.T, path string, read func() error) {
	data, err := os.ReadFile(path)
	must(t, err)
	for i := range data {
		data[i] ^= 0x04
		must(t, os.WriteFile(path, data, 0o600))
		wantCode(t, read(), errs.CodeArchiveDamaged, "damaged")
		data[i] ^= 0x04
	}
	for _, size := range []int{len(data) - 1, len(data) / 2, 0} {
		must(t, os.WriteFile(path, data[:size], 0o600))
		wantCode(t, read(), errs.CodeArchiveDamaged, "damaged")
	}
	must(t, os.WriteFile(path, data, 0o600))
	must(t, read())
}

func TestAnyChangedOrMissingByteIsFoundOrHarmless(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir})
	saved := smallArchive(t, a)
	spoilEachByte(t, objects(t, dir, "*.checkpoint")[0], func() error {
		_, err := a.Inspect(t.Context(), saved)
		return err
	})
	want, err := pt.Collect(a.Whole(t.Context(), saved))
	must(t, err)
	pack := objects(t, dir, "*.pack")[0]
	data, err := os.ReadFile(pack)
	must(t, err)
	harmless := 0
	for i := range data {
		data[i] ^= 0x04
		must(t, os.WriteFile(pack, data, 0o600))
		data[i] ^= 0x04
		// A few bits of a zstd frame say nothing of its content.
		if got, err := pt.Collect(open(t, archive.Options{Dir: dir}).Whole(t.Context(), saved)); err == nil && slices.Equal(got, want) {
			harmless++
		} else {
			wantCode(t, err, errs.CodeArchiveDamaged, "damaged")
		}
	}
	if harmless > 10 {
		t.Errorf("%d of %d changed bytes went unnoticed", harmless, len(data))
	}
}

// That the end of the file reads well shows too that its start is not unpacked for it.
func TestDamageSpoilsOnlyItsOwnChunk(t *testing.T) {
	dir, content := t.TempDir(), noise(3<<20)
	a := open(t, archive.Options{Dir: dir})
	saved := save(t, a, pt.TreeOf(pt.File("a.bin", content)))
	data, err := os.ReadFile(objects(t, dir, "*.pack")[0])
	must(t, err)
	data[500_000]++
	must(t, os.WriteFile(objects(t, dir, "*.pack")[0], data, 0o600))

	file, err := a.Files(saved).Open(t.Context(), pt.At("a.bin"))
	must(t, err)
	_, err = file.Read(t.Context(), 0, 10)
	wantCode(t, err, errs.CodeArchiveDamaged, "/workspace/a.bin")
	tail, err := file.Read(t.Context(), 2<<20, 1<<20)
	must(t, err)
	defer tail.Close()
	if got, err := io.ReadAll(tail); err != nil || string(got) != content[2<<20:] {
		t.Errorf("the last block gave %d bytes, %v", len(got), err)
	}
}

func TestAbsentFolderIsNotDamage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archives")
	a := open(t, archive.Options{Dir: dir})
	saved := smallArchive(t, a)
	must(t, os.Rename(dir, dir+"-away"))
	err := restoreError(t, a, saved)
	if wantCode(t, err, errs.CodeProviderUnavailable, "archive storage"); errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v passes for a missing file", err)
	}
	must(t, os.Rename(dir+"-away", dir))
	must(t, restoreError(t, a, saved))
}

func verify(t *testing.T, a *archivetest.Store) map[fleet.CheckpointID]errs.Code {
	found := map[fleet.CheckpointID]errs.Code{}
	for stored, err := range a.Archiver.Sessions(t.Context(), archivetest.Deployment, "") {
		must(t, err)
		must(t, a.Archiver.Verify(t.Context(), archivetest.Deployment, stored, func(id fleet.CheckpointID, damage error) { found[id] = errs.CodeOf(damage) }))
	}
	return found
}

func TestTheLastCopyDoesNotRelyOnBytesThatHaveRotted(t *testing.T) {
	dir, items := t.TempDir(), []pt.Item{pt.File("a.bin", noise(3<<20)), pt.File("b.txt", "b")}
	a := open(t, archive.Options{Dir: dir})
	other, first := save(t, a, pt.TreeOf(pt.File("other", "other"))), save(t, a, pt.TreeOf(items...))
	pack := objects(t, dir, string(first.ID)+"*.pack")[0]
	data, err := os.ReadFile(pack)
	must(t, err)
	data[500_000]++
	must(t, os.WriteFile(pack, data, 0o600))
	if got, want := verify(t, a), (map[fleet.CheckpointID]errs.Code{other.ID: "", first.ID: errs.CodeArchiveDamaged}); !maps.Equal(got, want) {
		t.Errorf("verify found %v, want %v", got, want)
	}

	req := a.Request(workspace.Source{Whole: pt.TreeOf(items...)})
	req.ReadBack = true
	last, err := a.Try(t.Context(), req)
	if must(t, err); last.Size > 2<<20+4096 {
		t.Errorf("it stored %d bytes, which is more than the damaged chunk", last.Size)
	}
	a.Drop(t, other, first)
	pt.WantTree(t, a.Whole(t.Context(), last), items)
}

func TestASaveMendsWhatALostPackTook(t *testing.T) {
	dir, live := t.TempDir(), newLive(t)
	a := open(t, archive.Options{Dir: dir})
	live.write("a.txt", "a")
	first := live.take(a)
	live.write("b.txt", "b")
	second := live.take(a)
	must(t, os.Remove(objects(t, dir, string(first.ID)+"*.pack")[0]))
	wantCode(t, restoreError(t, a, second), errs.CodeArchiveDamaged, "/workspace/a.txt is missing")
	must(t, restoreError(t, a, live.take(a)))
}
