package providertest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Memory is a provider that does no I/O and starts no goroutine, so it works
// under testing/synctest. Its ids and the order of its listings are repeatable.
type Memory struct {
	// Caps may be changed before the first call. ReadsWhilePaused is honoured.
	Caps sandbox.Capabilities

	mu        sync.Mutex
	created   int
	sandboxes map[sandbox.ID]*memorySandbox
}

type memorySandbox struct {
	remote sandbox.Remote
	nodes  map[workspace.Path]memoryNode
	// snapshot is the files at the pause of pausedAt, where files cannot be read while paused.
	snapshot map[workspace.Path]memoryNode
	pausedAt time.Time
	// inSnapshot means that it has not run since that snapshot.
	inSnapshot bool
	assigned   bool
	// deleted is closed to end the sandbox's commands.
	deleted   chan struct{}
	processes map[process.ID]*memoryProcess
}

// NewMemory returns an empty provider that lists, pauses, and reads while paused.
func NewMemory() *Memory {
	return &Memory{
		Caps:      sandbox.Capabilities{Type: "memory", Reconnect: true, ReadsWhilePaused: true},
		sandboxes: map[sandbox.ID]*memorySandbox{},
	}
}

// Capabilities implements [sandbox.Provider].
func (m *Memory) Capabilities() sandbox.Capabilities { return m.Caps }

// Create implements [sandbox.Provider].
func (m *Memory) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	if err := ctx.Err(); err != nil {
		return sandbox.Remote{}, fmt.Errorf("%w: %w", sandbox.ErrNotCreated, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.created++
	id := sandbox.ID(fmt.Sprintf("mem-%06d", m.created))
	root := workspace.Entry{Path: workspace.Root, Type: workspace.TypeDir, Mode: 0o755, Modified: time.Now()}
	m.sandboxes[id] = &memorySandbox{
		remote:    sandbox.Remote{ID: id, State: sandbox.StateRunning, Labels: maps.Clone(req.Labels)},
		nodes:     map[workspace.Path]memoryNode{workspace.Root: {entry: root}},
		deleted:   make(chan struct{}),
		processes: map[process.ID]*memoryProcess{},
	}
	return m.sandboxes[id].report(), nil
}

func (s *memorySandbox) report() sandbox.Remote {
	remote := s.remote
	remote.Labels = maps.Clone(remote.Labels)
	return remote
}

// with runs use under the lock, so use must not block.
func (m *Memory) with(ctx context.Context, id sandbox.ID, use func(*memorySandbox) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	box, ok := m.sandboxes[id]
	if !ok {
		return sandbox.ErrGone
	}
	return use(box)
}

// Get implements [sandbox.Provider].
func (m *Memory) Get(ctx context.Context, id sandbox.ID) (remote sandbox.Remote, err error) {
	err = m.with(ctx, id, func(s *memorySandbox) error {
		if remote = s.report(); remote.State.Asleep() && s.inSnapshot {
			remote.PausedAt = s.pausedAt
		}
		return nil
	})
	return remote, err
}

// Assign implements [sandbox.Assigner].
func (m *Memory) Assign(ctx context.Context, id sandbox.ID, labels sandbox.Labels) (remote sandbox.Remote, err error) {
	err = m.with(ctx, id, func(s *memorySandbox) error {
		if s.remote.Labels[sandbox.LabelSpare] != "" && !s.assigned {
			s.assigned = true
			s.remote.Labels = maps.Clone(labels)
		}
		if !s.assigned || !maps.Equal(s.remote.Labels, labels) {
			return sandbox.ErrAssigned
		}
		remote = s.report()
		return nil
	})
	return remote, err
}

// Delete implements [sandbox.Provider].
func (m *Memory) Delete(ctx context.Context, id sandbox.ID) error {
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

// List implements [sandbox.Lister].
func (m *Memory) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, remote := range m.matching(digest) {
		visit(remote)
	}
	return nil
}

// Sandboxes returns all that the provider holds, oldest first.
func (m *Memory) Sandboxes() []sandbox.Remote { return m.matching("") }

func (m *Memory) matching(digest sandbox.Digest) []sandbox.Remote {
	m.mu.Lock()
	defer m.mu.Unlock()
	var ids []sandbox.ID
	for id, box := range m.sandboxes {
		if digest == "" || box.remote.Labels[sandbox.LabelDigest] == string(digest) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	remotes := make([]sandbox.Remote, len(ids))
	for i, id := range ids {
		remotes[i] = m.sandboxes[id].report()
	}
	return remotes
}

// Pause implements [sandbox.Pauser].
func (m *Memory) Pause(ctx context.Context, id sandbox.ID) error {
	return m.move(ctx, id, sandbox.StatePaused)
}

// Resume implements [sandbox.Pauser].
func (m *Memory) Resume(ctx context.Context, id sandbox.ID) error {
	return m.move(ctx, id, sandbox.StateRunning)
}

func (m *Memory) move(ctx context.Context, id sandbox.ID, to sandbox.State) error {
	return m.with(ctx, id, func(s *memorySandbox) error {
		if s.remote.State == sandbox.StateDead {
			return errDead
		}
		m.set(s, to)
		return nil
	})
}

func (m *Memory) set(s *memorySandbox, to sandbox.State) {
	if to == sandbox.StatePaused && s.remote.State != to && !s.inSnapshot && !m.Caps.ReadsWhilePaused {
		s.inSnapshot = true
		// Simulated time stands still, and each pause needs a time of its own.
		s.snapshot, s.pausedAt = maps.Clone(s.nodes), slices.MaxFunc([]time.Time{time.Now(), s.pausedAt.Add(time.Millisecond)}, time.Time.Compare)
	}
	s.inSnapshot = s.inSnapshot && to.Asleep()
	s.remote.State = to
}

// PausedAt returns the time of a sandbox's latest snapshot, or zero.
func (m *Memory) PausedAt(id sandbox.ID) (at time.Time) {
	_ = m.with(context.Background(), id, func(s *memorySandbox) error {
		at = s.pausedAt
		return nil
	})
	return at
}

// RollBack takes a sandbox back to its latest snapshot, as a failed pause does on E2B.
func (m *Memory) RollBack(id sandbox.ID) error {
	return m.with(context.Background(), id, func(s *memorySandbox) error {
		s.nodes, s.remote.State = maps.Clone(s.snapshot), sandbox.StatePaused
		s.inSnapshot = true
		return nil
	})
}

// SetState changes a sandbox as its provider might on its own, such as to dead.
func (m *Memory) SetState(id sandbox.ID, state sandbox.State) error {
	return m.with(context.Background(), id, func(s *memorySandbox) error {
		m.set(s, state)
		return nil
	})
}

// Contents returns a sandbox's regular files whatever its state, or nil if it is gone.
func (m *Memory) Contents(id sandbox.ID) map[workspace.Path]string {
	var files map[workspace.Path]string
	_ = m.with(context.Background(), id, func(s *memorySandbox) error {
		files = map[workspace.Path]string{}
		for path, node := range s.nodes {
			if node.entry.Type == workspace.TypeFile {
				files[path] = node.content
			}
		}
		return nil
	})
	return files
}

// Features implements [sandbox.Provider].
func (m *Memory) Features() sandbox.Features {
	return sandbox.Features{Lister: m, Pauser: m, Hosts: m, Assigner: m}
}

// Workspace implements [sandbox.Provider].
func (m *Memory) Workspace(id sandbox.ID) sandbox.Workspace {
	return memoryWorkspace{m, id}
}
