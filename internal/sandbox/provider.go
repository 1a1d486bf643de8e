package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/workspace"
)

// Errors with which a provider says something definite. Any other error means
// "unknown", and never releases a binding.
var (
	// ErrGone means that the provider, asked by id, has no such sandbox.
	ErrGone = errors.New("the provider has no such sandbox")
	// ErrPaused means that the call needs a running sandbox.
	ErrPaused = errors.New("the sandbox is paused")
	// ErrNotCreated marks a failed create that certainly made nothing.
	ErrNotCreated = errors.New("no sandbox was created")
	// ErrAssigned means that the sandbox is not a spare, or that another owner came first.
	ErrAssigned = errors.New("the sandbox has an owner already")
	// ErrListIncomplete ends a listing that may have left sandboxes out.
	ErrListIncomplete = errors.New("the listing may be incomplete")
)

// NotCreated marks an error as [ErrNotCreated], and keeps its words.
func NotCreated(err error) error { return notCreated{err} }

type notCreated struct{ error }

func (e notCreated) Unwrap() []error { return []error{e.error, ErrNotCreated} }

// State is a sandbox's state at its provider.
type State string

// The states of a sandbox.
const (
	StateRunning State = "running"
	StatePaused  State = "paused"
	// StateStopped has lost its processes, and resumes like a paused sandbox.
	StateStopped State = "stopped"
	// StateDead will never run again, but something is left to save and delete.
	StateDead State = "dead"
	// StateGone is never reported by a provider: it marks a row whose sandbox no
	// longer exists, so that a lagging list cannot bring it back.
	StateGone State = "gone"
)

// Asleep reports whether the sandbox must be resumed before it can work.
func (s State) Asleep() bool { return s == StatePaused || s == StateStopped }

// Usable reports whether the sandbox runs or can be resumed.
func (s State) Usable() bool { return s == StateRunning || s.Asleep() }

// Remote is a sandbox as its provider reports it. It has no start time,
// because providers reset, omit and invent those.
type Remote struct {
	ID     ID
	State  State
	Labels Labels
	// PausedAt dates the snapshot of a paused sandbox, by the provider's clock. It is
	// set by Get, on a provider where a failed pause can bring an earlier one back.
	PausedAt time.Time
	// Stop is the latest that the provider knows of, even if the sandbox runs again. It is set by Get.
	Stop Stop
}

// Capabilities say how a provider behaves, where its [Features] do not.
type Capabilities struct {
	// Type is the provider's type in the configuration, such as "docker".
	Type string
	// Reconnect means that a sandbox can be reached by id alone, after a restart.
	Reconnect bool
	// ReadsWhilePaused means that Files and Export work without waking.
	ReadsWhilePaused bool
	// ReadsProlong means that any read resets the provider's own idle timer.
	ReadsProlong bool
	// ResumesFresh means that a sandbox which sleeps keeps only its workspace: its processes and all other files are lost.
	ResumesFresh bool
	// ExecProblem, if set, says why commands cannot run and what to install.
	ExecProblem string
	// Limits says what bounds one sandbox, and what does not.
	Limits string
	// Concurrency is how many calls are worth making at once. Zero means 8.
	Concurrency int
	// CreatesAtOnce bounds the creates that one tenant has under way. Zero is no bound.
	CreatesAtOnce int
	// NoInternet means that its sandboxes have no network.
	NoInternet bool
	// OpenNetwork means that they are known to have a way out, around any outbound rule.
	// With neither, that is up to the cluster.
	OpenNetwork bool
	// Shape is that of a sandbox with no profile, as far as it is known.
	Shape Shape
}

// DefaultDisk is far above what agents write, and stops one that runs away.
const DefaultDisk = 32 << 30

// Shape is what a sandbox is made of. A zero field is as its provider is configured.
type Shape struct {
	Image  string  `json:"image,omitzero"`
	Memory int64   `json:"memory,omitzero"`
	CPUs   float64 `json:"cpus,omitzero"`
	Pids   int64   `json:"pids,omitzero"`
	// Disk bounds all that the sandbox writes.
	Disk int64 `json:"disk,omitzero"`
	// Root lets a caller act as root.
	Root bool `json:"root,omitzero"`
}

// Over fills in what the shape leaves out.
func (s Shape) Over(usual Shape) Shape {
	return Shape{
		Image:  cmp.Or(s.Image, usual.Image),
		Memory: cmp.Or(s.Memory, usual.Memory),
		CPUs:   cmp.Or(s.CPUs, usual.CPUs),
		Pids:   cmp.Or(s.Pids, usual.Pids),
		Disk:   cmp.Or(s.Disk, usual.Disk),
		Root:   s.Root || usual.Root,
	}
}

// CreateRequest describes a new sandbox.
type CreateRequest struct {
	Labels Labels
	Shape  Shape
	// Build is only for a provider that is a [Builder].
	Build *BuildStep
	// Progress, if set, takes a sentence now and then about a slow step, such as
	// pulling an image. Each becomes an event.
	Progress func(note string)
}

