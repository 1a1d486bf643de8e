package testenv

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// InNetwork opens a socket in the network namespace of another process. It needs root.
func InNetwork[T any](pid int, open func() (T, error)) (socket T, err error) {
	theirs, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return socket, err
	}
	defer theirs.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		var ours *os.File
		if ours, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer ours.Close()
		if err = unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
		// A thread that cannot go back stays locked, and so ends with this goroutine.
		if unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return socket, err
}
