package providertest

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (s Suite) writing(t *testing.T) {
	b := s.create(t, nil)
	must(t, b.Import(t.Context(), TreeOf(
		File("run.sh", "old").WithMode(0o750), Dir("real"), File("real/target.txt", "old"),
		Link("to-file", "real/target.txt"), Link("to-folder", "/workspace/real"), Link("loop", "loop"),
		Link("out-file", "/tmp/conformance.txt"), Link("out-folder", "../tmp"),
		Dir("doomed"), Dir("doomed/inner"), File("doomed/inner/a.txt", "a"), Link("doomed/link", "../real"),
	)))
	t.Run("MakesParentsAndReplaces", b.writes)
	t.Run("CutUploadLeavesTheOldFileWhole", b.survivesCutUpload)
	t.Run("RacingWritesLeaveOneWhole", b.survivesRacingWrites)
	t.Run("RefusesTheWrongType", b.refusesWrongWrites)
	t.Run("OddNames", b.writesOddNames)
	t.Run("FollowsOnlyLinksThatStayInside", b.writesThroughLinks)
	t.Run("NothingOutsideChanges", func(t *testing.T) {
		s.needShell(t)
		b.sh(t, "test ! -e /tmp/conformance.txt")
	})
	t.Run("Removes", b.removes)
}

func (b box) writes(t *testing.T) {
	for _, content := range []string{noise(2<<20 + 1), "short", ""} {
		entry := b.write(t, "new/deep/file.bin", content)
		if entry.Path != At("new/deep/file.bin") || entry.Type != workspace.TypeFile || entry.Size != int64(len(content)) || entry.Modified.IsZero() {
			t.Errorf("Write of %d bytes = %+v", len(content), entry)
		}
		wantContent(t, b, "new/deep/file.bin", content)
	}
	b.write(t, "run.sh", "new")
	if entry, err := b.Stat(t.Context(), At("run.sh")); err != nil || entry.Mode != 0o750 {
		t.Errorf("a replaced file = %+v, %v; want its mode kept", entry, err)
	}
}

func (b box) survivesCutUpload(t *testing.T) {
	b.write(t, "cut/old.txt", "whole")
	for rel, cut := range map[string]error{"cut/old.txt": errors.New("the sender hung up"), "cut/new.txt": io.ErrUnexpectedEOF} {
		half := io.MultiReader(strings.NewReader(noise(1<<20)), iotest.ErrReader(cut))
		wantErr(t, rel, errOf(b.Write(t.Context(), At(rel), half)), cut)
	}
	wantContent(t, b, "cut/old.txt", "whole")
	testenv.Eventually(t, patience, "the cut uploads to leave nothing", func() bool { return len(list(t, b, At("cut"))) == 1 })
}

func (b box) survivesRacingWrites(t *testing.T) {
	const size = 200 << 10
	var writers sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			if _, err := b.Write(t.Context(), At("race/x/file.txt"), strings.NewReader(strings.Repeat(letter, size))); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	got, err := ReadFile(t.Context(), b, At("race/x/file.txt"))
	if err != nil || len(got) != size || strings.Trim(got, got[:1]) != "" {
		t.Errorf("got %d bytes, %v; want one writer's content", len(got), err)
	}
}

func (b box) refusesWrongWrites(t *testing.T) {
	for _, rel := range []string{"real", "real/target.txt/below", "loop/below"} {
		wantCode(t, rel, errOf(b.Write(t.Context(), At(rel), strings.NewReader("x"))), errs.CodeInvalid)
	}
	if entries := list(t, b, At("real")); len(entries) != 1 || entries["target.txt"].Type != workspace.TypeFile {
		t.Errorf("refused writes left %v", entries)
	}
}

func (b box) writesOddNames(t *testing.T) {
	for i, name := range append(hardNames, oddNames...) {
		_, err := b.Write(t.Context(), At("odd/"+name), strings.NewReader(name))
		if i < len(hardNames) && errs.CodeOf(err) == errs.CodeInvalid {
			continue
		}
		must(t, err)
		wantContent(t, b, "odd/"+name, name)
		must(t, b.Remove(t.Context(), At("odd/"+name)))
	}
	if left := list(t, b, At("odd")); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}

func (b box) writesThroughLinks(t *testing.T) {
	b.write(t, "to-file", "through a link")
	wantContent(t, b, "real/target.txt", "through a link")
	if entry := b.write(t, "to-folder/new.txt", "through a folder"); entry.Path != At("to-folder/new.txt") {
		t.Errorf("Write = %+v, want the path that was asked for", entry)
	}
	wantContent(t, b, "real/new.txt", "through a folder")
	for _, rel := range []string{"out-file", "out-folder/conformance.txt", "out-folder/conformance.txt/deeper"} {
		wantCode(t, "write "+rel, errOf(b.Write(t.Context(), At(rel), strings.NewReader("x"))), errs.CodeInvalid)
	}
	wantCode(t, "remove outside", b.Remove(t.Context(), At("out-folder/conformance.txt")), errs.CodeInvalid)
}

func (b box) removes(t *testing.T) {
	for _, rel := range []string{"run.sh", "doomed", "to-folder", "to-file", "out-folder", "loop"} {
		must(t, b.Remove(t.Context(), At(rel)))
		wantCode(t, "stat "+rel, errOf(b.Stat(t.Context(), At(rel))), errs.CodeFileNotFound)
	}
	wantCode(t, "removing twice", b.Remove(t.Context(), At("doomed")), errs.CodeFileNotFound)
	if _, ok := list(t, b, At("real"))["target.txt"]; !ok {
		t.Error("removing a link removed what it led to")
	}
}
