package local

import (
	"os"

	"golang.org/x/sys/unix"
)

const canSyncInBulk = true

// startWriting is only a hint, which keeps the disk busy while we unpack.
func startWriting(file *os.File) { _ = unix.SyncFileRange(fd(file), 0, 0, unix.SYNC_FILE_RANGE_WRITE) }

func syncFileSystem(of *os.File) error { return unix.Syncfs(fd(of)) }
