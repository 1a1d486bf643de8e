package work

import (
	"sync"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// MaxReaders bounds the streams of one session's output on a replica, so that its commands always get through.
const MaxReaders = 512

var errTooManyReaders = errs.Errorf(errs.CodeRateLimited, "the session's output has %d readers, which is the limit", MaxReaders).
	WithRemedy("Close some of them, and try again.")

// readers counts the streams of each session's output.
type readers struct {
	mu        sync.Mutex
	bySession map[fleet.SessionKey]int
}

// CheckRoomToRead lets a caller be refused before its answer has begun.
func (c *Commands) CheckRoomToRead(key fleet.SessionKey) error {
	leave, err := c.readers.enter(key)
	if err == nil {
		leave()
	}
	return err
}

func (r *readers) enter(key fleet.SessionKey) (leave func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bySession[key] >= MaxReaders {
		return nil, errTooManyReaders
	}
	if r.bySession == nil {
		r.bySession = map[fleet.SessionKey]int{}
	}
	r.bySession[key]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.bySession[key]--; r.bySession[key] == 0 {
			delete(r.bySession, key)
		}
	}, nil
}
