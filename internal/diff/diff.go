// Package diff compares two versions of one file, within limits. Both are a sandbox's
// content, and so may be anything.
package diff

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on one comparison.
const (
	// MaxText bounds each version of a text that is compared by lines.
	MaxText = 1 << 20
	// MaxImage bounds each version of an image that is shown.
	MaxImage = 20 << 20
	// refinements bounds the further searches of a text that has many scattered changes.
	refinements = 50
)

// Kind is how two versions can be shown.
type Kind string

// The kinds.
const (
	Text  Kind = "text"
	Image Kind = "image"
	// Binary is anything else, text that is not UTF-8 included. Only its sizes are shown.
	Binary   Kind = "binary"
	TooLarge Kind = "too_large"
)

// File is the comparison of two versions.
type File struct {
	Kind Kind
	// Patch is a unified diff, and Hunks the same by lines. Only a Text has them.
	Patch          string
	Hunks          []Hunk
	Added, Removed int
}

// Compare takes nil for a version that does not exist.
func Compare(ctx context.Context, path workspace.Path, before, after workspace.File) (File, error) {
	var texts [2]string
	kinds, labels := map[Kind]bool{}, [2]string{"/dev/null", "/dev/null"}
	for i, file := range []workspace.File{before, after} {
		if file == nil {
			continue
		}
		kind, text, err := read(ctx, file)
		if err != nil {
			return File{}, err
		}
		kinds[kind], texts[i], labels[i] = true, text, label([]string{"a/", "b/"}[i]+path.Rel())
	}
	switch {
	case kinds[TooLarge]:
		return File{Kind: TooLarge}, nil
	case kinds[Binary] || kinds[Image] && kinds[Text]:
		return File{Kind: Binary}, nil
	case kinds[Image]:
		return File{Kind: Image}, nil
	}
	unified, err := udiff.ToUnifiedDiff(labels[0], labels[1], texts[0], edits(texts[0], texts[1]), udiff.DefaultContextLines)
	file := File{Kind: Text, Patch: unified.String()}
	for _, hunk := range unified.Hunks {
		file.add(hunk)
	}
	return file, err
}

// label quotes, as git does, a name that could pass for more lines of the patch.
func label(name string) string {
	if utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl) && !strings.ContainsAny(name, `"\`) {
		return name
	}
	return strconv.Quote(name)
}

func read(ctx context.Context, file workspace.File) (Kind, string, error) {
	size := file.Entry().Size
	switch media, err := preview.MediaType(ctx, file); {
	case err != nil:
		return "", "", err
	case strings.HasPrefix(media, "image/") && size <= MaxImage:
		return Image, "", nil
	case size > MaxText:
		return TooLarge, "", nil
	}
	content, err := file.Read(ctx, 0, MaxText)
	if err != nil {
		return "", "", err
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return Binary, "", err
	}
	return Text, string(data), nil
}

// edits searches the largest replacement again, while that helps. One search stops
// after about a hundred differences, and gives all that lies between as one.
func edits(before, after string) []udiff.Edit {
	all := udiff.Lines(before, after)
	for i := 0; i < refinements && len(all) > 0; i++ {
		largest := slices.MaxFunc(all, func(a, b udiff.Edit) int { return min(a.End-a.Start, len(a.New)) - min(b.End-b.Start, len(b.New)) })
		finer := udiff.Lines(before[largest.Start:largest.End], largest.New)
		if len(finer) < 2 {
			break
		}
		for j := range finer {
			finer[j].Start, finer[j].End = finer[j].Start+largest.Start, finer[j].End+largest.Start
		}
		at := slices.Index(all, largest)
		all = slices.Replace(all, at, at+1, finer...)
	}
	return all
}
