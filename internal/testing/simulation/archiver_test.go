package simulation

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// shelf is the storage under every replica's real store of checkpoints.
type shelf struct {
	mu      sync.Mutex
	objects map[string][]byte
	// read is what each save was given of its workspace.
	read map[fleet.CheckpointID]files
	// removals counts the objects that have been deleted.
	removals int
	// full refuses new checkpoints. Small records still fit, as they do in the disk's reserve.
	full bool
}

func (s *shelf) filesOf(id fleet.CheckpointID) files {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read[id]
}

// names returns the objects whose names end in suffix.
func (s *shelf) names(suffix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

// storage is one replica's way to the shelf, on which any step may fail. With no
// replica it is the checker's, and never waits or fails.
type storage struct {
	*shelf
	r *replica
}

func (s storage) pass(what string, risk float64, at point) error {
	if s.r == nil {
		return nil
	}
	if err := s.r.pass(call{name: what, risk: risk, point: at}); err != nil {
		return errs.Errorf(errs.CodeProviderUnavailable, "archive storage failed: %w", err)
	}
	return nil
}

func (s storage) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	var data bytes.Buffer
	if err := cmp.Or(write(&data), s.pass("put "+path.Base(name), 0.4, effectPoint)); err != nil {
		return err
	}
	// An upload can outlive its lease and its caller, but not its deadline.
	if deadline, ok := ctx.Deadline(); ok && time.Now().After(deadline) {
		return context.DeadlineExceeded
	}
	s.mu.Lock()
	full := s.full && (strings.HasSuffix(name, ".pack") || strings.HasSuffix(name, ".checkpoint"))
	if !full {
		s.objects[name] = data.Bytes()
	}
	s.mu.Unlock()
	if full {
		return errs.Errorf(errs.CodeDiskFull, "the storage that holds archives is full")
	}
	return s.pass("reply to put "+path.Base(name), 0.1, replyPoint)
}

func (s storage) Get(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	if err := s.pass("get "+path.Base(name), 0.1, noPoint); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	data, found := s.objects[name]
	if !found {
		return nil, errs.Errorf(errs.CodeArchiveDamaged, "%s is missing", name).WithCause(archive.ErrMissing)
	}
	return io.NopCloser(bytes.NewReader(data[offset:])), nil
}

// ownCleanup marks the context of a save, which may take back what it has written itself.
type ownCleanup struct{}

func (s storage) Remove(ctx context.Context, names ...string) error {
	for _, name := range names {
		if s.r.w.restored && !s.r.dead.Load() && ctx.Value(ownCleanup{}) == nil {
			s.r.w.violate("%s was deleted by a database that had gone back in time", name)
		}
		if err := s.pass("remove "+path.Base(name), 0.4, effectPoint); err != nil {
			return err
		}
		s.r.w.oracle.removing(name)
		s.mu.Lock()
		delete(s.objects, name)
		s.removals++
		s.mu.Unlock()
		s.r.w.touched(fleet.SessionKey{})
	}
	return nil
}

func (s storage) List(_ context.Context, dir string, deep bool, visit func(archive.Object) error) error {
	if err := s.pass("list "+path.Base(dir), 0.1, noPoint); err != nil {
		return err
	}
	var found []archive.Object
	s.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		rest, inside := strings.CutPrefix(name, dir+"/")
		if !deep {
			rest, _, _ = strings.Cut(rest, "/")
		}
		if inside && (len(found) == 0 || found[len(found)-1].Name != rest) {
			found = append(found, archive.Object{Name: rest, Size: int64(len(s.objects[name]))})
		}
	}
	s.mu.Unlock()
	for _, object := range found {
		if err := visit(object); err != nil {
			return err
		}
	}
	return nil
}

// archiver notes what each save reads, for the invariants to compare with.
type archiver struct {
	fleet.Archiver
	r *replica
}

func (w *world) newArchiver(r *replica) archiver {
	real, err := archive.New(archive.Options{Storage: storage{w.archives, r}})
	w.must(err)
	return archiver{real, r}
}

func (a archiver) Session(deployment fleet.Deployment, key fleet.SessionKey) fleet.SessionArchiver {
	return sessionArchiver{a.Archiver.Session(deployment, key), a.r}
}

type sessionArchiver struct {
	fleet.SessionArchiver
	r *replica
}

func (a sessionArchiver) Save(ctx context.Context, req fleet.SaveRequest) (fleet.Contents, error) {
	w, whole := a.r.w, req.Source.Whole
	req.Source.Whole = func(visit func(workspace.Entry, io.Reader) error) error {
		items, err := providertest.Collect(whole)
		if err != nil {
			return err
		}
		if req.Checkpoint.IsArchive() {
			w.exports.Add(1)
		}
		w.archives.mu.Lock()
		w.archives.read[req.Checkpoint.ID] = filesAmong(items)
		w.archives.mu.Unlock()
		return providertest.TreeOf(items...)(visit)
	}
	return a.SessionArchiver.Save(context.WithValue(ctx, ownCleanup{}, true), req)
}

func filesAmong(items []providertest.Item) files {
	found := files{}
	for _, item := range items {
		found[item.Path] = item.Content
	}
	return found
}
