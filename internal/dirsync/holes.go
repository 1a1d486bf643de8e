package dirsync

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/sandboard/sandboard/internal/workspace"
)

// BlockSize is the unit in which zeros are left unwritten.
const BlockSize = 4 << 10

var zeroBlock [BlockSize]byte

// ReadData fills a buffer, but stops at a hole that the content knows of. It passes
// over that hole, and returns its length. The error is the reader's own, since
// [io.ReadFull] gives the same one for the end of a stream as for one that was cut.
func ReadData(content io.Reader, into []byte) (n int, hole int64, err error) {
	skipper, _ := content.(workspace.HoleSkipper)
	for n < len(into) && err == nil {
		if skipper != nil {
			hole, err = skipper.SkipHole()
			if hole > 0 || err != nil {
				break
			}
		}
		var got int
		got, err = content.Read(into[n:])
		n += got
	}
	return n, hole, err
}

// eachRun visits content as runs of data, each followed by a number of zeros. Either
// may be empty. It finds whole blocks of zeros, whether or not the content knows of them.
func eachRun(content io.Reader, buffer []byte, visit func(data []byte, zeros int64) error) error {
	for {
		n, hole, readErr := ReadData(content, buffer)
		for rest := buffer[:n]; len(rest) > 0 || hole > 0; {
			data := rest[:runLength(rest, false)]
			zeros := int64(runLength(rest[len(data):], true))
			rest = rest[int64(len(data))+zeros:]
			if len(rest) == 0 {
				zeros, hole = zeros+hole, 0
			}
			if err := visit(data, zeros); err != nil {
				return err
			}
		}
		if readErr == io.EOF { //nolint:errorlint // Only a bare EOF is the end of a stream.
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

// runLength measures the blocks at the start of data that are all zeros, or those that are not.
func runLength(data []byte, zeros bool) (length int) {
	for length < len(data) && bytes.HasPrefix(data[length:], zeroBlock[:]) == zeros {
		length += BlockSize
	}
	return min(length, len(data))
}

// AllZeros reports whether data holds nothing else.
func AllZeros(data []byte) bool {
	rest := data[runLength(data, true):]
	return bytes.HasPrefix(zeroBlock[:], rest)
}

// IsSparse reports whether a file takes less room than its size, and so may have holes.
func IsSparse(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Size()-stat.Blocks*512 >= BlockSize
}

// Content reads a file as far as its entry's size. For a sparse file it is a [workspace.HoleSkipper].
func Content(file *os.File, entry workspace.Entry) io.Reader {
	return section(file, entry.Sparse, 0, entry.Size)
}

func section(file *os.File, sparse bool, offset, end int64) io.Reader {
	if !sparse {
		return io.NewSectionReader(file, offset, end-offset)
	}
	return &sparseFile{file: file, at: offset, end: end}
}

// sparseFile asks the file system where the holes are.
type sparseFile struct {
	file    *os.File
	at, end int64
	// dataEnd is where the next hole begins, unless it lies behind.
	dataEnd int64
}

func (f *sparseFile) SkipHole() (int64, error) {
	if f.at < f.dataEnd || f.at >= f.end {
		return 0, nil
	}
	dataStart, err := f.file.Seek(f.at, seekData)
	switch {
	case errors.Is(err, syscall.ENXIO): // No data follows. The file may also have shrunk.
		size, err := f.file.Seek(0, io.SeekEnd)
		if err != nil {
			return 0, err
		}
		dataStart, f.dataEnd = max(size, f.at), f.end
	case err != nil: // The file system cannot tell, so everything is read.
		dataStart, f.dataEnd = f.at, f.end
	default:
		if f.dataEnd, err = f.file.Seek(dataStart, seekHole); err != nil {
			f.dataEnd = f.end
		}
	}
	hole := min(dataStart, f.end) - f.at
	f.at += hole
	return hole, nil
}

func (f *sparseFile) Read(p []byte) (int, error) {
	if f.at >= f.end {
		return 0, io.EOF
	}
	stop := f.end
	if f.at < f.dataEnd {
		stop = min(stop, f.dataEnd)
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), stop-f.at)], f.at)
	f.at += int64(n)
	return n, err
}
