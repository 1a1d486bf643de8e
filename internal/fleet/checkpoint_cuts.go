package fleet

import (
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// earlierMark joins the id of the last checkpoint of a save to the number of an earlier one.
const earlierMark = "_"

// Earlier names one of the checkpoints that are saved together with this one, and before it.
func (id CheckpointID) Earlier(n int) CheckpointID {
	return id + earlierMark + CheckpointID(strconv.Itoa(n))
}

// Record names the checkpoint whose record in the store has this one too. That one must be kept as long as this.
func (id CheckpointID) Record() CheckpointID {
	last, _, _ := strings.Cut(string(id), earlierMark)
	return CheckpointID(last)
}

// CutsRequest describes cuts of a journal, to be saved as one checkpoint each.
type CutsRequest struct {
	// Last gives the last of them its id.
	Last  Checkpoint
	Owner Owner
	// Describe returns a cut's checkpoint, but for its id, parent and contents.
	Describe func(journal.Cut) Checkpoint
	// Base is ready, and has the files that the first cut leads on from. It is zero for none.
	Base    Checkpoint
	Journal sandbox.Journal
	Listing journal.Listing
	// Live is where files are read that were not set aside.
	Live workspace.Source
	// Ahead is [SavedCuts.Ahead] of the save before.
	Ahead []workspace.Path
}

// SavedCuts is the result of a [CutsRequest].
type SavedCuts struct {
	Cuts []SavedCut
	// Ahead are files that had changed again when they were read. The last checkpoint has that later content.
	Ahead []workspace.Path
	// Missing means that a file was not there to be read. Only a whole cut is sure to bring it.
	Missing bool
}

// SavedCut is what became of one cut.
type SavedCut struct {
	journal.Cut
	// Checkpoint is zero if nothing had changed after all.
	Checkpoint Checkpoint
	Changes    Changes
}

// Checkpoints returns those that were made, oldest first.
func (s SavedCuts) Checkpoints() (all []*Checkpoint) {
	for i := range s.Cuts {
		if s.Cuts[i].Checkpoint.ID != "" {
			all = append(all, &s.Cuts[i].Checkpoint)
		}
	}
	return all
}