// Provider runs sandboxes. Its methods are safe for concurrent use, and its
// errors never hold a secret.
type Provider interface {
	// Capabilities does no I/O.
	Capabilities() Capabilities
	// Features does no I/O.
	Features() Features
	// Create makes a running sandbox. It is never retried blindly: unless the
	// error matches [ErrNotCreated], the sandbox may exist.
	Create(ctx context.Context, req CreateRequest) (Remote, error)
	// Get reports a sandbox without waking or prolonging it, or [ErrGone].
	Get(ctx context.Context, id ID) (Remote, error)
	// Delete removes a sandbox in any state, with all that belongs to it, and
	// ends its commands. Nil means that it is certainly gone, even if it was
	// gone before.
	Delete(ctx context.Context, id ID) error
	// Workspace does no I/O: its methods attach when they need to.
	Workspace(id ID) Workspace
}

// Reader reads one sandbox's files. No method wakes the sandbox: one that needs it
// running returns [ErrPaused]. All return [ErrGone], never a missing file, when the
// sandbox does not exist.
type Reader interface {
	workspace.View
	// Export streams the whole workspace or fails, in a number of calls that does not
	// grow with the number of files.
	Export(ctx context.Context) workspace.Tree
}

// Workspace is the files of one of our own sandboxes. A change is tried once, in one
// way. If that has failed, it does not land later over a newer change.
type Workspace interface {
	Reader
	// Write replaces a file with content, making its parents and keeping the
	// mode of a file that it replaces. If content fails, the old file stays whole
	// and the error is returned.
	Write(ctx context.Context, path workspace.Path, content io.Reader) (workspace.Entry, error)
	// Remove deletes a file, a link, or a folder with all that it holds.
	Remove(ctx context.Context, path workspace.Path) error
	// Import writes a tree over what is there, keeping modes, times, links and empty
	// folders, in a fixed number of calls. It may go through the tree twice.
	Import(ctx context.Context, tree workspace.Tree) error
}

// Watcher is a provider whose [Workspace] may install the guest, even to read.
type Watcher interface {
	// Watch reads another program's sandbox, and installs nothing in it. It does no I/O.
	Watch(id ID) Reader
}

// Features are the parts that a provider may lack, which it leaves nil. They are
// fields, so that a wrapper passes on exactly those that it was given.
type Features struct {
	Lister   Lister
	Pauser   Pauser
	Renewer  Renewer
	Notifier Notifier
	Sizer    Sizer
	Hosts    Hosts
	Syncers  Syncers
	Watcher  Watcher

	HomeLinker HomeLinker
	Assigner   Assigner
	Builder    Builder
}

// Assigner is a provider that can make a sandbox before it is known whose it will be.
type Assigner interface {
	// Assign replaces the labels of a sandbox that was created with [LabelSpare], durably and only once.
	// A repeat with the same labels succeeds. Any other call returns [ErrAssigned], even at the same moment.
	Assign(ctx context.Context, id ID, labels Labels) (Remote, error)
}

// Lister is a provider that keeps labels and can list by them. Without it there
// is no recovery and no discovery of leaks.
type Lister interface {
	// List visits the sandboxes whose [LabelDigest] is digest, or with an empty
	// digest all of them, other programs' too. It may lag, repeat and ignore the
	// filter: callers check. It calls visit from one goroutine at a time.
	List(ctx context.Context, digest Digest, visit func(Remote)) error
}

// Pauser is a provider whose sandboxes can sleep. Both methods succeed on a
// sandbox that is already in the state asked for.
type Pauser interface {
	Pause(ctx context.Context, id ID) error
	Resume(ctx context.Context, id ID) error
}

// Renewer is a provider whose sandboxes expire unless they are renewed.
type Renewer interface {
	// Renew keeps a running sandbox for at least d more, and never shortens its
	// life. It is called on all activity, so it skips calls that gain little.
	// It returns a [CappedError] if the provider will not keep it that long.
	Renew(ctx context.Context, id ID, d time.Duration) error
}

// CappedError means that a sandbox's run ends sooner than was asked. A pause and a
// resume begin a new run.
type CappedError struct{ Left time.Duration }

func (e CappedError) Error() string {
	return "the provider pauses the sandbox in " + e.Left.Round(time.Second).String()
}

// Sizer is a provider whose sandboxes take room on the server's own disk.
type Sizer interface {
	// Size returns the bytes that a sandbox takes, without waking it.
	Size(ctx context.Context, id ID) (int64, error)
}

// Notifier is a provider that tells when a sandbox changes.
type Notifier interface {
	// Changes calls changed for each sandbox that may have appeared, changed
	// state or gone, until ctx ends or the connection fails.
	Changes(ctx context.Context, changed func(ID)) error
}

// NamedProvider is a provider with its settings from the configuration.
type NamedProvider struct {
	Name     ProviderName
	Provider Provider
	// Concurrency, if set, replaces that of the provider's capabilities.
	Concurrency int
	// CostPerHour estimates one running sandbox. Zero means unknown.
	CostPerHour float64
	Watch       *Watch
	// Fingerprint changes with the settings that decide what its sandboxes are like.
	Fingerprint string
	// Tenants, if any are named, are the only ones that may use it.
	Tenants []string
}
