package proxy

import (
	"maps"
	"slices"
	"sync"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
)

// tally holds counts until they are stored, so that no connection waits for the database.
type tally struct {
	mu        sync.Mutex
	bySession map[fleet.SessionKey]map[contactKey]fleet.Contact
	// storing is held during a write, so that a reader who drains first sees all of it.
	storing sync.Mutex
}

type contactKey struct {
	target  outbound.Target
	refusal outbound.Refusal
	step    fleet.StepID
}

func (t *tally) add(key fleet.SessionKey, more fleet.Contact) {
	if key.IsZero() {
		return // A spare has no page to show them on.
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySession == nil {
		t.bySession = map[fleet.SessionKey]map[contactKey]fleet.Contact{}
	}
	if t.bySession[key] == nil {
		t.bySession[key] = map[contactKey]fleet.Contact{}
	}
	contacts, which := t.bySession[key], contactKey{more.Target, more.Refusal, more.Step}
	sum, known := contacts[which]
	if !known && len(contacts) >= 2*fleet.MaxContacts {
		return // No more than that would be kept.
	}
	more.Count += sum.Count
	more.Bytes += sum.Bytes
	more.Last = fleet.Later(more.Last, sum.Last)
	contacts[which] = more
}

func (t *tally) sessions() []fleet.SessionKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.bySession))
}

// drain keeps the counts if they cannot be stored.
func (t *tally) drain(key fleet.SessionKey, store func([]fleet.Contact) error) error {
	t.storing.Lock()
	defer t.storing.Unlock()
	t.mu.Lock()
	contacts := slices.Collect(maps.Values(t.bySession[key]))
	delete(t.bySession, key)
	t.mu.Unlock()
	if len(contacts) == 0 {
		return nil
	}
	err := store(contacts)
	if err != nil {
		for _, contact := range contacts {
			t.add(key, contact)
		}
	}
	return err
}
