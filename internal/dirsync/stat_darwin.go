package dirsync

import (
	"os"
	"syscall"
	"time"
)

// These are values of lseek's whence.
const seekData, seekHole = 4, 3

func changeTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Ctimespec.Unix()) }

// hasWriter cannot be told here.
func hasWriter(*os.File) bool { return false }
