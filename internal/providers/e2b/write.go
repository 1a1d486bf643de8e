package e2b

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Write uploads beside the workspace's files and then renames, because envd
// writes in place.
func (w sandboxClient) Write(ctx context.Context, path workspace.Path, content io.Reader) (entry workspace.Entry, err error) {
	if strings.Contains(string(path), "/"+workspace.StagedPrefix) {
		return entry, errs.Invalid("names that start with %s are reserved", workspace.StagedPrefix)
	}
	err = w.withUpload(ctx, content, func(name string) error {
		written, err := w.asUser().Describe(ctx, "commit", path, name)
		entry = written.Entry
		return err
	})
	return entry, err
}

// Remove implements [sandbox.Workspace].
func (w sandboxClient) Remove(ctx context.Context, path workspace.Path) error {
	return w.asUser().Remove(ctx, path)
}

// withUpload stores content under a new name at the top of the workspace, which
// envd makes if need be. If it arrives whole, use must move or remove it.
func (w sandboxClient) withUpload(ctx context.Context, content io.Reader, use func(name string) error) error {
	name := ident.New[string](workspace.StagedPrefix)
	path := workspace.Root.Child(name)
	err := w.upload(ctx, path, content)
	if err == nil {
		err = use(name)
	}
	if err != nil && !absent(err) {
		w.cleanUp(ctx, "filesystem.Filesystem/Remove", pathRequest{path})
	}
	return err
}

// upload streams a multipart form, the one kind that every envd takes.
func (w sandboxClient) upload(ctx context.Context, path workspace.Path, content io.Reader) error {
	var framing bytes.Buffer
	form := multipart.NewWriter(&framing)
	_, _ = form.CreateFormFile("file", path.Name()) // A buffer cannot fail.
	head := framing.Len()
	_ = form.Close()
	source := &revocableReader{from: content}
	reply, err := w.send(ctx, envdCall{
		method: http.MethodPost, path: w.filesPath(string(path)), patient: true,
		header: http.Header{"Content-Type": {form.FormDataContentType()}},
		upload: io.MultiReader(bytes.NewReader(framing.Bytes()[:head]), source, bytes.NewReader(framing.Bytes()[head:])),
	})
	if err == nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(reply, maxUnaryReply))
		reply.Close()
	}
	switch sourceErr := source.revoke(); {
	case statusOf(err) == http.StatusInsufficientStorage:
		return diskFull()
	case statusOf(err) == http.StatusRequestEntityTooLarge:
		return errs.Errorf(errs.CodeTooLarge, "the upload is larger than the sandbox's gateway allows").WithRemedy(errs.RemedyOf(err))
	case sourceErr == io.EOF: //nolint:errorlint // Only a bare EOF is the end of a stream.
		return err
	default:
		return cmp.Or(sourceErr, err, withRemedy(io.ErrShortWrite, routeRemedy))
	}
}

// revocableReader is a caller's reader in the hands of net/http, which may go on
// reading after a request has failed.
type revocableReader struct {
	mu       sync.Mutex
	from     io.Reader
	err      error
	returned bool
}

func (r *revocableReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.returned {
		return 0, io.ErrClosedPipe
	}
	n, r.err = r.from.Read(p)
	return n, r.err
}

// revoke waits for a read under way, and returns how the reader ended, if it did.
func (r *revocableReader) revoke() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.returned = true
	return r.err
}
