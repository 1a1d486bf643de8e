package simulation

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/providers/providertest"
)

// shelf holds the bytes of archives, for all replicas.
type shelf struct {
	mu    sync.Mutex
	saved map[lifecycle.ArchiveID][]providertest.Item
}

func (s *shelf) get(id lifecycle.ArchiveID) ([]providertest.Item, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	items, ok := s.saved[id]
	return items, ok
}

func (s *shelf) holds(id lifecycle.ArchiveID, path lifecycle.Path) bool {
	items, _ := s.get(id)
	return slices.ContainsFunc(items, func(item providertest.Item) bool { return item.Path == path && item.Content == contentOf(path) })
}

// archiver is one replica's way to the shelf, on which any step may fail.
type archiver struct {
	*shelf
	r *replica
}

func (a archiver) Save(ctx context.Context, id lifecycle.ArchiveID, tree lifecycle.Tree) (lifecycle.Contents, error) {
	items, err := providertest.Collect(tree)
	if err != nil {
		return lifecycle.Contents{}, fmt.Errorf("read the workspace: %w", err)
	}
	a.r.w.exports.Add(1)
	if err := a.r.pass("save an archive", 1); err != nil {
		return lifecycle.Contents{}, err
	}
	// An upload can outlive its lease and its caller, but not its deadline.
	if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
		return lifecycle.Contents{}, context.DeadlineExceeded
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.saved[id] = items
	return lifecycle.Contents{Files: int64(len(items))}, nil
}

// Files is not needed: no move opens a file in an archive.
func (a archiver) Files(lifecycle.Archive) lifecycle.Files { return nil }

func (a archiver) Tree(_ context.Context, archive lifecycle.Archive) lifecycle.Tree {
	return func(visit func(lifecycle.Entry, io.Reader) error) error {
		items, ok := a.get(archive.ID)
		if !ok {
			return lifecycle.Errorf(lifecycle.CodeArchiveDamaged, "archive %s has no bytes", archive.ID)
		}
		// A restore can be cut with some of its files in place.
		return providertest.TreeOf(items...)(func(entry lifecycle.Entry, content io.Reader) error {
			if err := a.r.pass("unpack a file", 0.3); err != nil {
				return err
			}
			return visit(entry, content)
		})
	}
}

func (a archiver) Delete(_ context.Context, id lifecycle.ArchiveID) error {
	if err := a.r.pass("delete an archive", 1); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.saved, id)
	a.r.w.touched(lifecycle.SessionKey{})
	return nil
}
