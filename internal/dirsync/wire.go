package dirsync

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

// A tree travels as entries, each followed by its content if it has any. Content is
// frames of data or of zeros, so a hole takes no room.

// BufferSize is that of the buffers around a stream. A bufio.Reader or Writer of this size is used as it is.
const BufferSize = 64 << 10

const (
	maxFrame = 256 << 10
	maxText  = 2 * workspace.MaxPathLength
	// hugeHole is the length from which frames of zeros are no longer joined.
	hugeHole = 256 << 30
	// sparseBit is sent with an entry's mode.
	sparseBit = 1 << 12
)

// The first byte of an entry is its place here, plus hasContent. The last one ends the stream.
var wireTypes = []workspace.EntryType{workspace.TypeFile, workspace.TypeDir, workspace.TypeSymlink, workspace.TypeOther}

const hasContent, endOfTree = 0x10, 0x20

// Send writes a tree. Its error is passed to the other side too.
func Send(to io.Writer, tree workspace.Tree) error {
	out := bufio.NewWriterSize(to, BufferSize)
	var head, buffer []byte
	inContent := false
	err := tree(func(e workspace.Entry, content io.Reader) error {
		head = append(head[:0], byte(slices.Index(wireTypes, e.Type)))
		mode := int64(e.Mode.Perm())
		if e.Sparse {
			mode |= sparseBit
		}
		for _, n := range []int64{mode, e.Size, e.Modified.Unix(), int64(e.Modified.Nanosecond()), int64(e.Stamp)} { //nolint:gosec // The bits are kept.
			head = binary.AppendVarint(head, n)
		}
		head = appendText(appendText(appendText(head, string(e.Path)), e.Target), e.Problem)
		if content != nil {
			head[0] |= hasContent
			size := int(min(max(e.Size, 0)/BlockSize+1, maxFrame/BlockSize)) * BlockSize
			buffer = slices.Grow(buffer[:0], size)[:size]
		}
		if _, err := out.Write(head); err != nil || content == nil {
			return err
		}
		err := sendContent(out, content, buffer)
		inContent = err != nil
		return err
	})
	if inContent {
		return err // The other side finds the stream cut.
	}
	message := ""
	if err != nil {
		message = err.Error()
	}
	_, _ = out.Write(appendText([]byte{endOfTree}, message[:min(len(message), maxText)])) // Flush reports it.
	return cmp.Or(err, out.Flush())
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendVarint(to, int64(len(text))), text...)
}

// sendContent gives a frame of zeros a negative length, and ends with a length of zero.
func sendContent(out *bufio.Writer, content io.Reader, buffer []byte) error {
	frame := func(length int64, data []byte) error {
		_, _ = out.Write(binary.AppendVarint(out.AvailableBuffer(), length)) // The next call reports it.
		_, err := out.Write(data)
		return err
	}
	err := eachRun(content, buffer, func(data []byte, zeros int64) (err error) {
		if len(data) > 0 {
			err = frame(int64(len(data)), data)
		}
		if zeros > 0 && err == nil {
			err = frame(-zeros, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	return frame(0, nil)
}

var errGarbled = errors.New("the stream of files is garbled")

// Receive reads what [Send] wrote, which it does not trust. Errors of the stream pass through wrap.
func Receive(from io.Reader, wrap func(error) error) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		r := newReceiver(from, wrap)
		for {
			kind, err := r.in.ReadByte()
			if r.fail(err); kind == endOfTree {
				if message := r.text(); message != "" {
					r.fail(errors.New(message))
				}
				return r.err
			}
			entry := r.entry(kind &^ hasContent)
			switch {
			case r.err != nil:
				return r.err
			case kind&hasContent == 0:
				err = visit(entry, nil)
			default:
				r.ended = false
				if err = visit(entry, r); err == nil {
					err = r.discard()
				}
			}
			if err != nil {
				return err
			}
		}
	}
}

// receiver remembers its first error. As a reader, it is the present entry's content.
type receiver struct {
	in   *bufio.Reader
	wrap func(error) error
	err  error

	left        int64
	hole, ended bool
}

func newReceiver(from io.Reader, wrap func(error) error) *receiver {
	return &receiver{in: bufio.NewReaderSize(from, BufferSize), wrap: wrap}
}

func (r *receiver) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && r.err == nil {
		r.err = r.wrap(err)
	}
}

func (r *receiver) number() int64 {
	n, err := binary.ReadVarint(r.in)
	r.fail(err)
	return n
}

func (r *receiver) text() string {
	n := r.number()
	if n < 0 || n > maxText {
		r.fail(errGarbled)
		return ""
	}
	text, err := r.in.Peek(int(n))
	r.fail(err)
	defer r.in.Discard(len(text)) //nolint:errcheck // It is buffered.
	return string(text)
}

func (r *receiver) entry(kind byte) (e workspace.Entry) {
	if int(kind) >= len(wireTypes) {
		r.fail(errGarbled)
		return e
	}
	mode := r.number()
	e.Mode, e.Sparse = fs.FileMode(mode).Perm(), mode&sparseBit != 0 //nolint:gosec // Only the low bits are kept.
	e.Type, e.Size = wireTypes[kind], max(r.number(), 0)
	e.Modified, e.Stamp = time.Unix(r.number(), r.number()), workspace.Stamp(r.number()) //nolint:gosec // The bits are kept.
	e.Path, e.Target, e.Problem = workspace.Path(r.text()), r.text(), r.text()
	return e
}

// nextFrame begins a frame, if the last one is used up.
func (r *receiver) nextFrame() {
	if r.left > 0 || r.ended || r.err != nil {
		return
	}
	n := r.number()
	r.left, r.hole, r.ended = max(n, -n), n < 0, n == 0
	if r.left < 0 || r.left > maxFrame && !r.hole {
		r.fail(errGarbled)
	}
}

// SkipHole joins the frames of one hole, up to a length that cannot overflow.
func (r *receiver) SkipHole() (length int64, _ error) {
	for r.nextFrame(); r.hole && r.err == nil && length < hugeHole; r.nextFrame() {
		if length > 0 && r.left >= hugeHole {
			break
		}
		length, r.left = length+r.left, 0
	}
	return length, r.err
}

// discard passes over the rest of the content.
func (r *receiver) discard() error {
	for r.nextFrame(); !r.ended && r.err == nil; r.nextFrame() {
		if !r.hole {
			_, err := r.in.Discard(int(r.left))
			r.fail(err)
		}
		r.left = 0
	}
	return r.err
}

func (r *receiver) Read(p []byte) (int, error) {
	r.nextFrame()
	switch {
	case r.err != nil:
		return 0, r.err
	case r.ended:
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), r.left)]
	n := len(p)
	if r.hole {
		clear(p)
	} else {
		var err error
		n, err = r.in.Read(p)
		r.fail(err)
	}
	r.left -= int64(n)
	return n, r.err
}

// Names is a tree of bare paths, by which a list of them travels.
func Names(paths []workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		for _, path := range paths {
			if err := visit(workspace.Entry{Path: path, Type: workspace.TypeOther}, nil); err != nil {
				return err
			}
		}
		return nil
	}
}
