package local

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// inView calls start with a path by which the user who runs commands can reach
// dir. It holds one thread throughout, because bubblewrap dies with the thread
// that started it.
func inView(dir string, start func(dir string) error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		switch {
		case !isRoot():
			defer runtime.UnlockOSThread()
			done <- start(dir)
		case unix.Gettid() == unix.Getpid():
			// The main thread cannot be thrown away. While we hold it, the retry gets another.
			defer runtime.UnlockOSThread()
			done <- inView(dir, start)
		default:
			// The thread stays locked, so it ends here and its mounts with it.
			done <- withPrivateMount(dir, start)
		}
	}()
	return <-done
}

// withPrivateMount shows dir at /tmp to this thread and its children alone, so
// that the data folder can stay closed to everyone but root.
func withPrivateMount(dir string, start func(dir string) error) error {
	const at = "/tmp"
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	}
	if err == nil {
		err = unix.Mount(dir, at, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return fmt.Errorf("root may not mount here, so run the server as an ordinary user: %w", err)
	}
	return start(at)
}
