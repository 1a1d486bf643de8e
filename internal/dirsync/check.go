package dirsync

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/sandboard/sandboard/internal/workspace"
)

// maxCheckers bounds the cores that one check takes.
const maxCheckers = 8

// Check is [workspace.Scanner.Check] for a folder.
func Check(ctx context.Context, root *os.Root, spans []workspace.Span) (differing []workspace.Path, _ error) {
	same := make([]bool, len(spans))
	var next atomic.Int64
	var checkers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxCheckers) {
		checkers.Go(func() {
			c := checker{folders: folders{top: root}, buffer: make([]byte, 128<<10)}
			defer c.leave()
			for ctx.Err() == nil {
				i := next.Add(1) - 1
				if i >= int64(len(spans)) {
					return
				}
				same[i] = c.matches(spans[i])
			}
		})
	}
	checkers.Wait()
	for i, span := range spans {
		if !same[i] {
			differing = append(differing, span.Path)
		}
	}
	return differing, ctx.Err()
}

type checker struct {
	folders
	buffer []byte
}

// matches takes any failure for a difference. The read that follows reports it.
func (c *checker) matches(span workspace.Span) bool {
	file, info, err := c.openFile(span.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	if info.Size() != span.FileSize {
		return false
	}
	at := span.Offset
	for _, piece := range span.Pieces {
		content := section(file, piece.IsHole(), at, at+piece.Size)
		if piece.IsHole() && !c.isHole(content, piece.Size) || !piece.IsHole() && !c.hashesTo(content, piece.SHA256) {
			return false
		}
		at += piece.Size
	}
	return true
}

func (c *checker) hashesTo(content io.Reader, want [sha256.Size]byte) bool {
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, content, c.buffer)
	return err == nil && [sha256.Size]byte(sum.Sum(nil)) == want
}

var errNotZeros = errors.New("the hole holds data")

func (c *checker) isHole(content io.Reader, size int64) bool {
	err := eachRun(content, c.buffer, func(data []byte, zeros int64) error {
		if !AllZeros(data) {
			return errNotZeros
		}
		size -= int64(len(data)) + zeros
		return nil
	})
	return err == nil && size == 0
}

// maxSpanPieces bounds a span that is received.
const maxSpanPieces = 1 << 16

// AppendSpan encodes a span for [ReadSpans].
func AppendSpan(to []byte, span workspace.Span) []byte {
	to = appendText(to, string(span.Path))
	to = binary.AppendVarint(to, span.FileSize)
	to = binary.AppendVarint(to, span.Offset)
	to = binary.AppendVarint(to, int64(len(span.Pieces)))
	for _, piece := range span.Pieces {
		to = binary.AppendVarint(to, piece.Size)
		to = appendText(to, string(piece.SHA256[:]))
	}
	return to
}

// ReadSpans decodes spans up to the end of a stream.
func ReadSpans(from io.Reader) (spans []workspace.Span, _ error) {
	r := newReceiver(from, func(err error) error { return err })
	for r.err == nil {
		if _, err := r.in.Peek(1); err == io.EOF {
			break
		}
		span := workspace.Span{Path: workspace.Path(r.text()), FileSize: r.number(), Offset: r.number()}
		count := r.number()
		if count > maxSpanPieces || !span.Path.Within(workspace.Root) {
			r.fail(errGarbled)
		}
		for ; count > 0 && r.err == nil; count-- {
			piece := workspace.Piece{Size: r.number()}
			copy(piece.SHA256[:], r.text())
			span.Pieces = append(span.Pieces, piece)
		}
		spans = append(spans, span)
	}
	return spans, r.err
}
