package tarstream

import (
	"archive/tar"
	"bufio"
	"fmt"
	"io"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Write writes a tree as a tar stream whose names start with top. Pipes,
// sockets and devices are left out. After an error the stream has no end marker.
func Write(w io.Writer, tree workspace.Tree, top string) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	archive, seen, scratch := tar.NewWriter(buffered), newShape(), make([]byte, 64<<10)
	err := tree(func(entry workspace.Entry, content io.Reader) error {
		if clean, err := workspace.ParsePath(string(entry.Path)); err != nil || clean != entry.Path {
			return malformed("%.200q is not a clean path inside it", entry.Path)
		}
		if _, err := seen.add(entry); err != nil {
			return err
		}
		header := &tar.Header{
			Name: top + "/" + entry.Path.Rel(), Mode: int64(entry.Mode.Perm()), ModTime: entry.Modified,
			// Unlike PAX, this format carries names that are not UTF-8 as they are.
			Format: tar.FormatGNU,
		}
		switch entry.Type {
		case workspace.TypeFile:
			header.Typeflag, header.Size = tar.TypeReg, entry.Size
		case workspace.TypeDir:
			header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		case workspace.TypeSymlink:
			header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Target
			if err := checkTarget(entry); err != nil {
				return err
			}
		default:
			return nil
		}
		if err := archive.WriteHeader(header); err != nil || content == nil {
			return err
		}
		// To the very end, where an archive checks its checksum.
		if _, err := io.CopyBuffer(archive, content, scratch); err != nil {
			return fmt.Errorf("copy %q: %w", entry.Path, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// Send runs [Write] into upload. If the tree fails, upload's reader fails too,
// and it is the tree's error that is returned.
func Send(tree workspace.Tree, top string, upload func(io.Reader) error) error {
	r, w := io.Pipe()
	uploaded := make(chan error, 1)
	go func() {
		err := upload(r)
		r.Close()
		uploaded <- err
	}()
	sink := &watchedWriter{Writer: w}
	err := Write(sink, tree, top)
	w.CloseWithError(err)
	if uploadErr := <-uploaded; uploadErr != nil && (err == nil || sink.failed) {
		return uploadErr
	}
	return err
}

// watchedWriter tells the receiver's failure from the tree's.
type watchedWriter struct {
	io.Writer
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}
