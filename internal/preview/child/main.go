package child

import (
	"fmt"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processName is a child's first argument, by which it knows that it is one.
const processName = "sandboard-preview"

// A child's exit codes. Go's runtime uses 2 for a crash.
const (
	exitDone   = 0
	exitFailed = 1
	exitMemory = 3
)

const (
	maxStackBytes = 32 << 20
	// maxCPUSeconds ends a child whose parent has been stopped, and so cannot kill it.
	maxCPUSeconds = 30
	watchInterval = 5 * time.Millisecond
)

// Main does the work and exits if this process is a child, and otherwise returns at
// once. Call it from an init function, so that any binary which can start a child,
// a test's included, can also be one.
func Main(work func(*Conn) error) {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	if err := serve(work); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(exitFailed)
	}
	syscall.Exit(exitDone)
}

func serve(work func(*Conn) error) error {
	parent := os.Getppid()
	meter, err := newMeter()
	if err != nil {
		return err
	}
	// The first timer opens the runtime's poller, which confine would forbid.
	time.NewTimer(time.Hour).Stop()
	if err := confine(meter); err != nil {
		return err
	}
	// A spare waits here, and sees the end of its input if the server dies.
	conn := newConn(os.Stdin, os.Stdout)
	if _, err := conn.reader.Peek(1); err != nil {
		return err
	}
	go watch(meter, parent)
	return work(conn)
}

// confine sets limits that need no privilege, and that a process without it cannot raise again.
func confine(meter *meter) error {
	debug.SetMaxStack(maxStackBytes)
	// Garbage counts against the cap, so it is collected well before.
	debug.SetMemoryLimit(MaxMemory / 2)
	if err := lowerLimit(unix.RLIMIT_CORE, 0); err != nil {
		return err
	}
	if err := lowerLimit(unix.RLIMIT_FSIZE, 0); err != nil {
		return err
	}
	if err := lowerLimit(unix.RLIMIT_CPU, maxCPUSeconds); err != nil {
		return err
	}
	return confineFurther(meter)
}

func lowerLimit(resource int, to uint64) error {
	var present unix.Rlimit
	if err := unix.Getrlimit(resource, &present); err != nil {
		return err
	}
	to = min(to, present.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: to})
}

// watch ends this process when it passes its memory cap or loses its parent. No
// kernel limits resident memory for a process without privilege.
func watch(meter *meter, parent int) {
	ceiling := meter.resident() + MaxMemory*memoryOverhead
	for range time.Tick(watchInterval) {
		if meter.resident() > ceiling {
			syscall.Exit(exitMemory)
		}
		if os.Getppid() != parent {
			syscall.Exit(exitFailed)
		}
	}
}
