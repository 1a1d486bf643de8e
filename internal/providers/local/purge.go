package local

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	// abandonedAfter spares what another process, such as a check, is still staging.
	abandonedAfter = time.Hour
	// purgeDepth bounds the folders that a purge holds open.
	purgeDepth = 64
)

// sweep clears what a crash left. What it cannot clear waits for the next start.
func (p *Provider) sweep() {
	for dir, age := range map[string]time.Duration{p.trash(): 0, p.staging(): abandonedAfter} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && (age == 0 || time.Since(info.ModTime()) > age) {
				if id := sandbox.ID(entry.Name()); validID(id) {
					_ = p.halt(id, filepath.Join(dir, entry.Name()))
				}
				_ = purge(filepath.Join(dir, entry.Name()))
			}
		}
	}
}

// purge removes a tree that a command may have made hard to remove: with
// folders that their owner may not enter, or nested past the limit on open files.
func purge(tree string) error {
	if os.RemoveAll(tree) == nil {
		return nil
	}
	if err := os.Chmod(tree, 0o700); err != nil {
		return err
	}
	top, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer top.Close()
	for pending := []string{"."}; len(pending) > 0; {
		hoisted, err := unlock(top, pending[0], 0)
		if err != nil {
			return err
		}
		pending = append(pending[1:], hoisted...)
	}
	return os.RemoveAll(tree)
}

// unlock opens up every folder under dir. It moves those that lie too deep to
// the top, and returns their new names.
func unlock(top *os.Root, dir string, depth int) (hoisted []string, err error) {
	folders, err := subfolders(top, dir)
	if err != nil {
		return nil, err
	}
	for _, name := range folders {
		child := path.Join(dir, name)
		if err := top.Chmod(child, 0o700); err != nil {
			return nil, err
		}
		moved := []string{ident.New[string]("deep-")}
		if depth < purgeDepth {
			moved, err = unlock(top, child, depth+1)
		} else {
			err = top.Rename(child, moved[0])
		}
		if err != nil {
			return nil, err
		}
		hoisted = append(hoisted, moved...)
	}
	return hoisted, nil
}

func subfolders(root *os.Root, dir string) (names []string, err error) {
	folder, err := dirfs.OpenFolder(root, dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	err = dirfs.EachChild(folder, func(info fs.FileInfo) error {
		if info.IsDir() {
			names = append(names, info.Name())
		}
		return nil
	})
	return names, err
}
