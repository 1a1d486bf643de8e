package simulation

import (
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// story is a session as its events alone tell it.
type story struct {
	began, ended bool
	// given are the sandboxes that it was said to get, and taken those said to go.
	given, taken map[sandbox.ID]bool
	gone, asleep map[sandbox.ID]bool
	archives     map[fleet.CheckpointID]bool
}

func (w *world) story(key fleet.SessionKey) *story {
	if w.stories[key] == nil {
		set := func() map[sandbox.ID]bool { return map[sandbox.ID]bool{} }
		w.stories[key] = &story{
			given: set(), taken: set(), gone: set(), asleep: set(),
			archives: map[fleet.CheckpointID]bool{},
		}
	}
	return w.stories[key]
}

func (w *world) readEvents() {
	for more := true; more; {
		page, err := w.db.Events(w.t.Context(), fleet.AllTenants(), db.EventQuery{After: w.lastSeq})
		w.must(err)
		for _, e := range page.Items {
			if w.lastSeq++; e.Seq != w.lastSeq {
				w.violate("event %d came in place of %d", e.Seq, w.lastSeq)
			}
			w.sched.note("      %s %s: %s (%s)", e.Session, e.Type, e.Sentence(), e.Reason)
			w.seen[e.Type]++
			if !w.forgetful {
				w.follow(w.story(e.Session), e)
			}
		}
		more = page.Next != "" && len(page.Items) > 0
	}
}

func (w *world) follow(s *story, e fleet.Event) {
	id := e.Sandbox.ID
	switch e.Type {
	case fleet.EventSessionCreated, fleet.EventSessionRebuilt:
		s.began = true
	case fleet.EventSessionEnded:
		s.ended = true
	case fleet.EventSandboxCreated:
		s.given[id], s.asleep[id] = true, false
	case fleet.EventSandboxRecovered, fleet.EventSandboxRestored, fleet.EventSandboxReplaced:
		s.given[id] = true
		delete(s.asleep, id)
	case fleet.EventSandboxRolledBack:
		s.asleep[id] = true
		if !w.rolledBack[id] {
			w.violate("%s is said to be rolled back, but was not", id)
		}
	case fleet.EventSandboxPaused, fleet.EventSandboxResumed, fleet.EventSandboxWoken:
		s.asleep[id] = e.Type == fleet.EventSandboxPaused
	case fleet.EventSandboxVanished:
		s.taken[id] = true
		if w.memory.Contents(id) != nil && !w.meddled[id] {
			w.violate("%s is said to have vanished, but is alive", id)
		}
	case fleet.EventSandboxDeleting:
		s.taken[id] = true
	case fleet.EventSandboxDeleted:
		s.gone[id] = true
		if w.memory.Contents(id) != nil {
			w.violate("%s is said to be deleted, but exists", id)
		}
	case fleet.EventArchiveSaved:
		s.archives[e.Archive] = true
	case fleet.EventArchiveDeleted, fleet.EventCheckpointsDeleted:
		delete(s.archives, e.Archive)
	}
}

// checkStory holds promise 7: what the database says, history says too.
func (w *world) checkStory(key fleet.SessionKey) {
	r, s := w.records[key], w.story(key)
	session := r.session
	expect := func(ok bool, what string) {
		if !ok {
			w.violate("events and state differ on %s: %s\n%+v", key, what, r)
		}
	}
	expect(s.began == (session.Key == key), "whether it exists")
	expect(s.ended == session.IsEnded(), "whether it has ended")
	if session.IsBound() {
		asleep, said := s.asleep[session.Sandbox]
		expect(s.given[session.Sandbox], "where its sandbox came from")
		expect(!said || asleep == session.SandboxState.Asleep(), "whether it is paused")
	} else if session.LastSandbox != "" {
		expect(s.ended || s.taken[session.LastSandbox], "where its sandbox went")
	}
	for _, row := range r.rows {
		expect(!s.gone[row.Ref.ID], "whether "+string(row.Ref.ID)+" was deleted")
	}
	var ready []fleet.CheckpointID
	for _, archive := range r.archives {
		if archive.IsArchive() {
			ready = append(ready, archive.ID)
		}
	}
	expect(slices.Equal(slices.Sorted(slices.Values(ready)), slices.Sorted(maps.Keys(s.archives))), "which archives it has")
}
