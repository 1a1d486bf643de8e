package providertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Memory is a provider that does no I/O and starts no goroutine, so it works
// under testing/synctest. Its ids and the order of its listings are repeatable.
type Memory struct {
	// Caps may be changed before the first call. ReadsWhilePaused is honoured.
	Caps lifecycle.Capabilities

	mu        sync.Mutex
	created   int
	sandboxes map[lifecycle.SandboxID]*memorySandbox
}

type memorySandbox struct {
	remote lifecycle.Remote
	nodes  map[lifecycle.Path]memoryNode
	// deleted is closed to end the sandbox's commands.
	deleted chan struct{}
}

// NewMemory returns an empty provider that lists, pauses, and reads while paused.
func NewMemory() *Memory {
	return &Memory{
		Caps:      lifecycle.Capabilities{Type: "memory", Reconnect: true, ReadsWhilePaused: true},
		sandboxes: map[lifecycle.SandboxID]*memorySandbox{},
	}
}

// Capabilities implements [lifecycle.Provider].
func (m *Memory) Capabilities() lifecycle.Capabilities { return m.Caps }

// Create implements [lifecycle.Provider].
func (m *Memory) Create(ctx context.Context, req lifecycle.CreateRequest) (lifecycle.Remote, error) {
	if err := ctx.Err(); err != nil {
		return lifecycle.Remote{}, fmt.Errorf("%w: %w", lifecycle.ErrNotCreated, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.created++
	id := lifecycle.SandboxID(fmt.Sprintf("mem-%06d", m.created))
	root := lifecycle.Entry{Path: lifecycle.Root, Type: lifecycle.TypeDir, Mode: 0o755, Modified: time.Now()}
	m.sandboxes[id] = &memorySandbox{
		remote:  lifecycle.Remote{ID: id, State: lifecycle.StateRunning, Labels: maps.Clone(req.Labels)},
		nodes:   map[lifecycle.Path]memoryNode{lifecycle.Root: {entry: root}},
		deleted: make(chan struct{}),
	}
	return m.sandboxes[id].report(), nil
}

func (s *memorySandbox) report() lifecycle.Remote {
	remote := s.remote
	remote.Labels = maps.Clone(remote.Labels)
	return remote
}

// with runs use under the lock, so use must not block.
func (m *Memory) with(ctx context.Context, id lifecycle.SandboxID, use func(*memorySandbox) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	sandbox, ok := m.sandboxes[id]
	if !ok {
		return lifecycle.ErrSandboxGone
	}
	return use(sandbox)
}

// Get implements [lifecycle.Provider].
func (m *Memory) Get(ctx context.Context, id lifecycle.SandboxID) (remote lifecycle.Remote, err error) {
	err = m.with(ctx, id, func(s *memorySandbox) error {
		remote = s.report()
		return nil
	})
	return remote, err
}

// Delete implements [lifecycle.Provider].
func (m *Memory) Delete(ctx context.Context, id lifecycle.SandboxID) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if sandbox, ok := m.sandboxes[id]; ok {
		close(sandbox.deleted)
		delete(m.sandboxes, id)
	}
	return nil
}

// List implements [lifecycle.Lister].
func (m *Memory) List(ctx context.Context, digest lifecycle.Digest, visit func(lifecycle.Remote)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, remote := range m.matching(digest) {
		visit(remote)
	}
	return nil
}

// Sandboxes returns all that the provider holds, oldest first.
func (m *Memory) Sandboxes() []lifecycle.Remote { return m.matching("") }

func (m *Memory) matching(digest lifecycle.Digest) []lifecycle.Remote {
	m.mu.Lock()
	defer m.mu.Unlock()
	var ids []lifecycle.SandboxID
	for id, sandbox := range m.sandboxes {
		if digest == "" || sandbox.remote.Labels[lifecycle.LabelDigest] == string(digest) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	remotes := make([]lifecycle.Remote, len(ids))
	for i, id := range ids {
		remotes[i] = m.sandboxes[id].report()
	}
	return remotes
}

// Pause implements [lifecycle.Pauser].
func (m *Memory) Pause(ctx context.Context, id lifecycle.SandboxID) error {
	return m.move(ctx, id, lifecycle.StatePaused)
}

// Resume implements [lifecycle.Pauser].
func (m *Memory) Resume(ctx context.Context, id lifecycle.SandboxID) error {
	return m.move(ctx, id, lifecycle.StateRunning)
}

func (m *Memory) move(ctx context.Context, id lifecycle.SandboxID, to lifecycle.State) error {
	return m.with(ctx, id, func(s *memorySandbox) error {
		if s.remote.State == lifecycle.StateDead {
			return errDead
		}
		s.remote.State = to
		return nil
	})
}

// SetState changes a sandbox as its provider might on its own, such as to dead.
func (m *Memory) SetState(id lifecycle.SandboxID, state lifecycle.State) error {
	return m.with(context.Background(), id, func(s *memorySandbox) error {
		s.remote.State = state
		return nil
	})
}

// Contents returns a sandbox's regular files whatever its state, or nil if it is gone.
func (m *Memory) Contents(id lifecycle.SandboxID) map[lifecycle.Path]string {
	var files map[lifecycle.Path]string
	_ = m.with(context.Background(), id, func(s *memorySandbox) error {
		files = map[lifecycle.Path]string{}
		for path, node := range s.nodes {
			if node.entry.Type == lifecycle.TypeFile {
				files[path] = node.content
			}
		}
		return nil
	})
	return files
}

// Workspace implements [lifecycle.Provider].
func (m *Memory) Workspace(id lifecycle.SandboxID) lifecycle.Workspace {
	return memoryWorkspace{m, id}
}
