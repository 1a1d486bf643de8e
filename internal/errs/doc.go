// Package errs holds the one error type whose code and message may be shown to a caller.
package errs

import "embed"

// Source is this package, for compiling the guest. It uses only the standard library.
//
//go:embed doc.go errs.go
var Source embed.FS
