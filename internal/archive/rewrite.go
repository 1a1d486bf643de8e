package archive

import (
	"context"
	"io"
	"sync"
	"time"
)

// rewriteEvery is how often a bucket is sent the same object. Cloudflare's R2 and Google
// Cloud Storage refuse more than one write a second to a name.
const rewriteEvery = 1100 * time.Millisecond

// rewrite stores an object that changes, such as the mark.
func (a *Archiver) rewrite(ctx context.Context, name string, write func(io.Writer) error) error {
	if _, remote := a.storage.(*bucket); remote {
		done, err := a.rewrites.await(ctx, name)
		if err != nil {
			return err
		}
		defer done()
	}
	return a.storage.Put(ctx, name, write)
}

// turns spaces out the writes to each name.
type turns struct {
	// busy holds, for each name that was just written, a channel that closes when it is free.
	busy sync.Map
}

// await returns when it is the caller's turn. The caller calls done after its write.
func (t *turns) await(ctx context.Context, name string) (done func(), err error) {
	free := make(chan struct{})
	for {
		earlier, taken := t.busy.LoadOrStore(name, free)
		if !taken {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	release := func() {
		t.busy.Delete(name)
		close(free)
	}
	return func() { time.AfterFunc(rewriteEvery, release) }, nil
}

// usingReserve lets a small record be written on a full disk. The reserve is there for
// those that protect files or free space.
func usingReserve(w io.Writer) io.Writer {
	if guarded, ok := w.(diskWriter); ok {
		return guarded.file
	}
	return w
}
