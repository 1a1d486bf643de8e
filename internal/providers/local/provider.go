// Package local keeps each sandbox in a folder on this machine, and runs its
// commands under bubblewrap.
//
// The layout is a stored format:
//
//	<shard>/<id>/record.json   labels and state
//	<shard>/<id>/owner.json    the labels of a spare that was taken
//	<shard>/<id>.<suffix>      an empty file, in the shard of that owner's digest
//	<shard>/<id>/workspace/    the sandbox's /workspace
//	<shard>/<id>/tmp/          its /tmp, from its first command on
//	<shard>/<id>/guest.*       the way to its processes, while it has any
//	staging/                   sandboxes, records and uploads that are not whole yet
//	trash/                     what is being deleted
//
// Every change is prepared in staging and lands with one rename, so a crash
// never leaves half a sandbox, record or file in view.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Options configure a [Provider].
type Options struct {
	// Dir holds the sandboxes. It is made if it is missing, unless Used is set.
	Dir string
	// Used means that Dir is known to hold sandboxes. If it is missing, as on a disk
	// that is not mounted, the provider is down until it is back.
	Used bool
	// Reserve, if set, is that of the disk that holds Dir.
	Reserve *disk.Reserve
	// Bubblewrap is the program that confines commands. Empty means bwrap on PATH.
	Bubblewrap string
	// Memory, in bytes, and Pids bound each sandbox. Zero means half of what the server may have.
	Memory, Pids int64
	// Disk bounds all that a sandbox writes, in bytes.
	Disk int64
	// Internet gives sandboxes a way out, through pasta.
	Internet bool
	// Guest, if set, supplies a guest that starts faster than the server's own program.
	Guest *guest.Binaries
}

// Provider is a [sandbox.Provider], a [sandbox.Lister] and a [sandbox.Pauser].
type Provider struct {
	dir     string
	reserve *disk.Reserve
	jail    jail
	locks   sandboxLocks
	// disk is the limit of a sandbox whose profile sets none.
	disk int64

	binaries *guest.Binaries
	guests   *guest.Pool
	// machines is held while one starts.
	machines sync.Mutex
	// shards holds the folders that are known to be durable.
	shards sync.Map
}

// New opens the folder, clears what a crash left in it, and finds out whether
// commands can run.
func New(opts Options) (*Provider, error) {
	if opts.Dir == "" {
		return nil, errors.New("the local provider needs a folder")
	}
	if err := CheckShape(sandbox.Shape{Memory: opts.Memory, Pids: opts.Pids}); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	p := &Provider{dir: dir, reserve: opts.Reserve, binaries: opts.Guest, disk: cmp.Or(opts.Disk, sandbox.DefaultDisk)}
	p.guests = guest.NewPool(guest.Provider{Connect: p.connectGuest, Running: p.running, WhenPaused: guest.KeepsAnswering})
	if !opts.Used || p.present() == nil {
		err = cmp.Or(os.MkdirAll(p.staging(), 0o700), os.MkdirAll(p.trash(), 0o700), disk.SyncDir(dir), disk.SyncDir(filepath.Dir(dir)))
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the folder for local sandboxes: %w", err)
	}
	p.sweep()
	p.jail = newJail(opts, p.staging())
	p.limitSurvivors()
	return p, nil
}

// CheckShape refuses limits that no sandbox could start under.
func CheckShape(shape sandbox.Shape) error {
	if shape.Memory != 0 && shape.Memory < minMemory || shape.Pids != 0 && shape.Pids < minPids {
		return fmt.Errorf("memory must be at least %d MiB, and pids at least %d", minMemory>>20, minPids)
	}
	return nil
}

// Capabilities implements [sandbox.Provider].
func (p *Provider) Capabilities() sandbox.Capabilities {
	return sandbox.Capabilities{
		Type: "local", Reconnect: true, ReadsWhilePaused: true, ExecProblem: p.jail.problem, Limits: p.jail.describe(p.disk),
		CreatesAtOnce: runtime.NumCPU(),
		NoInternet:    p.jail.pasta == "", OpenNetwork: p.jail.pasta != "",
		Shape: sandbox.Shape{Memory: p.jail.memory, CPUs: float64(runtime.NumCPU()), Pids: p.jail.pids, Disk: p.disk},
	}
}

