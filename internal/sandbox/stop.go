package sandbox

import "time"

// Stop is the end of all of a sandbox's processes at once, as its provider explains it.
type Stop struct {
	// At is when it happened, or when the provider first saw it.
	At time.Time
	// Reason is a clause for people, such as "its Pod was evicted (The node was low on memory)".
	Reason string
	// OutOfMemory means that the kernel killed the whole sandbox at its memory limit.
	OutOfMemory bool
}

// Since reports whether there was a stop, and it came after t. An older one explains nothing that began later.
func (s Stop) Since(t time.Time) bool { return s.Reason != "" && s.At.After(t) }
