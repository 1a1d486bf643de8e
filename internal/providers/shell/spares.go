package shell

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// spareFor is how long an unused shell stays.
	spareFor = 15 * time.Second
	// answerWithin gives up on a spare that a command has stopped.
	answerWithin = 2 * time.Second
)

// Spares keeps one idle shell for each sandbox whose files are in use, where an exec
// costs far more than a job. The zero value is ready.
type Spares struct {
	mu   sync.Mutex
	byID map[sandbox.ID]*spare
}

type spare struct {
	sh   *Shell
	idle *time.Timer
}

// Take returns a spare that still answers, or else a shell from open, which must have
// run [Functions]. Closing it between jobs makes it the spare.
func (s *Spares) Take(ctx context.Context, id sandbox.ID, open func() (*Shell, error)) (*Shell, error) {
	sh := s.remove(id, nil)
	if sh == nil || !sh.reset(ctx) {
		var err error
		if sh, err = open(); err != nil {
			return nil, err
		}
	}
	sh.keep = func() { s.put(id, sh) }
	return sh, nil
}

// reset lets go of what earlier jobs held. It closes a shell that does not answer.
func (sh *Shell) reset(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	_, err := sh.Run(ctx, workspace.Root, "cd / && exec 4<&- 5<&-")
	if err != nil {
		sh.Close()
	}
	return err == nil
}

func (s *Spares) put(id sandbox.ID, sh *Shell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID[id] != nil {
		sh.Close()
		return
	}
	if s.byID == nil {
		s.byID = map[sandbox.ID]*spare{}
	}
	s.byID[id] = &spare{sh, time.AfterFunc(spareFor, func() {
		if s.remove(id, sh) != nil {
			sh.Close()
		}
	})}
}

// remove takes a sandbox's spare out, unless only is set and is not that one.
func (s *Spares) remove(id sandbox.ID, only *Shell) *Shell {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.byID[id]
	if kept == nil || only != nil && kept.sh != only {
		return nil
	}
	delete(s.byID, id)
	kept.idle.Stop()
	return kept.sh
}

// Drop closes a sandbox's spare.
func (s *Spares) Drop(id sandbox.ID) {
	if sh := s.remove(id, nil); sh != nil {
		sh.Close()
	}
}

// Close closes every spare.
func (s *Spares) Close() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.byID))
	s.mu.Unlock()
	for _, id := range ids {
		s.Drop(id)
	}
}
