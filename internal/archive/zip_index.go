package archive

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The zips of earlier releases are read, and never written.
const (
	zipNotesName = "sandboard.json"
	leftOutName  = "left-out.txt"
	maxZipNotes  = 64 << 20
	// blockSize is how much of a file was compressed as one independent block.
	blockSize = 1 << 20
)

func zipName(id fleet.CheckpointID) string { return string(id) + ".zip" }

type zipNotes struct {
	Version int `json:"version"`
	// Blocks has an item for each member larger than one block, by its place in
	// the zip's directory: a name might not survive JSON.
	Blocks map[int][]block `json:"blocks,omitempty"`
}

type block struct {
	// Offset counts from the start of the member's compressed bytes.
	Offset int64  `json:"offset"`
	CRC32  uint32 `json:"crc32"`
}

// zipIndex is an archive's directory, checked to be a tree: each path is clean,
// comes once, and lies in a folder that came before it. Nothing unpacked from it
// can therefore pass through a link.
type zipIndex struct {
	// members are in the order stored, the root first.
	members []*member
	byPath  map[workspace.Path]*member
	// leftOut is the list of omissions, if there is one.
	leftOut *zip.File

	// The zip reader reads through source, which is given the caller's cursor for each use.
	mu     sync.Mutex
	source struct{ io.ReaderAt }
}

type member struct {
	path     workspace.Path
	file     *zip.File
	blocks   []block
	children []*member
}

func (m *member) entry() workspace.Entry {
	mode := m.file.Mode()
	entry := workspace.Entry{Path: m.path, Type: workspace.TypeOf(mode), Mode: mode.Perm(), Modified: m.file.Modified.UTC()}
	if entry.Type == workspace.TypeFile {
		entry.Size, entry.Stamp = m.size(), workspace.Stamp(m.file.CRC32)<<32|workspace.Stamp(m.file.UncompressedSize64)
	}
	return entry
}

func (m *member) size() int64 { return int64(m.file.UncompressedSize64) }

func (a *Archiver) readZipIndex(ctx context.Context, archive fleet.Checkpoint) (*zipIndex, error) {
	from := a.cursor(ctx, zipName(archive.ID))
	defer from.close()
	x := &zipIndex{byPath: map[workspace.Path]*member{}}
	x.source.ReaderAt = from
	defer func() { x.source.ReaderAt = nil }()
	directory, err := zip.NewReader(&x.source, archive.Size)
	// A backslash is a fine part of a name here, and add checks the rest.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, from.readError("its directory", err)
	}
	notes, err := readZipNotes(directory)
	if err != nil {
		return nil, from.readError(zipNotesName, err)
	}
	if notes.Version > int(fleet.FormatZip) {
		return nil, errTooNew
	}
	for place, file := range directory.File {
		if file.Name == leftOutName {
			x.leftOut = file
		}
		if file.Name == zipNotesName || file.Name == leftOutName {
			continue
		}
		if err := x.add(file, notes.Blocks[place]); err != nil {
			return nil, from.readError(fmt.Sprintf("%q", file.Name), err)
		}
	}
	if len(x.members) == 0 {
		return nil, damaged("it holds no workspace")
	}
	return x, nil
}

func readZipNotes(directory *zip.Reader) (notes zipNotes, err error) {
	place := slices.IndexFunc(directory.File, func(f *zip.File) bool { return f.Name == zipNotesName })
	if place < 0 {
		return notes, errors.New("it is missing")
	}
	content, err := directory.File[place].Open()
	if err != nil {
		return notes, err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, maxZipNotes))
	if err == nil {
		err = json.Unmarshal(data, &notes)
	}
	return notes, err
}

func (x *zipIndex) add(file *zip.File, blocks []block) error {
	m := &member{path: workspace.Path("/" + strings.TrimSuffix(file.Name, "/")), file: file, blocks: blocks}
	kind, parent := m.entry().Type, x.byPath[m.path.Parent()]
	switch {
	case !isClean(m.path) || x.byPath[m.path] != nil:
		return errors.New("its path is invalid or repeated")
	case m.path == workspace.Root && kind == workspace.TypeDir:
	case parent == nil || !parent.file.Mode().IsDir():
		return errors.New("it is not in a folder")
	case kind == workspace.TypeOther || m.size() < 0 || m.size() > blockSize && int64(len(blocks)) != (m.size()-1)/blockSize+1:
		return errors.New("its type or size is wrong")
	default:
		parent.children = append(parent.children, m)
	}
	x.members, x.byPath[m.path] = append(x.members, m), m
	return nil
}

// dataOffset finds where a member's bytes begin, and leaves the cursor near there.
func (x *zipIndex) dataOffset(from *cursor, m *member) (int64, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.source.ReaderAt = from
	defer func() { x.source.ReaderAt = nil }()
	return m.file.DataOffset()
}
