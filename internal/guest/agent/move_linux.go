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
	"syscall"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// checkRemovable keeps the workspace, and the way to it.
func checkRemovable(path string) error {
	if real := filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path)); real == "/" || real == root || real == process.Home || real == filepath.Dir(process.Home) {
		return refuse("%s cannot itself be moved or removed", path)
	}
	return nil
}

func movePlace(w http.ResponseWriter, r *http.Request, from string) error {
	to := r.URL.Query().Get("to")
	_, err := os.Lstat(from)
	if err = cmp.Or(err, checkRemovable(from), checkRemovable(to)); err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o755)
	}
	if err == nil {
		err = os.Rename(from, to)
	}
	if errors.Is(err, syscall.EXDEV) {
		err = moveAcross(from, to)
	}
	if err != nil {
		return err
	}
	return statPlace(w, r, to)
}

// moveAcross is for /tmp and the workspace, which on E2B are one disk. The original
// goes only once the copy is in place.
func moveAcross(from, to string) error {
	staging, err := os.MkdirTemp(filepath.Dir(to), workspace.StagedPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	copied := filepath.Join(staging, "copy")
	if err := copyTree(from, copied); err != nil {
		return err
	} else if err := os.Rename(copied, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

// copyTree keeps modes and times, which os.CopyFS does not.
func copyTree(from, to string) error {
	info, err := os.Lstat(from)
	switch {
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to))
	case info.IsDir():
		children, readErr := os.ReadDir(from)
		err = cmp.Or(readErr, os.Mkdir(to, 0o700))
		for i := 0; i < len(children) && err == nil; i++ {
			err = copyTree(filepath.Join(from, children[i].Name()), filepath.Join(to, children[i].Name()))
		}
	default:
		err = copyFile(from, to)
	}
	if err != nil {
		return err
	}
	return cmp.Or(os.Chtimes(to, info.ModTime(), info.ModTime()), os.Chmod(to, info.Mode().Perm()))
}

func copyFile(from, to string) error {
	source, err := openRegular(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Sync(), copied.Close())
}

func removePlace(w http.ResponseWriter, _ *http.Request, path string) error {
	entry, err := located(path)
	if err = cmp.Or(err, checkRemovable(path)); err == nil && !entry.Missing {
		err = os.RemoveAll(path)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(entry)
}
