package child

import (
	"os"

	"golang.org/x/sys/unix"
)

func executable() (string, error) { return os.Executable() }

// meter reads this process's use of memory.
type meter struct{}

func newMeter() (*meter, error) { return &meter{}, nil }

// resident is the peak so far, which macOS counts in bytes.
func (*meter) resident() uint64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return uint64(usage.Maxrss)
}

// confineFurther leaves memory to watch alone. Depending on its version, macOS
// ignores RLIMIT_AS and RLIMIT_DATA, or refuses any value of this size.
func confineFurther(*meter) error { return nil }
