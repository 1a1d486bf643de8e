package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Outcome says where a resolve got its sandbox.
type Outcome string

// The outcomes of a resolve.
const (
	Reused    Outcome = "reused"
	Resumed   Outcome = "resumed"
	Recovered Outcome = "recovered"
	Created   Outcome = "created"
	// Restored is a new sandbox filled from an archive.
	Restored Outcome = "restored"
	// Replaced is a new, empty sandbox in place of a lost one.
	Replaced Outcome = "replaced"
	// Moved is a new sandbox with all the files of the last one, and none of its processes.
	Moved Outcome = "moved"
)

// Warning is empty if the sandbox is as its user left it.
func (o Outcome) Warning() string {
	switch o {
	case Replaced:
		return "the sandbox was replaced by an empty one, so earlier files and processes are gone"
	case Restored, Moved:
		return "the sandbox is new, with the saved files of /workspace, but no earlier process and nothing that was installed elsewhere"
	default:
		return ""
	}
}

// Resolution is a running sandbox, and how it came to be the session's.
type Resolution struct {
	Outcome Outcome
	Sandbox sandbox.Ref
	Image   string
	// RestoredFrom is the archive's date when the outcome is Restored.
	RestoredFrom      time.Time
	Epoch, Generation int64
}

// Resolution describes the session's sandbox. A pending outcome takes the place of the one given.
func (s Session) Resolution(outcome Outcome) Resolution {
	res := Resolution{Outcome: outcome, Sandbox: s.Binding(), Image: s.Shape.Image, Epoch: s.Epoch, Generation: s.Generation}
	if s.PendingOutcome != "" {
		res.Outcome = s.PendingOutcome
		res.RestoredFrom = s.RestoredFrom
	}
	return res
}

// Matches reports whether work may still start on what a resolve returned.
func (s Session) Matches(res Resolution) bool {
	return s.Ready() && s.Epoch == res.Epoch && s.Binding() == res.Sandbox
}
