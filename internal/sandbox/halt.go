package sandbox

import "context"

// Halter is a [Host] that can end all work in its sandbox, and leave it running.
type Halter interface {
	// Halt kills every command, and all that commands have left running. It starts no
	// guest, and may return [ErrNoGuest].
	Halt(ctx context.Context) error
}
