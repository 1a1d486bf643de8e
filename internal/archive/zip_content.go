package archive

import (
	"archive/zip"
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"

	"github.com/sandboard/sandboard/internal/workspace"
)

// unpacker reads members, one at a time. It checks each block before it hands
// out a byte of it, so not even part of a file is ever served wrong.
type unpacker struct {
	index *zipIndex
	from  *cursor

	member  *member
	start   int64
	at, end int64
	// ready is what is left to hand out of block.
	ready, block []byte

	packed  *bufio.Reader
	inflate io.ReadCloser
}

func newUnpacker(x *zipIndex, from *cursor) *unpacker {
	packed := bufio.NewReaderSize(nil, 32<<10)
	return &unpacker{index: x, from: from, packed: packed, inflate: flate.NewReader(packed)}
}

// open makes Read give up to length bytes of m, from offset.
func (u *unpacker) open(m *member, offset, length int64) {
	u.member, u.start, u.ready = m, -1, nil
	u.at = min(offset, m.size())
	u.end = u.at + min(length, m.size()-u.at)
}

func (u *unpacker) Read(p []byte) (int, error) {
	if u.at >= u.end {
		return 0, io.EOF
	}
	if len(u.ready) == 0 {
		if err := u.load(u.at / blockSize); err != nil {
			return 0, u.from.readError(string(u.member.path), err)
		}
		u.ready = u.block[u.at%blockSize:]
	}
	n := copy(p[:min(int64(len(p)), u.end-u.at)], u.ready)
	u.ready, u.at = u.ready[n:], u.at+int64(n)
	return n, nil
}

func (u *unpacker) load(n int64) (err error) {
	m := u.member
	if u.start < 0 {
		if u.start, err = u.index.dataOffset(u.from, m); err != nil {
			return err
		}
	}
	this, end := block{CRC32: m.file.CRC32}, int64(m.file.CompressedSize64)
	if m.size() > blockSize {
		if this = m.blocks[n]; n+1 < int64(len(m.blocks)) {
			end = m.blocks[n+1].Offset
		}
	}
	u.packed.Reset(io.NewSectionReader(u.from, u.start+this.Offset, end-this.Offset))
	var content io.Reader = u.packed
	if m.file.Method == zip.Deflate {
		if err := u.inflate.(flate.Resetter).Reset(u.packed, nil); err != nil {
			return err
		}
		content = u.inflate
	}
	size := int(min(blockSize, m.size()-n*blockSize))
	u.block = slices.Grow(u.block[:0], size)[:size]
	if _, err := io.ReadFull(content, u.block); err != nil {
		return err
	}
	if crc32.ChecksumIEEE(u.block) != this.CRC32 {
		return errors.New("its checksum is wrong")
	}
	return nil
}

func (u *unpacker) Close() error {
	u.from.close()
	return nil
}

// describe returns a member's entry, with its target if it is a link.
func (u *unpacker) describe(m *member) (workspace.Entry, error) {
	entry := m.entry()
	if entry.Type != workspace.TypeSymlink {
		return entry, nil
	}
	u.open(m, 0, workspace.MaxPathLength)
	target, err := io.ReadAll(u)
	if entry.Target = string(target); err == nil && !validTarget(entry.Target) {
		err = damaged("%s is a link with no valid target", m.path)
	}
	return entry, err
}
