package dirsync

import (
	"os"
	"syscall"
	"time"
)

// These are values of lseek's whence.
const seekData, seekHole = 3, 4

func changeTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Ctim.Unix()) }

// The numbers by which statfs names the file systems that are shared over a network.
const nfsMagic, cifsMagic, smb2Magic = 0x6969, 0xff534d42, 0xfe534d42

// hasWriter reports whether a program is known to have a file open or mapped for
// writing. Linux refuses a read lease on such a file. The lease is given back at once.
func hasWriter(file *os.File) (found bool) {
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // This fails only for a closed file.
		switch _, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETLEASE, syscall.F_RDLCK); errno {
		case 0:
			_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETLEASE, syscall.F_UNLCK) // Closing ends it too.
		case syscall.EAGAIN:
			found = !isShared(fd)
		}
	})
	return found
}

// isShared reports whether a file lies on a server, which refuses leases for reasons of its own.
func isShared(fd uintptr) bool {
	var stat syscall.Statfs_t
	if syscall.Fstatfs(int(fd), &stat) != nil { //nolint:gosec // A descriptor is small.
		return false
	}
	kind := uint32(stat.Type) //nolint:gosec // These numbers have 32 bits.
	return kind == nfsMagic || kind == cifsMagic || kind == smb2Magic
}
