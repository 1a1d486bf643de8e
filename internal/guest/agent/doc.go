// Package agent is the guest: the small program inside a sandbox that runs its
// commands and keeps their output. All state is here, so a server can die and any
// replica can attach. It speaks HTTP/2 on a unix socket, and uses only the standard
// library, so that a server can compile it with no network.
package agent

import "embed"

// Source is this package, for compiling the guest.
//
//go:embed doc.go wire.go *_linux.go
var Source embed.FS

const (
	// Role, as the first argument, makes any program that links this package the guest.
	Role = "sandboard-guest"
	// SocketPrefix is followed by the name of a guest's build.
	SocketPrefix = "/dev/shm/.sandboard-guest-"
	// Ready is the line after which a bridge carries the connection.
	Ready = "sandboard-ready"
)

// RootHelper is a setuid copy of the guest, in a sandbox that may act as root.
const RootHelper = "/.sandboard-root"
