package archive

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
)

// A pack is a header and then its blobs, each one zstd frame. The header is the
// magic, a count, each blob's hash and packed length, and a CRC-32 of all that.
const (
	packMagic = "SBP2"
	// A pack is closed once it has reached packSize.
	packSize      = 6 << 20
	packEntrySize = len(hash{}) + 4
	// headerStart is the magic and the count.
	headerStart = len(packMagic) + 4
	maxPack     = 2 * maxBlob
)

var bigEndian = binary.BigEndian

type pack struct {
	Object
	// blobs is nil if the header is damaged.
	blobs []packedBlob
	// indexed means that the stored index has it, as far as this server knows.
	indexed atomic.Bool
}

type packedBlob struct {
	hash           hash
	offset, length uint32
}

// size is what the blob takes in its pack.
func (b packedBlob) size() int64 { return int64(b.length) + int64(packEntrySize) }

func (b packedBlob) end() int64 { return int64(b.offset) + int64(b.length) }

func (s session) readPack(ctx context.Context, object Object) (*pack, error) {
	from := s.objectCursor(ctx, object, new(int64))
	defer from.close()
	blobs, err := readHeader(from, object.Size)
	if err != nil {
		err = from.readError(object.Name, err)
	}
	return &pack{Object: object, blobs: blobs}, err
}

var errBadHeader = errors.New("its header is wrong")

func readHeader(from *cursor, length int64) ([]packedBlob, error) {
	header := make([]byte, headerStart)
	if _, err := from.ReadAt(header, 0); err != nil {
		return nil, err
	}
	size, err := sizeOfHeader(header)
	if err != nil || int64(size) > length {
		return nil, errBadHeader
	}
	header = slices.Grow(header, size)[:size]
	if _, err := from.ReadAt(header[headerStart:], int64(headerStart)); err != nil {
		return nil, err
	}
	return parseHeader(header, length)
}

// sizeOfHeader needs only the start of one.
func sizeOfHeader(start []byte) (int, error) {
	if len(start) < headerStart || string(start[:len(packMagic)]) != packMagic {
		return 0, errBadHeader
	}
	size := headerStart + int(bigEndian.Uint32(start[len(packMagic):]))*packEntrySize + crc32.Size
	if size > maxBlob {
		return 0, errBadHeader
	}
	return size, nil
}

func parseHeader(header []byte, length int64) ([]packedBlob, error) {
	end := len(header) - crc32.Size
	if crc32.ChecksumIEEE(header[:end]) != bigEndian.Uint32(header[end:]) {
		return nil, errBadHeader
	}
	blobs, offset := make([]packedBlob, 0, end/packEntrySize), int64(len(header))
	for entry := range slices.Chunk(header[headerStart:end], packEntrySize) {
		blob := packedBlob{hash(entry), uint32(offset), bigEndian.Uint32(entry[len(hash{}):])} //nolint:gosec // Checked below.
		// A pack that is cut short still has its first blobs.
		if offset += int64(blob.length); offset > min(length, maxPack) {
			break
		}
		blobs = append(blobs, blob)
	}
	return blobs, nil
}

func encodeHeader(entries []byte) []byte {
	header := bigEndian.AppendUint32([]byte(packMagic), uint32(len(entries)/packEntrySize)) //nolint:gosec // It fits in a pack.
	header = append(header, entries...)
	return bigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
}

// packWriter fills one pack while it stores the one before.
type packWriter struct {
	session
	ctx    context.Context
	writer fleet.CheckpointID

	entries, data, spare []byte
	storing              errgroup.Group
	// names are the packs so far, and size their bytes.
	names []string
	size  int64
	has   hashSet
	// written are those packs, as reading their headers would give them.
	written []*pack
}

func (s session) packWriter(ctx context.Context, writer fleet.CheckpointID) *packWriter {
	return &packWriter{session: s, ctx: ctx, writer: writer, has: hashSet{}}
}

func (w *packWriter) add(h hash, data []byte) error {
	return w.append(h, func(to []byte) []byte { return w.codec.pack(to, data) })
}

func (w *packWriter) addPacked(h hash, packed []byte) error {
	return w.append(h, func(to []byte) []byte { return append(to, packed...) })
}

func (w *packWriter) append(h hash, blob func(to []byte) []byte) error {
	if !w.has.add(h) {
		return nil
	}
	before := len(w.data)
	if before > packSize/16 || len(w.names) > 0 { // It is a large save, so grow once.
		w.data = slices.Grow(w.data, max(packSize+maxChunk+(64<<10)-before, 0))
	}
	w.data = blob(w.data)
	w.entries = bigEndian.AppendUint32(append(w.entries, h[:]...), uint32(len(w.data)-before)) //nolint:gosec // It is under maxBlob.
	if len(w.data)+len(w.entries) < packSize {
		return nil
	}
	return w.flush()
}

func (w *packWriter) flush() error {
	if err := w.storing.Wait(); err != nil || len(w.entries) == 0 {
		return err
	}
	header := encodeHeader(w.entries)
	name, data := fmt.Sprintf("%s.%05d%s", w.writer, len(w.names), packSuffix), w.data
	w.names, w.size = append(w.names, name), w.size+int64(len(header)+len(data))
	object := Object{name, int64(len(header) + len(data))}
	blobs, err := parseHeader(header, object.Size)
	if err != nil {
		return err
	}
	w.written = append(w.written, &pack{Object: object, blobs: blobs})
	w.entries, w.data, w.spare = w.entries[:0], w.spare[:0], data
	w.storing.Go(func() error { return w.put(w.ctx, name, header, data) })
	return nil
}

// taken is the size of the blobs so far, stored or not.
func (w *packWriter) taken() int64 { return w.size + int64(len(w.data)+len(w.entries)) }

// finish returns once every blob is durable.
func (w *packWriter) finish() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.storing.Wait()
}
