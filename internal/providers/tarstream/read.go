package tarstream

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/sandboard/sandboard/internal/workspace"
)

// maxPadding is far more than any tar program writes after its end marker.
const maxPadding = 1 << 20

// Source starts a tar stream of a workspace. Its reader must end with an error,
// not io.EOF, if the program that wrote the stream failed.
type Source func() (io.ReadCloser, error)

// Read returns the tree in a tar stream whose names start with top: "." for
// `tar -cf - .` run in /workspace.
//
// A tree has no hard links, so each becomes a file of its own. Tar sends their
// content once only; if there are any, open is called a second time to get it.
func Read(open Source, top string) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		seen, links := newShape(), hardLinks{}
		err := walk(open, top, func(m member) error {
			skipped, err := seen.add(m.Entry)
			switch {
			case err != nil || skipped:
				return err
			case m.sameAs != "":
				return links.add(m)
			}
			err = visit(m.Entry, m.content)
			if m.Type == workspace.TypeDir && errors.Is(err, fs.SkipDir) {
				seen.skip(m.Path)
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		return links.copy(open, top, visit)
	}
}

// member is one entry of a tar stream.
type member struct {
	workspace.Entry
	content io.Reader
	// sameAs is the earlier member of which this one is a hard link.
	sameAs workspace.Path
}

func walk(open Source, top string, visit func(member) error) error {
	stream, err := open()
	if err != nil {
		return err
	}
	defer stream.Close()
	buffered := bufio.NewReaderSize(stream, 64<<10)
	archive := tar.NewReader(unending{buffered})
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return drain(buffered)
		}
		if err != nil {
			return fmt.Errorf("read the workspace's tar stream: %w", err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		m, err := memberOf(header, top)
		switch {
		case err != nil:
			return err
		case m.Path == workspace.Root && m.Type == workspace.TypeDir:
			continue
		case m.Type == workspace.TypeFile:
			m.content = archive
		}
		if err := visit(m); err != nil {
			return err
		}
	}
}

// unending makes tar's end marker the only good end. Package tar also accepts a
// stream that was cut between two members.
type unending struct{ io.Reader }

func (u unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, io.ErrUnexpectedEOF
}

// drain reads on to the end, where a source reports that its program failed.
func drain(stream io.Reader) error {
	n, err := io.Copy(io.Discard, io.LimitReader(stream, maxPadding))
	if n == maxPadding {
		return malformed("it goes on after its end")
	}
	return err
}

func memberOf(header *tar.Header, top string) (member, error) {
	path, err := pathOf(header.Name, top)
	if err != nil {
		return member{}, err
	}
	m := member{Entry: workspace.Entry{
		Path: path, Type: workspace.TypeOther, Modified: header.ModTime, Mode: fs.FileMode(header.Mode).Perm(),
	}}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		m.Type, m.Size = workspace.TypeFile, header.Size
		m.Sparse = header.Typeflag == tar.TypeGNUSparse
	case tar.TypeDir:
		m.Type = workspace.TypeDir
	case tar.TypeSymlink:
		m.Type, m.Target, m.Size = workspace.TypeSymlink, header.Linkname, int64(len(header.Linkname))
		err = checkTarget(m.Entry)
	case tar.TypeLink:
		m.sameAs, err = pathOf(header.Linkname, top)
	}
	return m, err
}

func pathOf(name, top string) (workspace.Path, error) {
	rest, under := strings.CutPrefix(name+"/", top+"/")
	if !under && (top != "." || strings.HasPrefix(name, "/")) {
		return "", malformed("%.200q is outside it", name)
	}
	path, err := workspace.ParsePath(strings.TrimRight(string(workspace.Root)+"/"+rest, "/"))
	if err != nil {
		return "", malformed("%.300v", err)
	}
	return path, nil
}

func checkTarget(link workspace.Entry) error {
	if link.Target == "" || len(link.Target) > workspace.MaxPathLength || strings.ContainsRune(link.Target, 0) {
		return malformed("the link %q has an impossible target", link.Path)
	}
	return nil
}
