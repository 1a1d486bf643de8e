package fleet

import (
	"context"
	"errors"
	"iter"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Archiver keeps the bytes of checkpoints. One whose bytes are missing or wrong is
// [errs.CodeArchiveDamaged]; a full disk is [errs.CodeDiskFull]; a workspace past
// the size limit is [errs.CodeTooLarge].
type Archiver interface {
	MarkStore
	TombstoneStore
	DecisionStore
	SuspensionStore
	TemplateStore
	BuildFileStore
	// Session returns one session's part of the store. It does no I/O.
	Session(deployment Deployment, key SessionKey) SessionArchiver
	// Sessions lists the checkpoints in the store, by session. With a tenant, it lists only that tenant's.
	Sessions(ctx context.Context, deployment Deployment, tenant Tenant) iter.Seq2[StoredSession, error]
	// Deployments lists the deployments that have checkpoints in the store.
	Deployments(ctx context.Context) ([]Deployment, error)
}

// StoredSession names the checkpoints that the store has of a session.
type StoredSession struct {
	Key         SessionKey
	Checkpoints []CheckpointID
}

// ErrUnchanged ends a save that was wanted only if something had changed.
var ErrUnchanged = errors.New("nothing has changed since the last checkpoint")

// SessionArchiver is one session's part of the store. Sessions share no bytes.
//
// A save shares bytes with the session's ready checkpoints. So none of those may be
// dropped while a save is under way, unless that save is dropped with it.
type SessionArchiver interface {
	// Save is durable when it returns nil. It returns the source's own errors wrapped.
	Save(ctx context.Context, req SaveRequest) (Contents, error)
	// SaveCuts is like Save, but makes a checkpoint of each cut that changed something. If the cuts
	// cannot be used, its error is [journal.ErrNotKept].
	SaveCuts(ctx context.Context, req CutsRequest) (SavedCuts, error)
	// Exclusions are the patterns of the folders that are never saved.
	Exclusions() []string
	// IsRemote reports whether the store is a bucket.
	IsRemote() bool
	// Inspect reads what Save returned from the store. A Save that did not finish is damaged.
	Inspect(ctx context.Context, checkpoint Checkpoint) (Contents, error)
	// Files does no I/O: its methods open the checkpoint when they need to.
	Files(checkpoint Checkpoint) workspace.Files
	// Tree streams the entries that only accepts, or all if that is nil. It fails if a checksum is wrong.
	Tree(ctx context.Context, checkpoint Checkpoint, only func(workspace.Entry) bool) workspace.Tree
	// Diff compares two checkpoints. The zero Checkpoint is an empty workspace.
	Diff(ctx context.Context, from, to Checkpoint) (Changes, error)
	// DiffLive compares a checkpoint with a workspace, of which latest is the latest checkpoint.
	DiffLive(ctx context.Context, from, latest Checkpoint, live workspace.Source) (Changes, error)

	// List names the records in the store, whether or not the database has them.
	List(ctx context.Context) ([]CheckpointID, error)
	// Read returns the checkpoints of those records that can be read, oldest first, and all
	// that they and [SessionArchiver.WriteOwner] say of their session, oldest first.
	Read(ctx context.Context, ids []CheckpointID) ([]Checkpoint, []Owner, error)
	// WriteOwner records how the session has changed since its checkpoints were saved.
	WriteOwner(ctx context.Context, owner Owner) error
	// Claim records the owner of a zip that is [Checkpoint.Ownerless].
	Claim(ctx context.Context, checkpoint Checkpoint, owner Owner) error
	// Collect deletes the dropped checkpoints, and the bytes that no other needs. It
	// keeps checkpoints that have no row, unless a purge covers them. It lists the
	// store before it calls rows, which must read all of the session's rows at once.
	// It returns the new [Contents.Size] of those that are left.
	Collect(ctx context.Context, rows func() ([]Checkpoint, error)) (map[CheckpointID]int64, error)
}

// SaveRequest describes a checkpoint to save.
type SaveRequest struct {
	// Checkpoint is complete except for its Contents.
	Checkpoint Checkpoint
	Owner      Owner
	Source     workspace.Source
	// Ready are the ready checkpoints that it may share bytes with, newest first.
	Ready []Checkpoint
	// IfChanged asks for [ErrUnchanged] in place of a checkpoint that equals its parent.
	IfChanged bool
	// Busy means that a command is running, and so may be changing files.
	Busy bool
	// ReadBack is for files that will soon be nowhere but in the store: stored bytes
	// are read back before they are relied on.
	ReadBack bool
}
