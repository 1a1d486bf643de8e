package archive

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/klauspost/compress/zstd"
)

// maxBlob is above a chunk, a page and the root of the largest manifest.
const maxBlob = 64 << 20

// hash is the SHA-256 of a blob, unpacked.
type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

func parseHash(text string) (hash, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return hash{}, damaged("%.80q is not a SHA-256", text)
	}
	return hash(raw), nil
}

type hashSet map[hash]struct{}

func (set hashSet) has(h hash) bool {
	_, found := set[h]
	return found
}

// add reports whether the hash is new.
func (set hashSet) add(h hash) bool {
	before := len(set)
	set[h] = struct{}{}
	return len(set) > before
}

type codec struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newCodec() codec {
	// Only bad options fail. The hash makes zstd's own checksum needless.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false), zstd.WithWindowSize(maxChunk), zstd.WithLowerEncoderMem(true), zstd.WithAllLitEntropyCompression(true))
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBlob), zstd.WithDecoderConcurrency(0))
	return codec{encoder, decoder}
}

func (c codec) pack(to, data []byte) []byte { return c.encoder.EncodeAll(data, to) }

var errChecksum = errors.New("its checksum is wrong")

// unpack reuses the memory of into.
func (c codec) unpack(into, packed []byte, want hash) ([]byte, error) {
	data, err := c.decoder.DecodeAll(packed, into[:0])
	if err == nil && sha256.Sum256(data) != want {
		err = errChecksum
	}
	return data, err
}
