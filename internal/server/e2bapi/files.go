package e2bapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io"
	"math"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	filesPath = "/files"
	maxFiles  = 10_000
	// The files of a form that are no larger than smallFile are written filesAtOnce at a time.
	smallFile   = 32 << 10
	filesAtOnce = 250
)

func (a *api) fileRoutes() {
	a.envd("GET "+filesPath, download)
	a.envd("POST "+filesPath, upload)
}

// absolute starts a relative path, and one with ~, at the user's home.
func absolute(raw string) (string, error) {
	if len(raw) > workspace.MaxPathLength || strings.ContainsRune(raw, 0) {
		return "", errs.Invalid("a path has at most %d bytes, and no NUL", workspace.MaxPathLength)
	} else if raw == "~" || strings.HasPrefix(raw, "~/") {
		raw = "." + raw[1:]
	}
	if path.IsAbs(raw) {
		return path.Clean(raw), nil
	}
	return path.Join(process.Home, raw), nil
}

func placeOf(raw, user string) (process.Place, error) {
	if raw == "" {
		return process.Place{}, errs.Invalid("path is required")
	}
	full, err := absolute(raw)
	return process.Place{Path: full, User: user}, err
}

// enterSigned opens a sandbox for the one read or write that a URL was signed for.
func (a *api) enterSigned(r *server.Request, id fleet.E2BID) (app.E2BSandbox, error) {
	operation, suffix := "read", ""
	if r.Request().Method == http.MethodPost {
		operation = "write"
	}
	if expiry := r.QueryParam("signature_expiration"); expiry != "" {
		if at, _ := strconv.ParseInt(expiry, 10, 64); at < a.server.Now().Unix() {
			return app.E2BSandbox{}, errs.Errorf(errs.CodeUnauthorized, "signature is already expired")
		}
		suffix = ":" + expiry
	}
	// The parts are joined by colons, so one here would let a URL pass for that of another path.
	user := r.QueryParam("username")
	if strings.Contains(user, ":") {
		return app.E2BSandbox{}, errs.Invalid("username may not hold a colon")
	}
	prefix, signature := r.QueryParam("path")+":"+operation+":"+user+":", []byte(r.QueryParam("signature"))
	return a.app.E2BBySignature(r.Ctx(), id, r.RealIP(), func(token auth.Secret) bool {
		sum := sha256.Sum256([]byte(prefix + string(token) + suffix))
		return subtle.ConstantTimeCompare(base64.RawStdEncoding.AppendEncode([]byte("v1_"), sum[:]), signature) == 1
	})
}

// allowAnyOrigin lets a product's page use a signed URL. No cookie counts here.
func allowAnyOrigin(r *server.Request) {
	r.Response().Header().Set("Access-Control-Allow-Origin", "*")
	r.Response().Header().Set("Cross-Origin-Resource-Policy", "cross-origin")
}

func download(r *server.Request, running app.RunningSandbox) error {
	at, err := placeOf(r.QueryParam("path"), r.QueryParam("username"))
	if err != nil {
		return err
	}
	file, exact, err := running.Files.Open(r.Ctx(), at)
	if err != nil {
		return err
	}
	defer file.Close()
	allowAnyOrigin(r)
	how := server.Delivery{ContentType: mime.TypeByExtension(path.Ext(at.Path))}
	if exact || r.Request().Header.Get("Range") != "" {
		return r.ServeFile(file, how)
	}
	ctx, done := r.Transfer()
	defer done()
	content, err := file.Read(ctx, 0, math.MaxInt64)
	if err != nil {
		return err
	}
	defer content.Close()
	r.Deliver(path.Base(at.Path), how)
	_, err = io.Copy(r.BodyWriter(), content)
	return err
}

type writtenJSON struct {
	Name     string           `json:"name"`
	Path     string           `json:"path"`
	Type     string           `json:"type"`
	Metadata process.Metadata `json:"metadata,omitempty"`
}

// uploader writes the files of one request.
type uploader struct {
	ctx        context.Context
	files      app.Filesystem
	path, user string
	written    []writtenJSON
	// waiting holds small files that have been read whole.
	waiting []process.NewFile
}

func upload(r *server.Request, running app.RunningSandbox) error {
	req := r.Request()
	metadata, err := metadataIn(req.Header)
	if err != nil {
		return err
	}
	switch encoding := strings.ToLower(req.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		unpacked, err := gzip.NewReader(req.Body)
		if err != nil {
			return errs.Invalid("the body is not gzip: %w", err)
		}
		req.Body = unpacked
	default:
		return errs.Invalid("Content-Encoding must be gzip or identity, not %.50q", encoding)
	}
	ctx, done := r.Transfer()
	defer done()
	u := &uploader{ctx: ctx, files: running.Files, path: r.QueryParam("path"), user: r.QueryParam("username")}
	// The files that came before a fault in the form are written all the same.
	readErr := u.read(req)
	if err := cmp.Or(u.flush(), readErr); err != nil {
		return err
	}
	if err := u.note(metadata); err != nil {
		return err
	}
	allowAnyOrigin(r)
	return r.JSON(http.StatusOK, u.written)
}

// note puts metadata on each file. Writing a file has removed what it had.
func (u *uploader) note(metadata process.Metadata) error {
	if len(metadata) == 0 {
		return nil
	}
	for i, file := range u.written {
		if err := u.files.SetMetadata(u.ctx, process.Place{Path: file.Path, User: u.user}, metadata); err != nil {
			return err
		}
		u.written[i].Metadata = metadata
	}
	return nil
}

func (u *uploader) read(req *http.Request) error {
	form, err := req.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return u.write(u.path, req.Body, false)
	}
	for err == nil {
		part, partErr := form.NextRawPart()
		if err = partErr; err != nil || part.FormName() != "file" {
			continue
		} else if u.path != "" && len(u.written) > 0 {
			return errs.Invalid("path names one file, and the form has several").WithRemedy("Leave path out, and give each its own as its file name.")
		}
		// Not FileName, which drops the folders.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := u.write(cmp.Or(u.path, params["filename"]), part, u.path == ""); err != nil {
			return err
		}
	}
	switch {
	case err != io.EOF: //nolint:errorlint // Only a bare EOF is the end of a form.
		return errs.Invalid("the form cannot be read after %d files: %w", len(u.written), err)
	case len(u.written) == 0:
		return errs.Invalid("the form has no field named file")
	}
	return nil
}

func (u *uploader) write(raw string, content io.Reader, mayWait bool) error {
	at, err := placeOf(raw, u.user)
	if err != nil {
		return err
	} else if len(u.written) == maxFiles {
		return errs.Errorf(errs.CodeTooLarge, "one request may write %d files, and those were written", maxFiles)
	}
	u.written = append(u.written, writtenJSON{Name: path.Base(at.Path), Path: at.Path, Type: "file"})
	if mayWait {
		start, err := io.ReadAll(io.LimitReader(content, smallFile+1))
		if err != nil {
			return errs.Invalid("the upload of %s was cut, and it was not written: %w", at.Path, err)
		}
		content = io.MultiReader(bytes.NewReader(start), content)
		if len(start) <= smallFile {
			u.waiting = append(u.waiting, process.NewFile{At: at, Content: start})
			if len(u.waiting) < filesAtOnce {
				return nil
			}
			return u.flush()
		}
	}
	if err := u.flush(); err != nil {
		return err
	}
	return u.files.Write(u.ctx, at, content)
}

func (u *uploader) flush() error {
	waiting := u.waiting
	u.waiting = nil
	return u.files.WriteAll(u.ctx, waiting)
}
