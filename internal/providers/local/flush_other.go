//go:build !linux

package local

import (
	"errors"
	"os"
)

const canSyncInBulk = false

func startWriting(*os.File) {}

func syncFileSystem(*os.File) error { return errors.ErrUnsupported }
