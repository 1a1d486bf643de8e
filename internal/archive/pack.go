package archive

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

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
)

var bigEndian = binary.BigEndian

type pack struct {
	Object
	// blobs is nil if the header is damaged.
	blobs []packedBlob
}

type packedBlob struct {
	hash           hash
	offset, length uint32
}

// size is what the blob takes in its pack.
func (b packedBlob) size() int64 { return int64(b.length) + int64(packEntrySize) }

func headerSize(blobs int) int { return len(packMagic) + 4 + blobs*packEntrySize + 4 }

func (s session) readPack(ctx context.Context, object Object) (*pack, error) {
	from := s.cursor(ctx, s.path(object.Name))
	defer from.close()
	blobs, err := readHeader(from, object.Size)
	if err != nil {
		err = from.readError(object.Name, err)
	}
	return &pack{object, blobs}, err
}

var errBadHeader = errors.New("its header is wrong")

func readHeader(from *cursor, size int64) ([]packedBlob, error) {
	header := make([]byte, len(packMagic)+4)
	if _, err := from.ReadAt(header, 0); err != nil {
		return nil, err
	}
	start, count := len(header), int(bigEndian.Uint32(header[len(packMagic):]))
	end := headerSize(count)
	if string(header[:len(packMagic)]) != packMagic || int64(end) > min(size, maxBlob) {
		return nil, errBadHeader
	}
	header = slices.Grow(header, end)[:end]
	if _, err := from.ReadAt(header[start:], int64(start)); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(header[:end-4]) != bigEndian.Uint32(header[end-4:]) {
		return nil, errBadHeader
	}
	blobs, offset := make([]packedBlob, 0, count), int64(end)
	for entry := range slices.Chunk(header[start:end-4], packEntrySize) {
		blob := packedBlob{hash(entry), uint32(offset), bigEndian.Uint32(entry[len(hash{}):])} //nolint:gosec // Checked below.
		// A pack that is cut short still has its first blobs.
		if offset += int64(blob.length); offset > min(size, 2*maxBlob) {
			break
		}
		blobs = append(blobs, blob)
	}
	return blobs, nil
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
	header := append(bigEndian.AppendUint32([]byte(packMagic), uint32(len(w.entries)/packEntrySize)), w.entries...) //nolint:gosec // It fits in a pack.
	header = bigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
	name, data := fmt.Sprintf("%s.%05d%s", w.writer, len(w.names), packSuffix), w.data
	w.names, w.size = append(w.names, name), w.size+int64(len(header)+len(data))
	w.entries, w.data, w.spare = w.entries[:0], w.spare[:0], data
	w.storing.Go(func() error { return w.put(w.ctx, name, header, data) })
	return nil
}

// finish returns once every blob is durable.
func (w *packWriter) finish() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.storing.Wait()
}
