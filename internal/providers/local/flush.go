package local

import (
	"cmp"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// parallelSyncs lets the disk commit several files at once, while the next
	// ones are being unpacked.
	parallelSyncs = 32
	// fewFiles are synced one by one. For more, one sync of the whole file system
	// is cheaper, although it also waits for what other programs have written.
	fewFiles = 128
)

// flusher closes the files and folders of an import, and makes them durable.
type flusher struct {
	// top is opened first: syncfs reports only failures that came after that.
	top   *os.File
	taken int
	syncs errgroup.Group
}

func newFlusher(root *os.Root) (*flusher, error) {
	top, err := dirfs.OpenFolder(root, ".")
	if err != nil {
		return nil, err
	}
	f := &flusher{top: top}
	f.syncs.SetLimit(parallelSyncs)
	return f, nil
}

func (f *flusher) inBulk() bool { return canSyncInBulk && f.taken > fewFiles }

func (f *flusher) take(file *os.File, path workspace.Path) {
	if f.taken++; !f.inBulk() {
		f.syncs.Go(func() error { return explain(path, disk.SyncClose(file)) })
		return
	}
	startWriting(file)
	if err := file.Close(); err != nil {
		f.syncs.Go(func() error { return explain(path, err) })
	}
}

func (f *flusher) finish() error {
	defer f.top.Close()
	var err error
	if f.inBulk() {
		err = explain(workspace.Root, syncFileSystem(f.top))
	}
	return cmp.Or(f.syncs.Wait(), err)
}
