package guest

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// download follows links anywhere, and hangs on a pipe, as envd does.
func download(w http.ResponseWriter, r *http.Request) {
	u, failure := findUser(r.URL.Query().Get("username"))
	switch {
	case r.Method == http.MethodHead:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case failure != nil:
		Refuse(w, http.StatusUnauthorized, "%s", failure.Message)
		return
	}
	path := u.abs(r.URL.Query().Get("path"))
	file, err := os.Open(path)
	if err != nil {
		refuseFile(w, path, err)
		return
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		refuseFile(w, path, err)
	case info.IsDir():
		Refuse(w, http.StatusBadRequest, "path '%s' is a directory", path)
	case r.Header.Get("Range") == "" && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip"):
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.Copy(packed, file) // The client has hung up.
	default:
		http.ServeContent(w, r, path, info.ModTime(), file)
	}
}

func refuseFile(w http.ResponseWriter, path string, err error) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		Refuse(w, http.StatusNotFound, "path '%s' does not exist", path)
	case errors.Is(err, syscall.ENOSPC):
		Refuse(w, http.StatusInsufficientStorage, "not enough disk space on '%s'", path)
	default:
		Refuse(w, http.StatusInternalServerError, "%v", err)
	}
}

type uploaded struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Type string `json:"type"`
}

// upload writes in place: one that is cut leaves a part of the file.
func upload(w http.ResponseWriter, r *http.Request) {
	u, failure := findUser(r.URL.Query().Get("username"))
	if failure != nil {
		Refuse(w, http.StatusUnauthorized, "%s", failure.Message)
		return
	}
	written := []uploaded{}
	save := func(name string, content io.Reader) bool {
		path := u.abs(cmp.Or(r.URL.Query().Get("path"), name))
		if err := writeFile(path, content); err != nil {
			// Closing with the body unread would reset the connection and lose the reply.
			_, _ = io.Copy(io.Discard, r.Body)
			refuseFile(w, path, err)
			return false
		}
		written = append(written, uploaded{filepath.Base(path), path, "file"})
		return true
	}
	parts, err := r.MultipartReader()
	if err != nil && !save("", r.Body) {
		return
	}
	for parts != nil {
		part, err := parts.NextPart()
		if err == io.EOF { // A wrapped EOF is a cut body.
			break
		} else if err != nil {
			Refuse(w, http.StatusInternalServerError, "error reading form: %v", err)
			return
		}
		if part.FormName() == "file" && !save(part.FileName(), part) {
			return
		}
	}
	Reply(w, http.StatusOK, written)
}

func writeFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
