package demo

import (
	"bytes"
	"io"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// treeOf streams files with the folders that hold them.
func treeOf(files []samples.File, modified time.Time) lifecycle.Tree {
	return func(visit func(lifecycle.Entry, io.Reader) error) error {
		made := map[lifecycle.Path]bool{lifecycle.Root: true}
		for _, file := range files {
			path := lifecycle.Root
			for name := range strings.SplitSeq(file.Path, "/") {
				if !made[path] {
					if err := visit(lifecycle.Entry{Path: path, Type: lifecycle.TypeDir, Mode: 0o755, Modified: modified}, nil); err != nil {
						return err
					}
					made[path] = true
				}
				path = path.Child(name)
			}
			entry := lifecycle.Entry{Path: path, Type: lifecycle.TypeFile, Mode: 0o644, Size: int64(len(file.Data)), Modified: modified}
			if err := visit(entry, bytes.NewReader(file.Data)); err != nil {
				return err
			}
		}
		return nil
	}
}
