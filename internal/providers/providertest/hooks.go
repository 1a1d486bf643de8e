package providertest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Op names a call to a provider or to one of its workspaces.
type Op string

// The calls that a [Faulty] counts and hooks.
const (
	// AnyOp stands for every call.
	AnyOp     Op = ""
	OpCreate  Op = "create"
	OpAssign  Op = "assign"
	OpGet     Op = "get"
	OpDelete  Op = "delete"
	OpList    Op = "list"
	OpPause   Op = "pause"
	OpResume  Op = "resume"
	OpRenew   Op = "renew"
	OpChanges Op = "changes"
	OpStat    Op = "stat"
	OpReadDir Op = "readdir"
	OpOpen    Op = "open"
	OpWrite   Op = "write"
	OpRemove  Op = "remove"
	OpWalk    Op = "walk"
	OpPack    Op = "pack"
	OpExport  Op = "export"
	OpImport  Op = "import"
	// OpStart starts a command. OpExec follows it, and so lasts as long as it runs.
	OpStart Op = "start"
	OpExec  Op = "exec"
)

// Call describes one call. Fields that its Op does not have are zero.
type Call struct {
	Op Op
	// ID is known to a create only after the real call.
	ID     sandbox.ID
	Labels sandbox.Labels
	Digest sandbox.Digest
	Path   workspace.Path
}

// Hook runs before or after a real call, in the caller's goroutine and with no
// lock held. Its error becomes the call's.
type Hook func(ctx context.Context, call Call) error

// Fail returns a hook that fails with err.
func Fail(err error) Hook {
	return func(context.Context, Call) error { return err }
}

// Delay returns a hook that takes d, unless the caller gives up first.
func Delay(d time.Duration) Hook {
	return func(ctx context.Context, _ Call) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Times limits the hook to the next n calls.
func (h Hook) Times(n int) Hook {
	var used atomic.Int64
	return h.When(func(Call) bool { return used.Add(1) <= int64(n) })
}

// On limits the hook to calls about one sandbox.
func (h Hook) On(id sandbox.ID) Hook {
	return h.When(func(call Call) bool { return call.ID == id })
}

// When limits the hook to the calls that match.
func (h Hook) When(match func(Call) bool) Hook {
	return func(ctx context.Context, call Call) error {
		if !match(call) {
			return nil
		}
		return h(ctx, call)
	}
}

// Gate holds calls until a test lets them go.
type Gate struct {
	// Reached is closed when the first call arrives.
	Reached <-chan struct{}
	// Hook blocks until Open, or until the caller gives up.
	Hook Hook
	// Open lets all calls through from now on. It may be called twice.
	Open func()
}

// NewGate returns a closed gate.
func NewGate() Gate {
	reached, open := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(reached) })
	hook := func(ctx context.Context, _ Call) error {
		arrive()
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return Gate{Reached: reached, Hook: hook, Open: sync.OnceFunc(func() { close(open) })}
}
