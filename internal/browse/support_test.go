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

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

var errBroken = errors.New("the connection broke")

// tree is a workspace in memory, for sizes and faults that a disk gives slowly.
// Names decide how it behaves: "locked" cannot be read, "broken" fails halfway,
// "slow" never answers, and "endless" holds files without end.
type tree struct {
	workspace.Files
	entries []workspace.Entry
}

// treeOf takes relative paths, each newer than the last. Folders end in a slash.
// A file holds its own path.
func treeOf(names ...string) *tree {
	t := &tree{}
	for i, name := range names {
		entry := workspace.Entry{Path: workspace.Path(path.Join("/workspace", name)), Type: workspace.TypeDir, Mode: 0o750, Modified: time.Unix(int64(1e9+i), 0)}
		if !strings.HasSuffix(name, "/") {
			entry.Type, entry.Size = workspace.TypeFile, int64(len(entry.Path))
		}
		t.entries = append(t.entries, entry)
	}
	return t
}

func (t *tree) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) (err error) {
	switch dir.Name() {
	case "locked":
		return errs.Invalid("%s may not be read", dir)
	case "broken":
		return errBroken
	case "slow":
		<-ctx.Done()
		return ctx.Err()
	case "endless":
		for entry := (workspace.Entry{Path: dir.Child("x"), Type: workspace.TypeFile}); err == nil; {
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

func (t *tree) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return workspace.WalkByListing(ctx, t, req, visit)
}

func (t *tree) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return t.Walk(ctx, workspace.WalkRequest{Dir: dir}, func(entry workspace.Entry) error {
			switch {
			case entry.Type != workspace.TypeFile:
				return visit(entry, nil)
			case entry.Path.Name() == "locked":
				return nil
			case entry.Path.Name() == "broken":
				return visit(entry, iotest.ErrReader(errBroken))
			}
			return visit(entry, strings.NewReader(string(entry.Path)))
		})
	}
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func wantEntries(t *testing.T, entries []workspace.Entry, want string) {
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
