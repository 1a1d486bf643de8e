package guest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unicode/utf8"
)

type entry struct {
	Name          string    `json:"name"`
	Type          string    `json:"type,omitempty"`
	Path          string    `json:"path"`
	Size          int64     `json:"size,string,omitempty"`
	Mode          uint32    `json:"mode,omitempty"`
	Permissions   string    `json:"permissions"`
	Owner         string    `json:"owner"`
	Group         string    `json:"group"`
	ModifiedTime  time.Time `json:"modifiedTime"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
}

type (
	pathRequest struct {
		Path string `json:"path"`
	}
	moveRequest struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
	}
	entryReply struct {
		Entry entry `json:"entry"`
	}
	listReply struct {
		Entries []entry `json:"entries,omitempty"`
	}
)

func fileError(err error) *rpcError {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fail("not_found", "%v", err)
	}
	return fail("internal", "%v", err)
}

// describe gives a link its own size and permissions, but its target's type and mode.
func describe(path string) (entry, *rpcError) {
	info, err := os.Lstat(path)
	if err != nil {
		return entry{}, fileError(err)
	}
	e := entry{
		Name: info.Name(), Path: path, Size: info.Size(), Permissions: info.Mode().String(),
		Owner: "root", Group: "root", ModifiedTime: info.ModTime().UTC(),
	}
	if info.Mode().Type() == fs.ModeSymlink {
		if e.SymlinkTarget, err = filepath.EvalSymlinks(path); err != nil {
			e.SymlinkTarget = path
		}
	}
	if target, err := os.Stat(path); err == nil {
		e.Mode = uint32(target.Mode().Perm())
		e.Type = map[fs.FileMode]string{0: "FILE_TYPE_FILE", fs.ModeDir: "FILE_TYPE_DIRECTORY"}[target.Mode().Type()]
	}
	if !utf8.ValidString(e.Path + e.SymlinkTarget) {
		return entry{}, fail("internal", "marshal message: string field contains invalid UTF-8")
	}
	return e, nil
}

func stat(u user, req pathRequest) (entryReply, *rpcError) {
	e, failure := describe(u.abs(req.Path))
	return entryReply{e}, failure
}

func listDir(u user, req pathRequest) (listReply, *rpcError) {
	dir := u.abs(req.Path)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return listReply{}, fail("invalid_argument", "path is not a directory: %s", dir)
	}
	children, err := os.ReadDir(dir)
	var reply listReply
	for _, child := range children {
		e, failure := describe(filepath.Join(dir, child.Name()))
		if failure != nil {
			return listReply{}, failure
		}
		reply.Entries = append(reply.Entries, e)
	}
	return reply, fileError(err)
}

func makeDir(u user, req pathRequest) (entryReply, *rpcError) {
	dir := u.abs(req.Path)
	switch info, err := os.Stat(dir); {
	case err == nil && info.IsDir():
		return entryReply{}, fail("already_exists", "directory already exists: %s", dir)
	case err == nil:
		return entryReply{}, fail("invalid_argument", "path already exists but it is not a directory: %s", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return entryReply{}, fileError(err)
	}
	return stat(u, req)
}

func move(u user, req moveRequest) (entryReply, *rpcError) {
	to := u.abs(req.Destination)
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return entryReply{}, fileError(err)
	}
	if err := os.Rename(u.abs(req.Source), to); err != nil {
		return entryReply{}, fileError(err)
	}
	return stat(u, pathRequest{to})
}

func remove(u user, req pathRequest) (struct{}, *rpcError) {
	return struct{}{}, fileError(os.RemoveAll(u.abs(req.Path)))
}
