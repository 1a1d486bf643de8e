//go:build !linux

package local

import "errors"

func inView(string, func(dir string) error) error { return errors.ErrUnsupported }
