package child

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// executable is the running program, even after its file has been replaced or deleted.
func executable() (string, error) { return "/proc/self/exe", nil }

// meter reads this process's use of memory. The peak that getrusage reports is of no
// use on Linux, where a child inherits its parent's.
type meter struct{ statm *os.File }

func newMeter() (*meter, error) {
	statm, err := os.Open("/proc/self/statm")
	return &meter{statm}, err
}

func (m *meter) read() (mapped, resident uint64) {
	var line [128]byte
	n, _ := m.statm.ReadAt(line[:], 0) // The line is shorter than the buffer.
	_, _ = fmt.Sscan(string(line[:n]), &mapped, &resident)
	page := uint64(os.Getpagesize())
	return mapped * page, resident * page
}

func (m *meter) resident() uint64 {
	_, resident := m.read()
	return resident
}

// maxMappedBytes is the kernel's bound on a child's growth, behind that of watch. It
// is wider because Go reserves addresses 64 MiB at a time, and never gives them back.
const maxMappedBytes = 4 * MaxMemory * memoryOverhead

func confineFurther(meter *meter) error {
	// If the machine runs out of memory, the kernel should pick a child before the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// A larger pipe takes fewer switches between the processes, but any size works.
	_, _ = unix.FcntlInt(uintptr(unix.Stdin), unix.F_SETPIPE_SZ, 512<<10)

	mapped, _ := meter.read()
	if err := lowerLimit(unix.RLIMIT_AS, mapped+maxMappedBytes); err != nil {
		return err
	}
	// From here on no file or socket can be opened.
	return lowerLimit(unix.RLIMIT_NOFILE, 0)
}
