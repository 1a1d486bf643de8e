// Package dirsync lists, reads and patches a workspace that is a folder on this
// machine, and carries the results over a connection. The guest and the local
// provider share it, so it uses only the standard library.
package dirsync

import "embed"

// Source is this package, for compiling the guest.
//
//go:embed doc.go apply.go check.go folders.go holes.go scan.go stat_linux.go wire.go
var Source embed.FS
