package providertest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

var errDead = errors.New("the sandbox is dead")

type memoryNode struct {
	entry   workspace.Entry
	content string
}

type memoryWorkspace struct {
	m  *Memory
	id sandbox.ID
}

func (w memoryWorkspace) reading(ctx context.Context, use func(*memorySandbox) error) error {
	return w.m.with(ctx, w.id, func(s *memorySandbox) error {
		if s.remote.State.Asleep() && !w.m.Caps.ReadsWhilePaused {
			return sandbox.ErrPaused
		}
		return use(s)
	})
}

func (w memoryWorkspace) running(ctx context.Context, use func(*memorySandbox) error) error {
	return w.m.with(ctx, w.id, func(s *memorySandbox) error {
		switch {
		case s.remote.State.Asleep():
			return sandbox.ErrPaused
		case s.remote.State == sandbox.StateDead:
			return errDead
		}
		return use(s)
	})
}

func (s *memorySandbox) lookup(path workspace.Path) (workspace.Entry, error) {
	node, ok := s.nodes[path]
	if !ok {
		return workspace.Entry{}, fs.ErrNotExist
	}
	return node.entry, nil
}

type follower func(workspace.Lookup, workspace.Path) (workspace.Path, error)

func (s *memorySandbox) find(path workspace.Path, follow follower) (memoryNode, error) {
	at, err := follow(s.lookup, path)
	if err != nil {
		return memoryNode{}, err
	}
	node, ok := s.nodes[at]
	if !ok {
		return memoryNode{}, workspace.FileNotFound(path)
	}
	return node, nil
}

// under returns what lies below dir, folders before their contents.
func (s *memorySandbox) under(dir workspace.Path) []memoryNode {
	var nodes []memoryNode
	for _, path := range slices.Sorted(maps.Keys(s.nodes)) {
		if path != dir && path.Within(dir) {
			nodes = append(nodes, s.nodes[path])
		}
	}
	return nodes
}

// put stores a node, making its parents.
func (s *memorySandbox) put(node memoryNode) error {
	dir := node.entry.Path.Parent()
	parent, ok := s.nodes[dir]
	if !ok {
		parent.entry = workspace.Entry{Path: dir, Type: workspace.TypeDir, Mode: 0o755, Modified: time.Now()}
		if err := s.put(parent); err != nil {
			return err
		}
	}
	if parent.entry.Type != workspace.TypeDir {
		return workspace.NotFolder(dir)
	}
	s.nodes[node.entry.Path] = node
	return nil
}

func (s *memorySandbox) touch(dir workspace.Path) {
	node := s.nodes[dir]
	node.entry.Modified = time.Now()
	s.nodes[dir] = node
}

func (w memoryWorkspace) Stat(ctx context.Context, path workspace.Path) (workspace.Entry, error) {
	var node memoryNode
	err := w.reading(ctx, func(s *memorySandbox) (err error) {
		node, err = s.find(path, workspace.Lookup.FollowParent)
		node.entry.Path = path
		return err
	})
	return node.entry, err
}

func (w memoryWorkspace) List(ctx context.Context, dir workspace.Path, visit func(workspace.Entry) error) error {
	var children []memoryNode
	err := w.reading(ctx, func(s *memorySandbox) error {
		node, err := s.find(dir, workspace.Lookup.Follow)
		if err != nil {
			return err
		}
		if node.entry.Type != workspace.TypeDir {
			return workspace.NotFolder(dir)
		}
		children = slices.DeleteFunc(s.under(node.entry.Path), func(n memoryNode) bool { return n.entry.Path.Parent() != node.entry.Path })
		return nil
	})
	for _, child := range children {
		child.entry.Path = dir.Child(child.entry.Path.Name())
		if err := visit(child.entry); err != nil {
			return err
		}
	}
	return err
}

func (w memoryWorkspace) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	var node memoryNode
	err := w.reading(ctx, func(s *memorySandbox) (err error) {
		node, err = s.find(path, workspace.Lookup.Follow)
		return err
	})
	if err != nil {
		return nil, err
	}
	if node.entry.Type != workspace.TypeFile {
		return nil, workspace.NotFile(path, node.entry.Type)
	}
	node.entry.Path = path
	return node, nil
}

func (n memoryNode) Entry() workspace.Entry { return n.entry }

func (n memoryNode) Read(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(strings.NewReader(n.content), offset, length)), ctx.Err()
}

func (memoryNode) Close() error { return nil }

func (w memoryWorkspace) Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error) {
	data, err := io.ReadAll(content)
	if err != nil {
		return workspace.Entry{}, err
	}
	entry := workspace.Entry{Type: workspace.TypeFile, Size: int64(len(data)), Modified: time.Now(), Mode: 0o644}
	err = w.running(ctx, func(s *memorySandbox) (err error) {
		if entry.Path, err = workspace.Lookup(s.lookup).Follow(path); err != nil {
			return err
		}
		if old, ok := s.nodes[entry.Path]; ok {
			if old.entry.Type != workspace.TypeFile {
				return workspace.NotFile(path, old.entry.Type)
			}
			entry.Mode = old.entry.Mode
		}
		defer s.touch(entry.Path.Parent())
		return s.put(memoryNode{entry, string(data)})
	})
	entry.Path = path
	return entry, err
}

func (w memoryWorkspace) Remove(ctx context.Context, path workspace.Path) error {
	return w.running(ctx, func(s *memorySandbox) error {
		node, err := s.find(path, workspace.Lookup.FollowParent)
		if err != nil {
			return err
		}
		s.touch(node.entry.Path.Parent())
		maps.DeleteFunc(s.nodes, func(p workspace.Path, _ memoryNode) bool { return p != workspace.Root && p.Within(node.entry.Path) })
		return nil
	})
}

func (w memoryWorkspace) Export(ctx context.Context) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		var items []Item
		err := w.reading(ctx, func(s *memorySandbox) error {
			for _, node := range s.under(workspace.Root) {
				items = append(items, Item{node.entry, node.content})
			}
			return nil
		})
		if err != nil {
			return err
		}
		return TreeOf(items...)(visit)
	}
}

func (w memoryWorkspace) Import(ctx context.Context, tree workspace.Tree) error {
	if err := w.running(ctx, func(*memorySandbox) error { return nil }); err != nil {
		return err
	}
	return tree(func(entry workspace.Entry, content io.Reader) error {
		item, err := readItem(entry, content)
		if err != nil {
			return err
		}
		return w.running(ctx, func(s *memorySandbox) error { return s.put(memoryNode{item.Entry, item.Content}) })
	})
}

func (w memoryWorkspace) Walk(ctx context.Context, req workspace.WalkRequest, visit func(workspace.Entry) error) error {
	return workspace.WalkByListing(ctx, w, req, visit)
}

func (w memoryWorkspace) Pack(ctx context.Context, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		target, err := workspace.RealPath(ctx, w, dir)
		if err != nil {
			return err
		}
		return w.Export(ctx).Moved(target, dir)(visit)
	}
}
