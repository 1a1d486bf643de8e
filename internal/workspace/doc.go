// Package workspace describes the files of a sandbox or a checkpoint: paths,
// entries, trees, and the rules for following links.
package workspace

import "embed"

// GoSource is this package, for compiling the guest. It uses only the standard library.
//
//go:embed doc.go errors.go exclude.go files.go links.go path.go scan.go walk.go
var GoSource embed.FS
