package agent

import (
	"encoding/json"
	"net/http"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/dirjournal"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
)

func newJournal() *dirjournal.Journal {
	return dirjournal.New(dirjournal.Options{
		Dir:      root,
		SpoolDir: spoolDir(),
		Marker:   Role,
		Watches:  dirjournal.DefaultWatches(),
	})
}

// spoolDir prefers a disk. An image may have no /tmp that its user can write to.
func spoolDir() string {
	const mayWrite = 2
	if syscall.Access("/tmp", mayWrite) == nil {
		return "/tmp"
	}
	return "/dev/shm"
}

// startStep starts a process, as a step if its spec asks for that.
func (h *host) startStep(id process.ID, spec process.Spec) (started *child, err error) {
	if spec.Cell != nil {
		return h.startCell(id, spec)
	}
	if spec.Step == nil || h.find(id) != nil {
		return h.start(id, spec)
	}
	defer h.hold()()
	spec.Step.ID = journal.StepID(id)
	err = h.journal.BeginProcess(*spec.Step, func() (int, error) {
		started, err = h.start(id, spec)
		if err != nil {
			return 0, err
		}
		return started.pid, nil
	})
	return started, err
}

// endStep comes before a process's end is told, so that the next step cannot change its files first.
func (h *host) endStep(id process.ID) *journal.Outcome {
	outcome, kept := h.journal.End(journal.StepID(id))
	if !kept {
		return nil
	}
	return &outcome
}

// journalIsWorthKeeping takes the host's lock only briefly, since a step takes it inside the journal's.
func (h *host) journalIsWorthKeeping() bool {
	h.mu.Lock()
	idle := time.Since(h.lastUsed)
	h.mu.Unlock()
	return h.journal.WorthKeeping(idle)
}

func (h *host) beginCall(_ http.ResponseWriter, r *http.Request) error {
	defer h.hold()()
	var step journal.Step
	if err := json.NewDecoder(r.Body).Decode(&step); err != nil {
		return err
	}
	step.ID = journal.StepID(r.PathValue("id"))
	if !h.journal.BeginCall(step) {
		return journal.ErrNotKept
	}
	return nil
}

func (h *host) endCall(_ http.ResponseWriter, r *http.Request) error {
	defer h.hold()()
	if _, kept := h.journal.End(journal.StepID(r.PathValue("id"))); !kept {
		return journal.ErrNotKept
	}
	return nil
}

func (h *host) listCuts(w http.ResponseWriter, r *http.Request) error {
	var query journal.Query
	if err := json.NewDecoder(r.Body).Decode(&query); err != nil {
		return err
	}
	listing, err := h.journal.List(query)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(listing)
}

func journalOf(r *http.Request) journal.ID { return journal.ID(r.URL.Query().Get("journal")) }

func (h *host) sendCuts(w http.ResponseWriter, r *http.Request) error {
	patches, err := h.journal.Patches(journalOf(r), number(r, "first"), number(r, "last"))
	if err != nil {
		return err
	}
	return sendContent(w, patches)
}

func (h *host) forgetCuts(_ http.ResponseWriter, r *http.Request) error {
	h.journal.Forget(journal.Position{Journal: journalOf(r), Cut: number(r, "last")})
	return nil
}

// awaitNews does not keep an idle guest from leaving.
func (h *host) awaitNews(w http.ResponseWriter, r *http.Request) error {
	version, err := h.journal.Wait(r.Context(), number(r, "seen"))
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(version)
}
