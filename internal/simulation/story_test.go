package simulation

import (
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// story is a session as its events alone tell it.
type story struct {
	rewinding    bool
	began, ended bool
	// given are the sandboxes that it was said to get, and taken those said to go.
	given, taken map[sandbox.ID]bool
	gone, asleep map[sandbox.ID]bool
	archives     map[fleet.CheckpointID]bool
	// archived is the sandbox of the latest archive.
	archived sandbox.ID
	written  map[workspace.Path]int64
	// upset is the latest event that may take files from the workspace, and told
	// the latest that announces another workspace.
	upset, told int64
}

func (w *world) story(key fleet.SessionKey) *story {
	if w.stories[key] == nil {
		set := func() map[sandbox.ID]bool { return map[sandbox.ID]bool{} }
		w.stories[key] = &story{
			given: set(), taken: set(), gone: set(), asleep: set(),
			archives: map[fleet.CheckpointID]bool{}, written: map[workspace.Path]int64{},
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
			w.follow(w.story(e.Session), e)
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
		s.given[id], s.told = true, e.Seq
		delete(s.asleep, id)
	case fleet.EventSandboxRolledBack:
		if s.upset, s.asleep[id] = e.Seq, true; !w.forfeited[id] {
			w.violate("%s is said to be rolled back, but was not", id)
		}
	case fleet.EventSandboxRestoring:
		s.upset = e.Seq
	case fleet.EventSandboxPaused, fleet.EventSandboxResumed, fleet.EventSandboxWoken:
		s.asleep[id] = e.Type == fleet.EventSandboxPaused
	case fleet.EventSandboxVanished:
		s.taken[id], s.upset = true, e.Seq
		if w.memory.Contents(id) != nil && !w.meddled[id] {
			w.violate("%s is said to have vanished, but is alive", id)
		}
	case fleet.EventSandboxDeleting:
		s.taken[id] = true
		if e.Reason == reasonReclaim || e.Reason == reasonNoArchive {
			s.upset = e.Seq
		}
		w.forfeited[id] = w.forfeited[id] || e.Reason == reasonNoArchive
	case fleet.EventSandboxDeleted:
		s.gone[id] = true
		if w.memory.Contents(id) != nil {
			w.violate("%s is said to be deleted, but exists", id)
		}
	case fleet.EventArchiveSaved:
		s.archives[e.Archive], s.archived = true, id
	case fleet.EventSessionMoved:
		// A move takes nothing away. What a rollback took from the old sandbox is missing in the new one too.
		if id != "" && w.forfeited[s.archived] {
			s.upset, s.told = e.Seq, e.Seq
		}
	case fleet.EventArchiveDeleted, fleet.EventCheckpointsDeleted:
		delete(s.archives, e.Archive)
		w.purged[e.Session] = true
		// With no sandbox, these were the session's files. Its next caller must still be told.
		if !slices.ContainsFunc(slices.Collect(maps.Keys(s.given)), func(id sandbox.ID) bool { return !s.taken[id] && !s.gone[id] }) {
			s.upset = e.Seq
		}
	case fleet.EventRewinding:
		s.rewinding = true
	case fleet.EventCheckpointSaved:
		if s.rewinding { // A write that was under way may finish until the present is saved.
			s.upset, s.told = e.Seq, e.Seq
		}
	case fleet.EventRewindFailed:
		s.rewinding = false
	case fleet.EventRewound:
		s.upset, s.told, s.rewinding = e.Seq, e.Seq, false
		w.checkRewound(e)
	case fleet.EventFileWritten:
		s.written[e.Path] = e.Seq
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
