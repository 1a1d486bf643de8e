package diff_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/diff"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

type version string

func (v version) Entry() workspace.Entry { return pt.File("a", string(v)).Entry }
func (version) Close() error             { return nil }

func (v version) Read(_ context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(strings.NewReader(string(v)), offset, length)), nil
}

func compare(t *testing.T, name string, before, after workspace.File) diff.File {
	file, err := diff.Compare(t.Context(), pt.At(name), before, after)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEachKindOfFile(t *testing.T) {
	var picture bytes.Buffer
	if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name          string
		before, after workspace.File
		kind          diff.Kind
		patch         string
	}{
		{"a", version("one\ntwo\n"), version("one\n2"), diff.Text, "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n\\ No newline at end of file\n"},
		{"a\n+++ b", nil, version("new\n"), diff.Text, "--- /dev/null\n+++ \"b/a\\n+++ b\"\n@@ -0,0 +1 @@\n+new\n"},
		{"a", version("same"), version("same"), diff.Text, ""},
		{"a", version(picture.String()), nil, diff.Image, ""},
		{"a", version(picture.String()), version("text"), diff.Binary, ""},
		{"a", version("M\xfcnchen"), version("text"), diff.Binary, ""},
		{"a", version("text"), version(strings.Repeat("x", diff.MaxText+1)), diff.TooLarge, ""},
	} {
		if got := compare(t, c.name, c.before, c.after); got.Kind != c.kind || got.Patch != c.patch {
			t.Errorf("%.20q to %.20q: got %s %q, want %s %q", c.before, c.after, got.Kind, got.Patch, c.kind, c.patch)
		}
	}
}

func TestManyScatteredChangesStayApart(t *testing.T) {
	var before, after strings.Builder
	for i := range 10_000 {
		fmt.Fprintln(&before, "line", i)
		fmt.Fprintln(&after, []string{"line", "changed"}[i%20/19], i)
	}
	if file := compare(t, "a", version(before.String()), version(after.String())); file.Added != 500 || file.Removed != 500 {
		t.Errorf("500 changed lines show as +%d -%d", file.Added, file.Removed)
	}
}

func TestALongLineShowsEachOfItsChanges(t *testing.T) {
	filler := strings.Repeat("é,", 2000)
	before := filler + "1200" + filler + "north" + filler + "\n"
	after := "a new line\n" + filler + "7" + filler + "SOUTH" + filler + "!\n"
	var got []string
	for _, line := range compare(t, "a", version(before), version(after)).First(10)[0] {
		shown, length := 0, 0
		for _, piece := range line.Excerpt {
			if piece.Changed {
				got = append(got, piece.Text)
			}
			if !utf8.ValidString(piece.Text) {
				t.Errorf("%q cuts a character", piece.Text)
			}
			shown += len(piece.Text)
			length += len(piece.Text) + piece.Skipped
		}
		if len(line.Text) > diff.LongLine && (length != len(line.Text) || shown > diff.LongLine) {
			t.Errorf("%d bytes are shown and %d accounted for, of %d", shown, length, len(line.Text))
		}
	}
	if want := []string{"1200", "north", "7", "SOUTH", "!"}; !slices.Equal(got, want) {
		t.Errorf("the changes are %q, want %q", got, want)
	}
}

func TestALongLineSaysThatItHasMoreChangesThanItShows(t *testing.T) {
	filler := strings.Repeat(".", 500)
	file := compare(t, "a", version(strings.Repeat(filler+"x", 30)), version(strings.Repeat(filler+"y", 30)))
	for _, line := range file.First(10)[0] {
		if last := line.Excerpt[len(line.Excerpt)-1]; last.Skipped == 0 || !last.Changed {
			t.Errorf("the excerpt ends with %+v", last)
		}
	}
}

func TestGitAppliesThePatchAndEachLineHasItsNumbers(t *testing.T) {
	git, random := testenv.Program(t, "git", "install git"), rand.New(rand.NewPCG(1, 2))
	for range 60 {
		var lines [2][]string
		for range 1 + random.IntN(40) {
			line := []string{"a\n", "b\n", "\n", "c\r\n", "-- d\n"}[random.IntN(5)]
			for side := range lines {
				if random.IntN(8) > 0 {
					lines[side] = append(lines[side], line)
				}
			}
		}
		before, after := strings.Join(lines[0], "")+"end", strings.Join(lines[1], "")+"end\n"
		lines[0], lines[1] = append(lines[0], "end"), append(lines[1], "end\n")
		file, dir := compare(t, "a", version(before), version(after)), t.TempDir()
		for _, hunk := range file.Hunks {
			for _, row := range hunk.Rows() {
				if l, r := row.Left, row.Right; l.Before > 0 && strings.TrimSuffix(lines[0][l.Before-1], "\n") != l.Text || r.After > 0 && lines[1][r.After-1] != r.Text+"\n" {
					t.Fatalf("%+v is misnumbered in:\n%s", row, file.Patch)
				}
			}
		}
		apply := exec.CommandContext(t.Context(), git, "apply", "--whitespace=nowarn", "-")
		apply.Dir, apply.Stdin, apply.Env = dir, strings.NewReader(file.Patch), []string{"HOME=" + dir}
		err := errors.Join(os.WriteFile(filepath.Join(dir, "a"), []byte(before), 0o600), apply.Run())
		if got, _ := os.ReadFile(filepath.Join(dir, "a")); err != nil || string(got) != after {
			t.Fatalf("%v: %q became %q, not %q, by:\n%s", err, before, got, after, file.Patch)
		}
	}
}
