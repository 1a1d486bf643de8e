package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/klauspost/readahead"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// pathsAtOnce bounds what the guest must hold of a list of files to read.
	pathsAtOnce = 10_000
	// checkAtOnce bounds the bytes that the guest hashes for one answer, during which it is silent.
	checkAtOnce = 512 << 20
	// silenceFor ends a scan whose guest has stopped sending.
	silenceFor = time.Minute
)

// Syncer implements [sandbox.Syncers].
func (p *Pool) Syncer(id sandbox.ID) sandbox.Syncer { return syncer{Client{p, id}} }

// syncer leaves a scan that fails to the provider's export, which also reads a paused
// container and files that only root may read.
type syncer struct{ client Client }

func cannotScan(err error) error { return fmt.Errorf("%w: %s", workspace.ErrCannotScan, err.Error()) }

func (s syncer) Walk(ctx context.Context, exclude workspace.Exclusions, visit func(workspace.Entry) error) error {
	request := call{method: http.MethodGet, path: "/tree?" + url.Values{"exclude": exclude.Patterns()}.Encode()}
	return s.receive(ctx, request, func(entry workspace.Entry, _ io.Reader) error { return visit(entry) })
}

func (s syncer) Read(ctx context.Context, paths []workspace.Path) workspace.Tree {
	return s.askAbout(ctx, "/tree/read", paths)
}

// askAbout sends paths to a route that answers with a tree.
func (s syncer) askAbout(ctx context.Context, route string, paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		for batch := range slices.Chunk(paths, pathsAtOnce) {
			var names bytes.Buffer
			_ = dirsync.Send(&names, dirsync.Names(batch)) // A buffer cannot fail.
			if err := s.receive(ctx, call{method: http.MethodPost, path: route, body: names.Bytes()}, visit); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s syncer) Check(ctx context.Context, spans []workspace.Span) (differing []workspace.Path, _ error) {
	for len(spans) > 0 {
		var body []byte
		count, size := 0, int64(0)
		for ; count < min(len(spans), pathsAtOnce) && size < checkAtOnce; count++ {
			body = dirsync.AppendSpan(body, spans[count])
			size += spans[count].DataSize()
		}
		spans = spans[count:]
		request := call{method: http.MethodPost, path: "/tree/check", body: body}
		err := s.receive(ctx, request, func(entry workspace.Entry, _ io.Reader) error {
			if count--; count < 0 {
				return cannotScan(errors.New("the guest named more files than it was asked about"))
			}
			differing = append(differing, entry.Path)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return differing, nil
}

func (s syncer) receive(ctx context.Context, request call, visit func(workspace.Entry, io.Reader) error) error {
	if !s.client.pool.Ready() {
		return workspace.ErrCannotScan
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(silenceFor, cancel)
	defer silence.Stop()
	request.start, request.lane, request.harmless = true, bulk, true
	body, err := s.client.do(ctx, request)
	if err != nil {
		return cannotScan(err)
	}
	defer body.Close()
	// Reading ahead lets the transfer go on while a chunk is compressed.
	ahead, _ := readahead.NewReaderSize(watchedBody{body, silence}, 16, 128<<10) // Only bad sizes fail.
	defer ahead.Close()
	defer cancel() // First, because Close waits for a read.
	return dirsync.Receive(ahead, cannotScan)(visit)
}

// watchedBody counts only the time that is spent waiting for the guest.
type watchedBody struct {
	io.Reader
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(silenceFor)
	defer b.silence.Stop()
	return b.Reader.Read(p)
}

func (s syncer) Apply(ctx context.Context, remove []workspace.Path, write workspace.Tree) error {
	stream, into := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		err := dirsync.Send(into, dirsync.Names(remove))
		if err == nil {
			err = dirsync.Send(into, write)
		}
		sent <- err
		into.CloseWithError(err)
	}()
	err := s.client.send(ctx, call{method: http.MethodPost, path: "/tree/apply", stream: stream, start: true, lane: bulk})
	_ = stream.Close()
	if treeErr := <-sent; treeErr != nil && !errors.Is(treeErr, io.ErrClosedPipe) {
		return treeErr
	}
	return err
}
