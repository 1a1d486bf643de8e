//go:build !linux

package testenv

import "errors"

// InNetwork needs Linux.
func InNetwork[T any](int, func() (T, error)) (socket T, err error) {
	return socket, errors.ErrUnsupported
}
