package fleet

import (
	"slices"
	"time"
)

// Reached reports whether a deadline is set and has come.
func Reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
