package preview

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// Limits on zips and tars.
const (
	MaxZipIndexBytes = 4 << 20
	// MaxUnpackedBytes is how much of a compressed tar is read.
	MaxUnpackedBytes = 256 << 20
	// The shortest entry in a zip's index takes 46 bytes.
	maxZipEntries = MaxZipIndexBytes / 46
	// A tar is counted to its end only if it is no larger than this.
	maxCountedTarBytes = 4 << 20
)

var errUnpacksTooBig = limit.TooBig("unpacked, it is", MaxUnpackedBytes)

// zipIndex bounds what archive/zip keeps in memory: all of the index, and room
// for as many entries as a zip64 end record claims.
type zipIndex struct {
	*blockReader
	left        int
	openElement bool
}

func (z *zipIndex) ReadAt(p []byte, offset int64) (int, error) {
	n, err := z.blockReader.ReadAt(p, offset)
	if z.openElement {
		return n, err
	}
	claimsTooMany := n >= 40 && bytes.HasPrefix(p, []byte("PK\x06\x06")) && binary.LittleEndian.Uint64(p[32:]) > maxZipEntries
	if z.left -= n; z.left < 0 || claimsTooMany {
		return 0, limit.TooBig("its index is", MaxZipIndexBytes)
	}
	return n, err
}

func (s *renderer) openZip() (*zip.Reader, error) {
	index := &zipIndex{blockReader: s.randomAccess(), left: MaxZipIndexBytes}
	r, err := zip.NewReader(index, s.size)
	index.openElement = true
	switch {
	case err == nil, errors.Is(err, zip.ErrInsecurePath): // Names are only shown.
		return r, nil
	case !errors.Is(err, zip.ErrFormat) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case bytes.HasPrefix(s.head, []byte("PK")):
		return nil, errors.New("it is damaged, or only half written")
	default:
		return nil, errors.New("its content is not what its name says")
	}
}

func newListing(first int) *table.Pager {
	return table.NewPager(first, table.Column{Name: "Name"}, table.Column{Name: "Size"}, table.Column{Name: "Modified (UTC)"}, table.Column{Name: "Mode"})
}

func listingRow(name string, info fs.FileInfo) []table.Cell {
	size, modified := "", ""
	if info.Mode().IsRegular() {
		size = humanize.IBytes(uint64(info.Size()))
	}
	if t := info.ModTime(); t.Year() >= 1980 {
		modified = t.UTC().Format("2006-01-02 15:04")
	}
	return table.Texts(printable(name), size, modified, info.Mode().String())
}

func (s *renderer) zipListing() (Body, error) {
	r, err := s.openZip()
	if err != nil {
		return nil, err
	}
	p := newListing(s.opts.Row)
	err = s.fill(p, func() error {
		if p.Seen == len(r.File) {
			return io.EOF
		}
		var cells []table.Cell
		if file := r.File[p.Seen]; p.Wants() {
			cells = listingRow(file.Name, file.FileInfo())
		}
		p.Add(cells)
		return nil
	}, func() bool { return true })
	return &Table{Page: p.Page}, err
}

func (s *renderer) tarListing() (Body, error) {
	// A plain tar is seekable, so that the contents of its files are never read.
	var content io.Reader = io.NewSectionReader(s.randomAccess(), 0, s.size)
	unpacked := &limit.Reader{Left: MaxUnpackedBytes, Err: errUnpacksTooBig}
	switch {
	case bytes.HasPrefix(s.head, []byte("\x1f\x8b")):
		r, err := gzip.NewReader(content)
		if err != nil {
			return nil, fmt.Errorf("it is damaged (%w)", err)
		}
		unpacked.From, content = r, unpacked
	case bytes.HasPrefix(s.head, []byte("BZh")):
		unpacked.From, content = bzip2.NewReader(content), unpacked
	}
	r, p := tar.NewReader(content), newListing(s.opts.Row)
	err := s.fill(p, func() error {
		header, err := r.Next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, errUnpacksTooBig):
			return err
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return errors.New("it is damaged, only half written, or not a tar")
		}
		if header.Linkname != "" {
			header.Name += " → " + header.Linkname
		}
		p.Add(listingRow(header.Name, header.FileInfo()))
		return nil
	}, func() bool {
		return s.size <= maxCountedTarBytes && MaxUnpackedBytes-unpacked.Left <= 8*maxCountedTarBytes
	})
	return &Table{Page: p.Page}, err
}
