package browse

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/flate"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on a folder download. A zip's index stays in memory until its end.
const (
	MaxZipEntries   = 100_000
	maxZipPathBytes = 12 << 20
)

// LeftOutName is the file, beside the folder in a zip, that lists what the zip
// does not hold. It is there only if something was left out.
const LeftOutName = "LEFT-OUT.txt"

// Zip is a folder that has been listed and can be downloaded.
type Zip struct {
	files workspace.Bulk
	dir   workspace.Path
	// pending holds the entries that were listed and are not yet written, each with its Problem.
	pending map[workspace.Path]string
	leftOut []fleet.Omission
	buffer  []byte
}

// NewZip lists everything under dir first, so that a folder past the limit is
// refused before any of it is sent.
func NewZip(ctx context.Context, files workspace.Bulk, dir workspace.Path) (*Zip, error) {
	z := &Zip{files: files, dir: dir, pending: map[workspace.Path]string{}, buffer: make([]byte, 128<<10)}
	entries, pathBytes := 0, 0
	err := files.Walk(ctx, workspace.WalkRequest{Dir: dir}, func(entry workspace.Entry) error {
		entries++
		pathBytes += len(entry.Path) + len(entry.Problem)
		if entries > MaxZipEntries || pathBytes > maxZipPathBytes {
			return errs.Errorf(errs.CodeTooLarge, "%s holds more than a download's limit of %s entries or %s of paths",
				dir, humanize.Comma(MaxZipEntries), humanize.IBytes(maxZipPathBytes)).WithRemedy("Download its folders one by one.")
		}
		if entry.Type == workspace.TypeOther && entry.Problem == "" {
			entry.Problem = notAFile
		}
		z.pending[entry.Path] = entry.Problem
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return z, nil
}

// NameLeftOut adds what the checkpoint that is being zipped does not hold itself.
func (z *Zip) NameLeftOut(checkpoint fleet.Checkpoint) {
	for _, omission := range checkpoint.LeftOut {
		if omission.Path.Within(z.dir) {
			z.leftOut = append(z.leftOut, omission)
		}
	}
	if more := checkpoint.LeftOutCount - int64(len(checkpoint.LeftOut)); more > 0 {
		why := fmt.Sprintf("the checkpoint left out %d more, whose names it did not keep", more)
		z.leftOut = append(z.leftOut, fleet.Omission{Path: workspace.Root, Why: why})
	}
}

const notAFile = "it is a pipe, socket or device"

// Write streams the zip. After an error it has written no index, so no tool
// takes the output for a whole zip.
func (z *Zip) Write(ctx context.Context, to io.Writer) error {
	w := zip.NewWriter(to)
	deflater, err := flate.NewWriter(nil, flate.BestSpeed)
	if err != nil {
		return err
	}
	w.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) {
		deflater.Reset(to)
		return deflater, nil
	})
	if _, err := w.CreateHeader(z.header(workspace.Entry{Path: z.dir, Mode: 0o755, Modified: time.Now()}, fs.ModeDir)); err != nil {
		return err
	}
	err = z.files.Pack(ctx, z.dir)(func(entry workspace.Entry, content io.Reader) error {
		// What has appeared since the listing stays out, so that the limits hold.
		if problem, listed := z.pending[entry.Path]; !listed || problem != "" {
			return ctx.Err()
		}
		delete(z.pending, entry.Path)
		why, err := z.add(w, entry, content)
		if err != nil {
			return fmt.Errorf("zip %s: %w", entry.Path, err)
		}
		if why != "" {
			z.leftOut = append(z.leftOut, fleet.Omission{Path: entry.Path, Why: why})
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	for path, problem := range z.pending {
		why := cmp.Or(problem, "it could not be read, or was removed meanwhile")
		z.leftOut = append(z.leftOut, fleet.Omission{Path: path, Why: why})
	}
	slices.SortFunc(z.leftOut, func(a, b fleet.Omission) int { return cmp.Compare(a.Path, b.Path) })
	if err := z.listLeftOut(w); err != nil {
		return err
	}
	return w.Close()
}

// add writes one entry, or says why it is left out.
func (z *Zip) add(w *zip.Writer, entry workspace.Entry, content io.Reader) (why string, err error) {
	switch {
	case entry.Problem != "":
		return entry.Problem, nil
	case slices.Contains(strings.Split(strings.ReplaceAll(z.name(entry.Path), `\`, "/"), "/"), ".."):
		return "on Windows its name would lead out of the folder", nil
	case entry.Type == workspace.TypeDir:
		_, err = w.CreateHeader(z.header(entry, fs.ModeDir))
		return "", err
	case entry.Type == workspace.TypeSymlink:
		return z.addLink(w, entry)
	case entry.Type == workspace.TypeFile && content != nil:
		return z.addFile(w, entry, content)
	default:
		return notAFile, nil
	}
}

func (z *Zip) addFile(w *zip.Writer, entry workspace.Entry, content io.Reader) (why string, err error) {
	header := z.header(entry, 0)
	header.Method = zip.Deflate
	to, err := w.CreateHeader(header)
	if err != nil {
		return "", err
	}
	n, err := io.CopyBuffer(to, struct{ io.Reader }{content}, z.buffer)
	if err == nil && n < entry.Size {
		return fmt.Sprintf("it shrank while it was read; the zip holds its first %d of %d bytes", n, entry.Size), nil
	}
	return "", err
}

// addLink keeps only links that lead down: unpacked on the reader's own
// machine, any other could reach that machine's files.
func (z *Zip) addLink(w *zip.Writer, entry workspace.Entry) (why string, err error) {
	if !fs.ValidPath(strings.TrimPrefix(entry.Target, "./")) || strings.ContainsAny(entry.Target, `\:`) {
		return fmt.Sprintf("it is a link to %q", entry.Target), nil
	}
	to, err := w.CreateHeader(z.header(entry, fs.ModeSymlink))
	if err == nil {
		_, err = io.WriteString(to, entry.Target)
	}
	return "", err
}

func (z *Zip) name(p workspace.Path) string {
	return path.Join(strings.ReplaceAll(z.dir.Name(), `\`, "_"), strings.TrimPrefix(string(p), string(z.dir)))
}

func (z *Zip) header(entry workspace.Entry, kind fs.FileMode) *zip.FileHeader {
	header := &zip.FileHeader{Name: z.name(entry.Path), Modified: entry.Modified}
	if kind == fs.ModeDir {
		header.Name += "/"
	}
	header.SetMode(kind | entry.Mode.Perm())
	return header
}

func (z *Zip) listLeftOut(w *zip.Writer) error {
	if len(z.leftOut) == 0 {
		return nil
	}
	name := LeftOutName
	if strings.EqualFold(z.dir.Name(), name) {
		name = "_" + name
	}
	to, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	for _, omission := range z.leftOut {
		if err == nil {
			_, err = fmt.Fprintf(to, "%q: %s\n", omission.Path, omission.Why)
		}
	}
	return err
}
