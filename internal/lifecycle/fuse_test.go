package lifecycle_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	. "github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers/local"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// installation is a fixture in real time, all of it in one folder, on the local provider.
type installation struct {
	*fixture
	provider *local.Provider
	fuse     *fuse
}

func install(t *testing.T, dir string) *installation {
	in := &installation{fixture: &fixture{T: t, archiveDir: filepath.Join(dir, "archives")}, fuse: &fuse{}}
	var err error
	in.db, err = db.Open(t.Context(), db.Options{Database: filepath.Join(dir, "sandboard.db"), Deployment: "test"})
	in.ok(err)
	t.Cleanup(func() { in.ok(in.db.Close()) })
	in.provider, err = local.New(local.Options{Dir: filepath.Join(dir, "sandboxes")})
	in.ok(err)
	in.faults = pt.NewFaulty(in.provider)
	for _, op := range []pt.Op{pt.OpCreate, pt.OpDelete, pt.OpResume, pt.OpExport, pt.OpImport} {
		in.faults.After(op, func(context.Context, pt.Call) error { return in.fuse.burn(nil) })
	}
	in.opts = Options{
		Deployment: "test", Policy: fleet.DefaultPolicy(), Settle: 100 * time.Millisecond,
		Store: fusedStore{in.db, in.fuse}, Archiver: fusedArchiver{folderArchiver(t, in.archiveDir), in.fuse},
		Providers: []sandbox.NamedProvider{{Name: "cloud", Provider: in.faults.Provider}},
	}
	in.restart()
	t.Cleanup(in.core.Close)
	return in
}

// fuse kills the process after a number of steps. A step is anything that
// outlasts it: a commit, a change at the provider, or one file of a transfer.
type fuse struct{ steps, last atomic.Int64 }

// light counts from now. With zero steps it only counts.
func (f *fuse) light(steps int) {
	f.steps.Store(0)
	f.last.Store(int64(steps))
}

// burn passes on the error of the step that has just been taken.
func (f *fuse) burn(err error) error {
	if f.steps.Add(1) == f.last.Load() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	return err
}

func (f *fuse) through(tree workspace.Tree) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		return tree(func(entry workspace.Entry, content io.Reader) error { return f.burn(visit(entry, content)) })
	}
}

type fusedStore struct {
	fleet.Store
	*fuse
}

func (s fusedStore) Update(ctx context.Context, fn func(fleet.Tx) error) error {
	return s.burn(s.Store.Update(ctx, fn))
}

func (s fusedStore) Lease(ctx context.Context, name string) (fleet.Lease, error) {
	lease, err := s.Store.Lease(ctx, name)
	return fusedLease{lease, s.fuse}, err
}

func (s fusedStore) TryLease(ctx context.Context, name string) (fleet.Lease, error) {
	lease, err := s.Store.TryLease(ctx, name)
	return fusedLease{lease, s.fuse}, err
}

type fusedLease struct {
	fleet.Lease
	*fuse
}

func (l fusedLease) Update(ctx context.Context, fn func(fleet.Tx) error) error {
	return l.burn(l.Lease.Update(ctx, fn))
}

type fusedArchiver struct {
	fleet.Archiver
	*fuse
}

func (a fusedArchiver) Session(deployment fleet.Deployment, key fleet.SessionKey) fleet.SessionArchiver {
	return fusedSession{a.Archiver.Session(deployment, key), a.fuse}
}

type fusedSession struct {
	fleet.SessionArchiver
	*fuse
}

func (s fusedSession) Save(ctx context.Context, req fleet.SaveRequest) (fleet.Contents, error) {
	req.Source.Whole = s.through(req.Source.Whole)
	contents, err := s.SessionArchiver.Save(ctx, req)
	return contents, s.burn(err)
}

func (s fusedSession) SaveCuts(ctx context.Context, req fleet.CutsRequest) (fleet.SavedCuts, error) {
	saved, err := s.SessionArchiver.SaveCuts(ctx, req)
	return saved, s.burn(err)
}

func (s fusedSession) Tree(ctx context.Context, checkpoint fleet.Checkpoint, only func(workspace.Entry) bool) workspace.Tree {
	return s.through(s.SessionArchiver.Tree(ctx, checkpoint, only))
}
