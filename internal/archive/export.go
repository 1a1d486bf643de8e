package archive

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// WriteZip writes a checkpoint's tree as an ordinary zip, under workspace/, with a
// list of what the checkpoint left out.
func WriteZip(to io.Writer, checkpoint fleet.Checkpoint, tree workspace.Tree) error {
	out := zip.NewWriter(to)
	add := func(entry workspace.Entry, content io.Reader) error {
		member, err := out.CreateHeader(headerOf(entry))
		if err == nil && content != nil {
			_, err = io.Copy(member, content)
		} else if err == nil && entry.Type == workspace.TypeSymlink {
			_, err = io.WriteString(member, entry.Target)
		}
		return err
	}
	if err := add(workspace.Entry{Path: workspace.Root, Type: workspace.TypeDir, Mode: 0o755, Modified: checkpoint.Created}, nil); err != nil {
		return err
	}
	if err := tree(add); err != nil {
		return err
	}
	if checkpoint.LeftOutCount > 0 {
		if err := add(workspace.Entry{Path: "/" + leftOutName, Mode: 0o644, Modified: checkpoint.Created}, listOmissions(checkpoint.Contents)); err != nil {
			return err
		}
	}
	return out.Close()
}

func listOmissions(contents fleet.Contents) io.Reader {
	var list bytes.Buffer
	for _, omission := range contents.LeftOut {
		fmt.Fprintf(&list, "%q: %s\n", omission.Path, omission.Why)
	}
	if more := contents.LeftOutCount - int64(len(contents.LeftOut)); more > 0 {
		fmt.Fprintf(&list, "and %d more\n", more)
	}
	return &list
}

func headerOf(entry workspace.Entry) *zip.FileHeader {
	seconds := min(max(entry.Modified.Unix(), 0), math.MaxUint32) // All that a zip can hold.
	header := &zip.FileHeader{Name: string(entry.Path[1:]), Modified: time.Unix(seconds, 0).UTC()}
	switch mode := entry.Mode.Perm(); entry.Type {
	case workspace.TypeDir:
		header.Name += "/"
		header.SetMode(mode | fs.ModeDir)
	case workspace.TypeSymlink:
		header.SetMode(fs.ModePerm | fs.ModeSymlink)
	default:
		header.Method = zip.Deflate
		header.SetMode(mode)
	}
	return header
}
