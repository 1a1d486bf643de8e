package shell

import (
	"context"
	"crypto/rand"
	"io"
	"strings"

	"github.com/sandboard/sandboard/internal/providers/shellfs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Write implements [sandbox.Workspace], as the shell's last job. A failure that is
// not the content's own goes through explain.
func (sh *Shell) Write(ctx context.Context, path workspace.Path, content io.Reader, explain func(context.Context, error) error) (workspace.Entry, error) {
	if _, err := sh.Run(ctx, path, "prepare_upload "+shellfs.Quote(path)+" "+rand.Text()); err != nil {
		return workspace.Entry{}, explain(ctx, err)
	}
	seal, source := rand.Text(), &watchedReader{Reader: content}
	output, err := sh.Feed(ctx, path, "receive "+seal, io.MultiReader(source, strings.NewReader(seal)))
	switch {
	case source.err != nil:
		return workspace.Entry{}, source.err
	case err != nil:
		return workspace.Entry{}, explain(ctx, err)
	}
	written, err := shellfs.ParseRecord(path, output)
	return written.Entry, err
}

// Feed is [Shell.Run] with input, as the shell's last job. To the script, input
// that fails has only ended.
func (sh *Shell) Feed(ctx context.Context, path workspace.Path, script string, input io.Reader) (string, error) {
	receiving, err := sh.feed(ctx, script)
	if err != nil {
		return "", err
	}
	// If the shell stops taking the input, its answer says why.
	_, _ = io.Copy(sh.conn, input)
	_ = sh.conn.CloseWrite()
	return sh.Files().ReadShort(path, receiving)
}

// watchedReader tells the sender's failure from the sandbox's.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { // Only a bare EOF is the end of a stream.
		r.err = err
	}
	return n, err
}
