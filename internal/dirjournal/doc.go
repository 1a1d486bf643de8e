// Package dirjournal keeps the changes to a workspace, step by step, until the server has saved them.
//
// At each step's beginning and end the journal makes a cut: it finds what differs from its index of
// the workspace, and sets that aside in a spool. Events only say where to look. Where there are none
// to be had, it lists the folders. The guest is compiled from this source, which therefore uses only
// the standard library.
package dirjournal

import "embed"

// Source is this package, for compiling the guest.
//
//go:embed doc.go *_linux.go
var Source embed.FS
