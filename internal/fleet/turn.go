package fleet

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

// TurnQuiet is how long an agent must do nothing for its next step to begin a turn, unless it names its turns.
const TurnQuiet = 30 * time.Second

// TurnKind says what began a turn.
type TurnKind string

// The kinds of turn. The first two are the agent's. The others hold one thing that was done beside
// the agent's work, and do not end its turn.
const (
	// TurnNamed was begun by the backend, and lasts until that begins another.
	TurnNamed TurnKind = "named"
	// TurnInferred was begun by a step that came after [TurnQuiet].
	TurnInferred TurnKind = "inferred"
	TurnTerminal TurnKind = "terminal"
	TurnRewind   TurnKind = "rewind"
	// TurnUndo is a rewind that undid another turn.
	TurnUndo TurnKind = "undo"
)

// OfAgent reports whether such a turn is the agent's own work.
func (k TurnKind) OfAgent() bool { return k == TurnNamed || k == TurnInferred }

// Turn is a run of steps for one request of the user's.
type Turn struct {
	ID      TurnID
	Session SessionKey
	Kind    TurnKind
	// Title is empty unless the backend gave one.
	Title string
	// Actor began it.
	Actor   string
	Started time.Time
	// LastActive is when a step other than background work last began or ended.
	LastActive time.Time
	// Failed counts those of its Steps that failed.
	Steps, Failed int
	// ChangeCount counts the distinct paths that its steps changed.
	ChangeCount int
}

// TurnNotFound reports a turn that does not exist in a session.
func TurnNotFound(id TurnID) *errs.Error {
	return errs.Errorf(errs.CodeNotFound, "no turn %.100s in this session", id).
		WithRemedy("List the session's turns.")
}

// PathDigest stands for a path where there are too many to store.
type PathDigest uint64

// DigestOf is part of a stored format.
func DigestOf(path workspace.Path) PathDigest {
	sum := sha256.Sum256([]byte(path))
	return PathDigest(binary.BigEndian.Uint64(sum[:]))
}

// Digests returns the digest of each change's path.
func (all Changes) Digests() []PathDigest {
	digests := make([]PathDigest, len(all))
	for i, change := range all {
		digests[i] = DigestOf(change.Path)
	}
	return digests
}

// ChangeSet says which paths changed between two checkpoints, and in whose turn. It outlasts both.
type ChangeSet struct {
	Session SessionKey
	Turn    TurnID
	// Own is false for what a terminal or the background changed.
	Own           bool
	Before, After CheckpointID
	Doubt         Doubt
	Paths         []PathDigest
}
