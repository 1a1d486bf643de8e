package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The guest answers the common file calls at once. Anything unusual, such as a link
// or a failure, it leaves to the server's shell, which holds the rules and the errors.

// lookUp returns nil for a path that is missing, and the deepest folder on its way.
func lookUp(path string) (info fs.FileInfo, dir string, _ error) {
	if path != root && !strings.HasPrefix(path, root+"/") {
		return nil, "", errUseShell
	}
	at := "/"
	for name := range strings.SplitSeq(path[1:], "/") {
		var err error
		dir, at = at, filepath.Join(at, name)
		switch info, err = os.Lstat(at); {
		case errors.Is(err, fs.ErrNotExist) && at != root:
			return nil, dir, nil
		case err != nil || !info.IsDir() && !info.Mode().IsRegular():
			return nil, "", errUseShell
		}
	}
	return info, dir, nil
}

func describe(w io.Writer, info fs.FileInfo) error {
	file := process.File{Missing: true}
	if info != nil {
		file = process.File{Dir: info.IsDir(), Size: info.Size(), Mode: uint32(info.Mode().Perm()), Modified: info.ModTime().UTC()}
	}
	return json.NewEncoder(w).Encode(file)
}

func statFile(w http.ResponseWriter, r *http.Request) error {
	info, _, err := lookUp(r.URL.Query().Get("path"))
	if err != nil {
		return err
	}
	return describe(w, info)
}

func writeFile(w http.ResponseWriter, r *http.Request) error {
	path, mode := r.URL.Query().Get("path"), fs.FileMode(0o644)
	old, dir, err := lookUp(path)
	if err != nil || old != nil && old.IsDir() {
		return errUseShell
	} else if old != nil {
		mode = old.Mode().Perm()
	}
	staged, err := os.CreateTemp(dir, workspace.StagedPrefix)
	if err != nil {
		return errUseShell
	}
	defer os.Remove(staged.Name())
	defer staged.Close()
	if _, err = io.Copy(staged, r.Body); cmp.Or(err, staged.Chmod(mode), staged.Sync()) != nil {
		return errUseShell
	}
	info, err := staged.Stat()
	if err != nil || os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.Rename(staged.Name(), path) != nil {
		return errUseShell
	}
	return describe(w, info)
}
