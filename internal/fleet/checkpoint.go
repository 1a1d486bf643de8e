package fleet

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on checkpoints.
const (
	MaxCheckpointName = 200
	// MaxCheckpoints bounds a session's checkpoints that are not automatic. Above it, none is taken on request.
	MaxCheckpoints = 10_000
	// MaxAutomaticCheckpoints bounds the others. Above it, the oldest are thinned.
	MaxAutomaticCheckpoints = 20_000
	// MaxIndexedChanges bounds the changes of a checkpoint that is [Checkpoint.Indexed].
	MaxIndexedChanges = 100
	// MaxCheckpointCommands bounds the commands that one checkpoint lists.
	MaxCheckpointCommands = 100
	// MaxOmissions bounds the omissions that a checkpoint's record lists.
	MaxOmissions = 100
)

// CheckpointCause says why a checkpoint was taken, and so how long it is kept.
type CheckpointCause string

// The causes.
const (
	CauseAutomatic CheckpointCause = "automatic"
	CauseRequested CheckpointCause = "requested"
	// CauseSnapshot is a template for E2B's clients, which is kept until they delete it.
	CauseSnapshot CheckpointCause = "snapshot"
	// CauseRewind is the state before a rewind, by which that is undone.
	CauseRewind CheckpointCause = "rewind"
	// CauseFork is the state that a forked session starts from.
	CauseFork CheckpointCause = "fork"
	// CauseArchive is the state before a sandbox is given up, or put out of reach by a pause.
	CauseArchive CheckpointCause = "archive"
	// CausePurge is never ready. It stands for whatever the store holds of a purged
	// session without the database knowing, until that is deleted.
	CausePurge CheckpointCause = "purge"
)

// Checkpoint is the record of a saved state of a workspace.
type Checkpoint struct {
	ID      CheckpointID
	Session SessionKey
	Sandbox sandbox.Ref
	// Class is the sandbox's class when it was saved, so that a duplicate's
	// files are not taken for the session's own.
	Class   Class
	Created time.Time
	Actor   string
	Cause   CheckpointCause
	Name    string
	// Why completes "Saved ...", such as with "before it was reclaimed".
	Why string
	// Parent is the checkpoint that it follows, which may have gone since.
	Parent CheckpointID
	// Commands are those that ran since the parent, oldest first.
	Commands []CommandID
	// Step, if set, is what changed the files since the parent, unless there is a Doubt. Turn is that step's,
	// and is empty for background work.
	Step  StepID
	Turn  TurnID
	Doubt Doubt
	// Indexed means that the database knows each path in which it differs from the checkpoint before it in time.
	Indexed bool
	// Ready is false while it is being written or deleted. Only ready ones are shown.
	Ready bool
	// Dropped means that it is being deleted, and can never become ready.
	Dropped bool
	// Ownerless marks a zip of an earlier release, until the store says whose it is.
	Ownerless bool
	Contents
}

// Own reports whether the checkpoint holds what the session itself worked in.
func (c Checkpoint) Own() bool { return c.Class != ClassDuplicate }

// IsArchive reports whether the checkpoint was taken because its sandbox was about to go.
func (c Checkpoint) IsArchive() bool { return c.Cause == CauseArchive }

// Saving reports whether the checkpoint may still be written, and then become ready.
func (c Checkpoint) Saving() bool { return !c.Ready && !c.Dropped }

// Format is how a checkpoint is stored.
type Format int

// The formats. The zero Format is [FormatZip] too.
const (
	FormatZip    Format = 1
	FormatPacked Format = 2
	// FormatSparse is FormatPacked with holes. A release that knows only FormatPacked would take them for damage.
	FormatSparse Format = 3
)

// Contents describe what was saved.
type Contents struct {
	Format Format `json:"format,omitzero"`
	// Files and Bytes count regular files, unpacked and without their holes.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Entries counts folders and links too, and NameBytes adds up their paths. Both may be missing.
	Entries   int64 `json:"entries,omitzero"`
	NameBytes int64 `json:"name_bytes,omitzero"`
	// Size is what it takes in the store, beyond what older checkpoints share with it.
	Size int64 `json:"size"`
	// SHA256 covers the whole checkpoint. It is the digest of the manifest, or of the zip.
	SHA256 string `json:"sha256"`
	// LeftOut lists the first omissions, of LeftOutCount in all.
	LeftOut      []Omission `json:"left_out,omitempty"`
	LeftOutCount int64      `json:"left_out_count,omitzero"`
	// Changes compares it with its parent.
	Changes ChangeCount `json:"changes,omitzero"`
	// Changing means that files changed while it was taken, so it may hold some
	// from before that and some from after.
	Changing bool `json:"changing,omitzero"`
}

// Omission is something that a checkpoint does not hold.
type Omission struct {
	Path workspace.Path `json:"path"`
	Why  string         `json:"why"`
}

// Version is what a file was from one checkpoint on.
type Version struct {
	// Checkpoint is the first that has this version, and Before is the checkpoint before that.
	Checkpoint Checkpoint
	Before     CheckpointID
	Change     ChangeKind
	// Entry is zero if the file was removed.
	Entry workspace.Entry
	// Step is zero if no step is known to have made this version. With a Doubt, it only ran at the time.
	Step  Step
	Doubt Doubt
}

// Latest picks, from its checkpoints with the newest first, the one that is nearest
// to the session's own files. After a restore or a rewind that is not the newest.
func (s Session) Latest(checkpoints []Checkpoint) (Checkpoint, bool) {
	i := slices.IndexFunc(checkpoints, func(c Checkpoint) bool { return c.ID == s.RestoreFrom })
	if i < 0 {
		i = slices.IndexFunc(checkpoints, Checkpoint.Own)
	}
	if i < 0 {
		return Checkpoint{}, false
	}
	return checkpoints[i], true
}
