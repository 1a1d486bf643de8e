package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/sandboard/sandboard/internal/process"
)

// These calls reach whatever the sandbox's user can.

type placeHandler func(w http.ResponseWriter, r *http.Request, path string) error

// onPlace keeps the guest from leaving for idleness meanwhile, and words the system's errors.
func (h *host) onPlace(do placeHandler) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		defer h.hold()()
		if needsHelper(r.URL.Query().Get("user")) {
			return passOnToRoot(w, r)
		}
		if err := checkUser(r.URL.Query().Get("user")); err != nil {
			return err
		}
		err := do(w, r, r.URL.Query().Get("path"))
		if errors.As(err, new(syscall.Errno)) && !errors.Is(err, fs.ErrNotExist) && !isFull(err) {
			return refusal{err}
		}
		return err
	}
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

var ownName = sync.OnceValue(func() string { return userName(strconv.Itoa(os.Getuid())) })

func checkUser(name string) error {
	if name == "" || name == "user" || name == ownName() || needsHelper(name) {
		return nil
	}
	if found, err := user.Lookup(name); err == nil && found.Uid == strconv.Itoa(os.Getuid()) {
		return nil
	}
	return refuse("user %.50q is not available: this sandbox has only the user %q. On Docker, a profile's allow_root adds root", name, ownName())
}

func userName(id string) string {
	if found, err := user.LookupId(id); err == nil {
		return found.Username
	}
	return id
}

// owners spares a listing a search of /etc/passwd for each entry.
type owners map[[2]uint32][2]string

func (o owners) of(stat *syscall.Stat_t) (owner, group string) {
	ids := [2]uint32{stat.Uid, stat.Gid}
	if _, known := o[ids]; !known {
		group = strconv.Itoa(int(stat.Gid))
		if found, err := user.LookupGroupId(group); err == nil {
			group = found.Name
		}
		o[ids] = [2]string{userName(strconv.Itoa(int(stat.Uid))), group}
	}
	return o[ids][0], o[ids][1]
}

func (o owners) entry(path string) (process.Entry, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return process.Entry{Path: path, Missing: true}, nil
	} else if err != nil {
		return process.Entry{}, err
	}
	entry := process.Entry{Path: path, Mode: info.Mode(), TargetMode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UTC()}
	entry.Owner, entry.Group = o.of(info.Sys().(*syscall.Stat_t))
	entry.Metadata = metadataOf(path)
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err := os.Stat(path); err == nil {
			entry.TargetMode, entry.Real = target.Mode(), []byte(realPath(path))
		}
	}
	return entry, nil
}

// realPath resolves as much of a path as exists, and is empty past a dangling link.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
		return ""
	}
	if parent := realPath(filepath.Dir(path)); parent != "" {
		return filepath.Join(parent, filepath.Base(path))
	}
	return ""
}

func located(path string) (process.Entry, error) {
	entry, err := owners{}.entry(path)
	entry.Real = []byte(realPath(path))
	return entry, err
}

func statPlace(w http.ResponseWriter, _ *http.Request, path string) error {
	entry, err := located(path)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(entry)
}

func listPlace(w http.ResponseWriter, r *http.Request, path string) error {
	var all []process.Entry
	var list func(dir string, depth int64) error
	names := owners{}
	list = func(dir string, depth int64) error {
		found, err := readNames(dir)
		for _, name := range found {
			entry, err := names.entry(filepath.Join(dir, name))
			if err != nil || entry.Missing {
				continue
			} else if all = append(all, entry); len(all) > process.MaxListed {
				return refuse("%s holds more than %d entries, the limit for one listing", path, process.MaxListed)
			}
			// A folder further down that cannot be read is listed as empty.
			if depth > 1 && entry.Mode.IsDir() {
				if err := list(entry.Path, depth-1); errors.As(err, &refusal{}) {
					return err
				}
			}
		}
		return cmp.Or(err, r.Context().Err())
	}
	if err := list(path, number(r, "depth")); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(all)
}

// readNames stops just past the limit of a listing.
func readNames(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(process.MaxListed + 1)
	if slices.Sort(names); errors.Is(err, io.EOF) {
		return names, nil
	}
	return names, err
}

// openRegular does not wait for the other end of a pipe.
func openRegular(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, refuse("%s is not a regular file", path)
	}
	return file, nil
}

func readPlace(w http.ResponseWriter, r *http.Request, path string) error {
	file, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(number(r, "offset"), io.SeekStart); err != nil {
		return err
	}
	return sendContent(w, file)
}

func writePlace(w http.ResponseWriter, r *http.Request, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := openRegular(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, r.Body); cmp.Or(err, file.Close()) != nil {
		return cmp.Or(err, io.ErrShortWrite)
	}
	if err := replaceMetadata(path, nil); err != nil {
		return err
	}
	return statPlace(w, r, path)
}

var errExists = errors.New("it exists already")

func makePlace(w http.ResponseWriter, r *http.Request, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return errExists
	} else if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return statPlace(w, r, path)
}
