package db

import (
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// giveUpOnSilence ends a connection whose packets go unanswered, as they do when a primary's
// machine is gone. Linux would otherwise send them again for a quarter of an hour.
func giveUpOnSilence(network, _ string, socket syscall.RawConn) error {
	if !strings.HasPrefix(network, "tcp") {
		return nil
	}
	var refused error
	err := socket.Control(func(fd uintptr) {
		refused = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(batchTimeout.Milliseconds()))
	})
	if errors.Is(refused, unix.ENOPROTOOPT) {
		return err // Some sandboxed kernels lack the option.
	}
	return errors.Join(err, refused)
}
