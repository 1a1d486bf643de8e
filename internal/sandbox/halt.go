package sandbox

import "context"

// Halter ends all work in a sandbox, and leaves it running.
type Halter interface {
	// Halt kills every command, and all that commands have left running. It starts no
	// guest, and may return [ErrNoGuest].
	Halt(ctx context.Context) error
}
