package browse_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

var errBroken = errors.New("the connection broke")

// tree is a workspace in memory, for sizes and faults that a disk gives slowly.
// Names decide how it behaves: "locked" cannot be read, "broken" fails halfway,
// "slow" never answers, and "endless" holds files without end.
type tree struct {
	lifecycle.Files
	entries []lifecycle.Entry
}

// treeOf takes relative paths, each newer than the last. Folders end in a slash.
// A file holds its own path.
func treeOf(names ...string) *tree {
	t := &tree{}
	for i, name := range names {
		entry := lifecycle.Entry{Path: lifecycle.Path(path.Join("/workspace", name)), Type: lifecycle.TypeDir, Mode: 0o750, Modified: time.Unix(int64(1e9+i), 0)}
		if !strings.HasSuffix(name, "/") {
			entry.Type, entry.Size = lifecycle.TypeFile, int64(len(entry.Path))
		}
		t.entries = append(t.entries, entry)
	}
	return t
}

func (t *tree) List(ctx context.Context, dir lifecycle.Path, visit func(lifecycle.Entry) error) (err error) {
	switch dir.Name() {
	case "locked":
		return lifecycle.Invalid("%s may not be read", dir)
	case "broken":
		return errBroken
	case "slow":
		<-ctx.Done()
		return ctx.Err()
	case "endless":
		for entry := (lifecycle.Entry{Path: dir.Child("x"), Type: lifecycle.TypeFile}); err == nil; {
			err = visit(entry)
		}
	}
	for _, entry := range t.entries {
		if err == nil && entry.Path.Parent() == dir {
			err = visit(entry)
		}
	}
	return err
}

func (t *tree) Open(_ context.Context, path lifecycle.Path) (lifecycle.File, error) {
	if path.Name() == "locked" {
		return nil, lifecycle.Invalid("%s may not be read", path)
	}
	return file(path), nil
}

type file lifecycle.Path

func (f file) Entry() lifecycle.Entry {
	return lifecycle.Entry{Path: lifecycle.Path(f), Size: int64(len(f))}
}

func (f file) Close() error { return nil }

func (f file) Read(context.Context, int64, int64) (io.ReadCloser, error) {
	if path.Base(string(f)) == "broken" {
		return io.NopCloser(iotest.ErrReader(errBroken)), nil
	}
	return io.NopCloser(strings.NewReader(string(f))), nil
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func wantEntries(t *testing.T, entries []lifecycle.Entry, want string) {
	t.Helper()
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Path.Rel())
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
