package archive_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/archive/archivetest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
)

// releasedZip copies the released fixture into a store.
func releasedZip(t testing.TB, dir string) (fleet.Checkpoint, []byte) {
	saved := fleet.Checkpoint{ID: "format1", Session: archivetest.Key, Cause: fleet.CauseArchive, Ready: true, Ownerless: true}
	record, recordErr := os.ReadFile("testdata/format1.json")
	data, err := os.ReadFile("testdata/format1.zip")
	must(t, errors.Join(recordErr, err, json.Unmarshal(record, &saved.Contents), os.WriteFile(zipPath(dir, saved), data, 0o600)))
	return saved, data
}

// The fixture is a released format: add others beside it, and never rewrite it.
func TestOpensArchiveOfFormat1(t *testing.T) {
	dir := t.TempDir()
	saved, _ := releasedZip(t, dir)
	a, log := open(t, archive.Options{Dir: dir}), strings.Repeat("0123456789\n", 200_000)
	pt.WantTree(t, a.Whole(t.Context(), saved), []pt.Item{
		pt.Dir("empty").WithMode(0o750), pt.Dir("src"), pt.File("src/run.sh", "#!/bin/sh\n").WithMode(0o755),
		pt.Link("latest", "src/run.sh"), pt.File("报告.txt", "Sample data.\n"), pt.File("byte-\xff", ""), pt.File("blocks.log", log),
	})
	file, err := a.Files(saved).Open(t.Context(), pt.At("blocks.log"))
	must(t, err)
	tail, err := file.Read(t.Context(), 2<<20+1, 20)
	must(t, err)
	defer tail.Close()
	if got, err := io.ReadAll(tail); err != nil || string(got) != log[2<<20+1:][:20] {
		t.Errorf("the third block gave %q, %v", got, err)
	}
}

func TestAnyChangedOrMissingByteFailsAZip(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir})
	saved := plant(t, dir, forge(t, `{"version":1}`, zipMember{"workspace/a", 0, logLines(100)}, zipMember{"workspace/l", fs.ModeSymlink, "a"}))
	spoilEachByte(t, zipPath(dir, saved), func() error { return restoreError(t, a, saved) })
}

func TestAZipIsComparedClaimedAndCollected(t *testing.T) {
	dir := t.TempDir()
	a := open(t, archive.Options{Dir: dir})
	zip, _ := releasedZip(t, dir)
	inspected, err := a.Inspect(t.Context(), fleet.Checkpoint{ID: zip.ID})
	if err != nil || !reflect.DeepEqual(inspected, zip.Contents) {
		t.Errorf("it inspects as %+v, %v", inspected, err)
	}
	a.Rows = []fleet.Checkpoint{zip}
	items, err := pt.Collect(a.Whole(t.Context(), zip))
	must(t, err)
	later := save(t, a, pt.TreeOf(append(items, pt.File("new.txt", "new"), pt.Dir("node_modules"), pt.File("node_modules/a", "a"))...))
	wantChanges(t, a, zip, later, "added new.txt") // The zip left node_modules out.

	must(t, a.Claim(t.Context(), zip, fleet.Owner{Tenant: "acme", ID: "chat", User: "user@example.com"}))
	found, owners, err := a.Read(t.Context(), []fleet.CheckpointID{zip.ID})
	if err != nil || len(found) != 1 || owners[0].User != "user@example.com" || restoreError(t, a, found[0]) != nil {
		t.Errorf("the store says %+v of %+v, %v", owners, found, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "a-cut.zip.partial"), []byte("PK"), 0o600))
	a.Drop(t, zip, later, fleet.Checkpoint{ID: "a-cut"})
	wantEmpty(t, dir)
	_, err = a.Files(zip).Stat(t.Context(), pt.At("src"))
	wantCode(t, err, errs.CodeArchiveDamaged, "missing")
}

// plant stores any bytes as an archive, with a record that vouches for them.
func plant(t testing.TB, dir string, data []byte) fleet.Checkpoint {
	t.Helper()
	saved := fleet.Checkpoint{ID: "a-planted", Contents: fleet.Contents{Size: int64(len(data)), SHA256: fmt.Sprintf("%x", sha256.Sum256(data))}}
	must(t, os.WriteFile(zipPath(dir, saved), data, 0o600))
	return saved
}

type zipMember struct {
	name    string
	mode    fs.FileMode
	content string
}

func forge(t testing.TB, manifest string, members ...zipMember) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for _, m := range append([]zipMember{{"workspace/", fs.ModeDir, ""}, {"sandboard.json", 0, manifest}}, members...) {
		header := &zip.FileHeader{Name: m.name}
		header.SetMode(m.mode | 0o755)
		member, err := w.CreateHeader(header)
		must(t, err)
		_, err = io.WriteString(member, m.content)
		must(t, err)
	}
	must(t, w.Close())
	return data.Bytes()
}

func TestForgedArchiveCannotEscape(t *testing.T) {
	dir, manifest := t.TempDir(), `{"version":1}`
	a := open(t, archive.Options{Dir: dir})
	must(t, restoreError(t, a, plant(t, dir, forge(t, manifest, zipMember{"workspace/a", 0, "fine"}))))
	for _, members := range [][]zipMember{
		{{"workspace/../a", 0, "x"}},
		{{"/workspace/a", 0, "x"}},
		{{"elsewhere/a", 0, "x"}},
		{{"workspace/l", fs.ModeSymlink, "/tmp"}, {"workspace/l/a", 0, "x"}},
		{{"workspace/l", fs.ModeSymlink, "/tmp/a"}, {"workspace/l", 0, "x"}},
		{{"workspace/device", fs.ModeDevice, ""}},
		{{"workspace/no-blocks", 0, noise(1<<20 + 1)}},
	} {
		wantCode(t, restoreError(t, a, plant(t, dir, forge(t, manifest, members...))), errs.CodeArchiveDamaged, members[len(members)-1].name)
	}
	wantCode(t, restoreError(t, a, plant(t, dir, forge(t, `{"version":2}`))), errs.CodeUnsupported, "newer version")
}

func FuzzRestoreZip(f *testing.F) {
	dir := f.TempDir()
	a := open(f, archive.Options{Dir: dir})
	_, data := releasedZip(f, dir)
	f.Add(data)
	f.Add(forge(f, `{"version":1,"blocks":{"2":[{"offset":-1}]}}`, zipMember{"workspace/a", 0, "x"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		switch err := restoreError(t, a, plant(t, dir, data)); errs.CodeOf(err) {
		case "", errs.CodeArchiveDamaged, errs.CodeUnsupported:
		default:
			t.Errorf("got %v, want success or damage", err)
		}
	})
}
