package archive

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// A manifest is a workspace's entries, ordered by folder and then by name, in pages.
// Its root lists the pages. A page ends where a path's checksum says so, so a change
// leaves every other page as it was, and checkpoints share them.
const (
	minPage, maxPage = 64, 448
	pageSpacing      = 192
	manifestName     = "its list of files"
)

// node is an entry of a manifest. One with a Problem was left out.
type node struct {
	workspace.Entry
	// content is the hash of a file that is not empty, or with chunked that of its list of chunks.
	content hash
	chunked bool
	// holes is how much of a file's size takes no room, and so counts towards no limit.
	holes int64
}

// dataSize is a file's size without its holes.
func (n *node) dataSize() int64 { return n.Size - n.holes }

// formatOf returns the oldest format that can hold a manifest.
func formatOf(nodes []*node) fleet.Format {
	if slices.ContainsFunc(nodes, func(n *node) bool { return n.holes > 0 }) {
		return fleet.FormatSparse
	}
	return fleet.FormatPacked
}

// takeContent gives a file the content of another node.
func (n *node) takeContent(of *node) {
	n.content = of.content
	n.chunked = of.chunked
	n.Sparse = of.Sparse
	n.holes = of.holes
}

func (n *node) leftOut() bool { return n.Problem != "" }

func (n *node) hasContent() bool { return n.Type == workspace.TypeFile && n.Size > 0 && !n.leftOut() }

func comparePaths(a, b workspace.Path) int {
	i, j := strings.LastIndexByte(string(a), '/'), strings.LastIndexByte(string(b), '/')
	if order := strings.Compare(string(a[:i]), string(b[:j])); order != 0 {
		return order
	}
	return strings.Compare(string(a[i:]), string(b[j:]))
}

func compareNodes(a, b *node) int { return comparePaths(a.Path, b.Path) }

// The first byte of a node is its place in nodeTypes, plus flags.
var nodeTypes = []workspace.EntryType{workspace.TypeFile, workspace.TypeDir, workspace.TypeSymlink, workspace.TypeOther}

const typeBits, chunkedFlag, sparseFlag, holesFlag = 0x03, 0x04, 0x08, 0x10

func appendText[T ~string](to []byte, text T) []byte {
	return append(binary.AppendVarint(to, int64(len(text))), text...)
}

func (n *node) appendTo(page []byte) []byte {
	flags := byte(slices.Index(nodeTypes, n.Type)) //nolint:gosec // There are four.
	if n.chunked {
		flags |= chunkedFlag
	}
	if n.Sparse {
		flags |= sparseFlag
	}
	if n.holes > 0 {
		flags |= holesFlag
	}
	page = appendText(appendText(appendText(append(page, flags), n.Path), n.Target), n.Problem)
	for _, number := range [...]int64{int64(n.Mode), n.Size, n.Modified.Unix(), int64(n.Modified.Nanosecond()), int64(n.Stamp)} { //nolint:gosec // The bits are kept.
		page = binary.AppendVarint(page, number)
	}
	if n.hasContent() {
		page = append(page, n.content[:]...)
	}
	if n.holes > 0 {
		page = binary.AppendVarint(page, n.holes)
	}
	return page
}

// writeManifest gives each page to store, and then the root, whose hash it returns.
func writeManifest(nodes []*node, store func([]byte) (hash, error)) (hash, error) {
	var pages []pageRef
	for rest := nodes; len(rest) > 0; {
		count, _ := pageLength(rest)
		page, err := writePage(rest[:count], store)
		if err != nil {
			return hash{}, err
		}
		pages = append(pages, page)
		rest = rest[count:]
	}
	return writeRoot(formatOf(nodes), pages, store)
}

// pageLength returns how many of the nodes make the next page. Unless it is closed, more could follow in it.
func pageLength(nodes []*node) (count int, closed bool) {
	for count = minPage; count <= len(nodes); count++ {
		if count == maxPage || crc32.ChecksumIEEE([]byte(nodes[count-1].Path))%pageSpacing == 0 {
			return count, true
		}
	}
	return len(nodes), false
}