// Create implements [sandbox.Provider].
func (p *Provider) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	id := newID(sandbox.Digest(req.Labels[sandbox.LabelDigest]))
	rec := record{Version: recordVersion, State: sandbox.StateRunning, Labels: maps.Clone(req.Labels), Shape: req.Shape}
	if err := p.build(ctx, id, rec); err != nil {
		return sandbox.Remote{}, fmt.Errorf("%w: %w", sandbox.ErrNotCreated, whenFull(err))
	}
	if err := disk.SyncDir(filepath.Dir(p.folder(id))); err != nil {
		return sandbox.Remote{}, err
	}
	return p.remote(id, rec)
}

func (p *Provider) build(ctx context.Context, id sandbox.ID, rec record) error {
	if err := cmp.Or(ctx.Err(), p.present(), p.reserve.AllowGrowth()); err != nil {
		return err
	}
	staged := filepath.Join(p.staging(), string(id))
	if err := os.Mkdir(staged, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	if err := makeWorkspace(filepath.Join(staged, workspaceName)); err != nil {
		return err
	}
	if err := rec.write(filepath.Join(staged, recordName)); err != nil {
		return err
	}
	if err := p.makeShard(filepath.Dir(p.folder(id))); err != nil {
		return err
	}
	if err := disk.SyncDir(staged); err != nil {
		return err
	}
	return os.Rename(staged, p.folder(id))
}

// Get implements [sandbox.Provider].
func (p *Provider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	rec, err := p.record(ctx, id)
	if err != nil {
		return sandbox.Remote{}, err
	}
	return p.remote(id, rec)
}

// Delete implements [sandbox.Provider].
func (p *Provider) Delete(ctx context.Context, id sandbox.ID) error {
	if err := ctx.Err(); err != nil || !validID(id) {
		return err
	}
	trashed := filepath.Join(p.trash(), string(id))
	p.reserve.MakeRoom()
	last, _ := p.Get(ctx, id) // A search passes over a pointer that is left.
	return p.locks.stopWork(id, sandbox.ErrGone, func() error {
		p.machines.Lock()
		err := os.Rename(p.folder(id), trashed)
		p.machines.Unlock()
		if err == nil {
			err = disk.SyncDir(filepath.Dir(p.folder(id)))
		} else if err = p.absence(id, err); errors.Is(err, sandbox.ErrGone) {
			err = nil
		}
		if err != nil {
			return err
		}
		_ = os.Remove(p.pointer(id, last.Labels))
		if err := p.halt(id, trashed); err != nil {
			return err
		}
		return purge(trashed)
	})
}

// Pause freezes the sandbox's processes, and refuses writes until Resume.
func (p *Provider) Pause(ctx context.Context, id sandbox.ID) error {
	return p.locks.stopWork(id, sandbox.ErrPaused, func() error {
		if err := p.setState(ctx, id, sandbox.StatePaused); err != nil {
			return err
		}
		return p.freeze(ctx, id, true)
	})
}

// Resume thaws first, so that a crash between the two steps is mended by the next resume.
func (p *Provider) Resume(ctx context.Context, id sandbox.ID) error {
	return p.locks.change(id, func() error {
		if err := p.running(ctx, id); !errors.Is(err, sandbox.ErrPaused) {
			return err
		}
		if err := p.freeze(ctx, id, false); err != nil {
			return err
		}
		return p.setState(ctx, id, sandbox.StateRunning)
	})
}

// List implements [sandbox.Lister]. A record that cannot be read fails a
// search for its session, but only marks a listing of everything as incomplete.
func (p *Provider) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	var unread error
	err := p.eachID(digest, func(id sandbox.ID) error {
		switch remote, err := p.Get(ctx, id); {
		case errors.Is(err, sandbox.ErrGone):
		case err != nil:
			unread = err
		case digest == "" || remote.Labels[sandbox.LabelDigest] == string(digest):
			visit(remote)
		}
		return ctx.Err()
	})
	if err == nil && unread != nil && digest == "" {
		return fmt.Errorf("%w: %w", sandbox.ErrListIncomplete, unread)
	}
	return cmp.Or(err, unread, ctx.Err())
}

// Features implements [sandbox.Provider].
func (p *Provider) Features() sandbox.Features {
	return sandbox.Features{Lister: p, Pauser: p, Sizer: p, Syncers: p, Hosts: p.guests, Assigner: p}
}

// Workspace implements [sandbox.Provider].
func (p *Provider) Workspace(id sandbox.ID) sandbox.Workspace { return workspaceDir{p, id} }
