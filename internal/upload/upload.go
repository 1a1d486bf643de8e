// Package upload reads a folder that was sent as a tar or a zip. All of it is checked
// before any is used, so that a bad one changes nothing.
package upload

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// MaxEntries bounds the files, folders and links of one upload.
const MaxEntries = 100_000

// Totals count the regular files, unpacked.
type Totals struct {
	Files int
	Bytes int64
}

// Folder is an upload in a temporary file. Close it when done.
type Folder struct {
	Totals

	dir  workspace.Path
	file *os.File
	read format
}

// format visits an archive's members. Their entries have no path yet.
type format func(visit func(name string, entry workspace.Entry, content io.Reader) error) error

// Read takes in a tar, a gzipped tar or a zip, whose members are to go below dir.
func Read(body io.Reader, dir workspace.Path) (*Folder, error) {
	file, err := disk.Spool(io.LimitReader(body, sandbox.MaxUpload+1))
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, file: file}
	if err := f.open(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close frees the temporary file.
func (f *Folder) Close() { _ = f.file.Close() }

// AsSent returns the upload's own bytes.
func (f *Folder) AsSent() io.Reader { return io.NewSectionReader(f.file, 0, sandbox.MaxUpload) }

func (f *Folder) open() error {
	size, err := f.file.Seek(0, io.SeekEnd)
	switch {
	case err != nil:
		return err
	case size > sandbox.MaxUpload:
		return errTooLarge
	case size == 0:
		return errs.Invalid("the body is empty").WithRemedy(sendAgain)
	}
	magic := make([]byte, 4)
	_, _ = f.file.ReadAt(magic, 0) // What is shorter is no archive, as tar will find.
	if bytes.Equal(magic, []byte("PK\x03\x04")) || bytes.Equal(magic, []byte("PK\x05\x06")) {
		f.read = zipFormat(f.file, size)
	} else {
		f.read = tarFormat(f.file, size, bytes.HasPrefix(magic, []byte("\x1f\x8b")))
	}
	if err = f.check(); errs.CodeOf(err) == errs.CodeInternal {
		return errs.Invalid("the body cannot be read as a tar or a zip: %v", err).WithRemedy(sendAgain)
	}
	return err
}

const sendAgain = "Send a whole tar, gzipped tar or zip as the body, as curl -T does."

var errTooLarge = errs.Errorf(errs.CodeTooLarge, "the folder is past the limit of %s entries or %s unpacked",
	humanize.Comma(MaxEntries), humanize.IBytes(sandbox.MaxUpload)).WithRemedy("Send it in parts.")

func (f *Folder) check() error {
	types, count := map[workspace.Path]workspace.EntryType{}, 0
	err := f.Walk(func(entry workspace.Entry, content io.Reader) error {
		if count++; count > MaxEntries || entry.Size > sandbox.MaxUpload-f.Bytes {
			return errTooLarge
		}
		if earlier, twice := types[entry.Path]; twice && earlier != entry.Type {
			return errs.Invalid("%s is in the archive both as a %s and as a %s", entry.Path, earlier, entry.Type)
		}
		if types[entry.Path] = entry.Type; content == nil {
			return nil
		}
		f.Files, f.Bytes = f.Files+1, f.Bytes+entry.Size
		_, err := io.Copy(io.Discard, content) // This finds damage.
		return err
	})
	for member := range types {
		for above := member.Parent(); err == nil && above != f.dir; above = above.Parent() {
			if kind := cmp.Or(types[above], workspace.TypeDir); kind != workspace.TypeDir {
				err = errs.Invalid("%s lies below %s, which the archive has as a %s", member, above, kind)
			}
		}
	}
	return err
}

// Walk is a [workspace.Tree].
func (f *Folder) Walk(visit func(workspace.Entry, io.Reader) error) error {
	return f.read(func(name string, entry workspace.Entry, content io.Reader) (err error) {
		if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
			return errs.Invalid("the archive's member %.200q leads out of the folder", name).WithRemedy("Pack it with relative names, as tar -C does.")
		}
		if entry.Path, err = workspace.ParsePath(path.Join(string(f.dir), name)); err != nil {
			return errs.Invalid("the archive's member %.200q: %w", name, err)
		}
		switch {
		case entry.Path == f.dir && entry.Type == workspace.TypeDir:
			return nil
		case entry.Path == f.dir:
			return errors.New("a member has no name")
		case entry.Type == workspace.TypeOther:
			return errs.Invalid("the archive's member %.200q is a hard link, a pipe or a device", name).
				WithRemedy("Leave it out. For hard links, give tar --hard-dereference.")
		case entry.Type != workspace.TypeFile:
			entry.Size, content = 0, nil
		}
		return visit(entry, content)
	})
}

func entryOf(info fs.FileInfo) workspace.Entry {
	kinds := map[fs.FileMode]workspace.EntryType{0: workspace.TypeFile, fs.ModeDir: workspace.TypeDir, fs.ModeSymlink: workspace.TypeSymlink}
	return workspace.Entry{Type: cmp.Or(kinds[info.Mode().Type()], workspace.TypeOther), Size: info.Size(), Mode: info.Mode().Perm(), Modified: info.ModTime()}
}
