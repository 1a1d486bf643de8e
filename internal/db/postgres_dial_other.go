//go:build !linux

package db

import "syscall"

// giveUpOnSilence leaves that to the system's own timeouts.
func giveUpOnSilence(string, string, syscall.RawConn) error { return nil }
