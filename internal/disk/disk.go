// Package disk has the steps that make a change to the local disk outlast a power cut.
package disk

import (
	"errors"
	"os"
	"syscall"
)

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return SyncClose(dir)
}

// SyncClose makes a file durable. It closes the file even if that fails.
func SyncClose(file *os.File) error {
	return errors.Join(file.Sync(), file.Close())
}

// Full reports whether err means that the disk, or the user's quota, has no room.
func Full(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
