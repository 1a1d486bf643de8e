package server

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// contentPolicy gives a sandbox's file an origin of its own, in which nothing
	// runs and nothing is fetched.
	contentPolicy = "sandbox; " + pdfPolicy
	// pdfPolicy has no sandbox, because browsers' PDF viewers refuse to run in one.
	pdfPolicy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"

	// A download may take maxSilence, and then a second for each slowestDownload bytes.
	slowestDownload = 16 << 10

	codeBadRange errs.Code = "range_not_satisfiable"
)

// Delivery says how content is handed over. The zero value is a download.
type Delivery struct {
	// Inline lets the browser show the file.
	Inline      bool
	ContentType string
}

// ServeFile streams a file, or the range asked for. The caller closes the file.
func (r *Request) ServeFile(file workspace.File, how Delivery) error {
	entry := file.Entry()
	h, version := r.Response().Header(), fmt.Sprintf(`"%x-%x"`, entry.Modified.UnixNano(), entry.Size)
	part, err := rangeOf(r.Request().Header, version, entry.Size)
	if err != nil {
		h.Set("Content-Range", fmt.Sprintf("bytes */%d", entry.Size))
		return err
	}
	ctx, done := r.Transfer()
	defer done()
	content := io.NopCloser(strings.NewReader(""))
	if part.length > 0 {
		if content, err = file.Read(ctx, part.offset, part.length); err != nil {
			return err
		}
	}
	defer content.Close()

	r.Deliver(entry.Path.Name(), how)
	h.Set("Content-Length", strconv.FormatInt(part.length, 10))
	h.Set("Accept-Ranges", "bytes")
	h.Set("Etag", version)
	status := http.StatusOK
	if part.asked {
		status = http.StatusPartialContent
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", part.offset, part.offset+part.length-1, entry.Size))
	}
	patience := maxSilence + time.Duration(min(part.length/slowestDownload, 1<<30))*time.Second
	defer time.AfterFunc(patience, r.cutOff).Stop()
	r.Response().WriteHeader(status)
	// The bare writer can use sendfile, which echo's wrapper hides.
	sent, err := io.Copy(r.Response().Writer, content)
	if err == nil && sent < part.length {
		err = fmt.Errorf("%s shrank while it was sent: %w", entry.Path, io.ErrUnexpectedEOF)
	}
	return err
}

// ServeZip breaks the connection if it fails halfway, as any handler's error does.
func (r *Request) ServeZip(files app.Files, dir workspace.Path) error {
	folder, err := files.Zip(r.Ctx(), dir)
	if err != nil {
		return err
	}
	ctx, done := r.Transfer()
	defer done()
	r.Deliver(dir.Name()+".zip", Delivery{ContentType: "application/zip"})
	out := bufio.NewWriterSize(r.BodyWriter(), 64<<10)
	if err := folder.Write(ctx, out); err != nil {
		return err
	}
	return out.Flush()
}

// Transfer is for a long upload or download. If the caller is revoked meanwhile,
// the context ends and the connection is cut.
func (r *Request) Transfer() (context.Context, func()) {
	ctx, release := r.Caller.Watch(r.Ctx())
	cut := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(cut)
		r.cutOff()
	})
	return ctx, func() {
		if !stop() {
			<-cut
		}
		release()
	}
}

// BodyWriter writes a response of unknown length, to a client that keeps reading.
func (r *Request) BodyWriter() io.Writer { return steadyWriter{r} }

type steadyWriter struct{ r *Request }

func (w steadyWriter) Write(p []byte) (int, error) {
	defer time.AfterFunc(maxSilence, w.r.cutOff).Stop()
	return w.r.Response().Write(p)
}

// Push writes part of a response, and sends it at once.
func (r *Request) Push(data []byte) error {
	defer time.AfterFunc(maxSilence, r.cutOff).Stop()
	if _, err := r.Response().Write(data); err != nil {
		return err
	}
	return r.control.Flush()
}

// Deliver sets the headers for content that is not ours, and may not act as ours.
// The name may be empty.
func (r *Request) Deliver(name string, how Delivery) {
	h, contentType, placement := r.Response().Header(), cmp.Or(how.ContentType, "application/octet-stream"), "attachment"
	if how.Inline {
		placement = "inline"
	}
	if name != "" {
		h.Set("Content-Disposition", disposition(placement, name))
	}
	h.Set("Content-Type", contentType)
	h.Set("Content-Security-Policy", contentPolicy)
	if contentType == "application/pdf" {
		h.Set("Content-Security-Policy", pdfPolicy)
	}
}

// disposition names a file twice: in plain ASCII, and exactly, as far as a name
// can be text. Invisible characters go, since they can disguise an extension.
func disposition(placement, name string) string {
	exact := strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return '_'
		}
		return r
	}, name)
	ascii := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || strings.ContainsRune(`"\%`, r) {
			return '_'
		}
		return r
	}, exact)
	header := placement + `; filename="` + ascii + `"`
	if ascii != exact {
		header += "; filename*=UTF-8''" + strings.ReplaceAll(url.QueryEscape(exact), "+", "%20")
	}
	return header
}

// byteRange is the part of a file to send.
type byteRange struct {
	offset, length int64
	asked          bool
}

// rangeOf honours a single range. As RFC 9110 allows, it answers several, or one
// that it cannot read, with the whole file. [http.ServeContent] is no use here: it
// needs to seek, and has sent its status before a provider's read can fail.
func rangeOf(h http.Header, version string, size int64) (byteRange, error) {
	whole := byteRange{length: size}
	asked, isBytes := strings.CutPrefix(h.Get("Range"), "bytes=")
	from, to, isRange := strings.Cut(strings.TrimSpace(asked), "-")
	if !isBytes || !isRange || size == 0 || cmp.Or(h.Get("If-Range"), version) != version {
		return whole, nil
	}
	first, badFirst := strconv.ParseUint(cmp.Or(from, "0"), 10, 63)
	last, badLast := strconv.ParseUint(cmp.Or(to, strconv.FormatInt(size-1, 10)), 10, 63)
	if cmp.Or(badFirst, badLast) != nil || from+to == "" || to != "" && last < first {
		return whole, nil //nolint:nilerr // A range that cannot be read is ignored.
	}
	start, end := int64(first), min(int64(last), size-1)
	if from == "" {
		start, end = max(size-int64(last), 0), size-1
	}
	if start >= size {
		return byteRange{}, errs.Errorf(codeBadRange, "the Range starts past the end of the file, which has %d bytes", size)
	}
	return byteRange{start, end - start + 1, true}, nil
}