func writePage(nodes []*node, store func([]byte) (hash, error)) (pageRef, error) {
	const usualNode = 128
	page := make([]byte, 0, len(nodes)*usualNode)
	for _, n := range nodes {
		page = n.appendTo(page)
	}
	h, err := store(page)
	return pageRef{h, nodes[0].Path}, err
}

func writeRoot(format fleet.Format, pages []pageRef, store func([]byte) (hash, error)) (hash, error) {
	root := []byte{byte(format)} //nolint:gosec // There are three.
	for _, page := range pages {
		root = appendText(append(root, page.hash[:]...), page.first)
	}
	return store(root)
}

// decoder reads a blob. Past its end it gives zeros, and is bad.
type decoder struct {
	data []byte
	// text is the same bytes, so that the strings of a page share one allocation.
	text string
	at   int
	bad  bool
}

func newDecoder(data []byte) *decoder { return &decoder{data: data, text: string(data)} }

func (d *decoder) more() bool { return d.at < len(d.data) && !d.bad }

func (d *decoder) take(n int64) string {
	if d.bad = d.bad || n < 0 || n > int64(len(d.data)-d.at); d.bad {
		return ""
	}
	d.at += int(n)
	return d.text[d.at-int(n) : d.at]
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.data[d.at:])
	d.at, d.bad = d.at+max(size, 0), d.bad || size <= 0
	return n
}

func (d *decoder) string() string { return d.take(d.number()) }

func (d *decoder) hash() (h hash) {
	copy(h[:], d.take(int64(len(h))))
	return h
}

func (d *decoder) err() error {
	if d.bad {
		return damaged("%s cannot be understood", manifestName)
	}
	return nil
}

// pageRef is an item of a manifest's root.
type pageRef struct {
	hash  hash
	first workspace.Path
}

// root returns no pages for the zero Checkpoint.
func (r *reader) root(checkpoint fleet.Checkpoint) (pages []pageRef, _ error) {
	if checkpoint.ID == "" {
		return nil, nil
	} else if checkpoint.Format > fleet.FormatSparse {
		return nil, errTooNew
	}
	h, err := parseHash(checkpoint.SHA256)
	if err != nil {
		return nil, err
	}
	data, err := r.blob(nil, h, manifestName)
	if err != nil {
		return nil, err
	}
	d := newDecoder(data)
	for d.take(1); d.more(); {
		ref := pageRef{d.hash(), workspace.Path(d.string())}
		pages, d.bad = append(pages, ref), d.bad || !ref.first.Within(workspace.Root)
	}
	return pages, d.err()
}

func (r *reader) nodes(pages ...pageRef) (all []*node, _ error) {
	var data []byte
	for _, page := range pages {
		var err error
		if data, err = r.blob(data, page.hash, manifestName); err != nil {
			return nil, err
		}
		d := newDecoder(data)
		for d.more() {
			all = append(all, d.node())
		}
		if err := d.err(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (d *decoder) node() *node {
	flags := d.take(1)[0]
	n := &node{chunked: flags&chunkedFlag != 0}
	n.Type, n.Sparse = nodeTypes[flags&typeBits], flags&sparseFlag != 0
	n.Path, n.Target, n.Problem = workspace.Path(d.string()), d.string(), d.string()
	n.Mode, n.Size = fs.FileMode(d.number()).Perm(), d.number()                                //nolint:gosec // Only the low bits are kept.
	n.Modified, n.Stamp = time.Unix(d.number(), d.number()).UTC(), workspace.Stamp(d.number()) //nolint:gosec // The bits are kept.
	if n.hasContent() {
		n.content = d.hash()
	}
	if flags&holesFlag != 0 {
		n.holes = d.number()
	}
	d.bad = d.bad || n.Size < 0 || !strings.HasPrefix(string(n.Path), string(workspace.Root)+"/")
	return n
}

// manifest returns all of a checkpoint's nodes.
func (r *reader) manifest(checkpoint fleet.Checkpoint) ([]*node, error) {
	pages, err := r.root(checkpoint)
	if err != nil {
		return nil, err
	}
	return r.nodes(pages...)
}
