package background

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// jobLimit bounds the jobs of one kind. What does not fit is found again by the next pass.
func jobLimit(kind string) int {
	switch kind {
	case "pause":
		return 20_000 // These only queue for their provider.
	case "checkpoint", "thin":
		return 32 // These queue for their turn to transfer.
	}
	return 64
}

// jobs keeps this process from doing the same work twice at once, and from repeating
// failed work at full speed. The intent is in the database, so nothing here needs to survive.
type jobs struct {
	mu      sync.Mutex
	running map[string]bool
	perKind map[string]int
	failed  map[string]fleet.Problem
}

// RunAgain ends a job that went well, and has more to do at a later time.
type RunAgain struct{ At time.Time }

func (a RunAgain) Error() string { return "the job goes on at " + a.At.UTC().Format(time.RFC3339) }

// Start runs fn in the background under a name of the form "kind/subject". It returns
// nil, and does nothing, if that job is running or is waiting out a failure.
func (r *Runner) Start(name string, fn func(context.Context) error) <-chan error {
	if !r.jobs.begin(name, r.now()) {
		return nil
	}
	return r.Spawn(func(ctx context.Context) error {
		err := fn(ctx)
		if overtaken(err) {
			err = nil
		}
		r.jobs.end(name, err, r.now())
		if errors.As(err, &RunAgain{}) {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			r.log.Warn("background work failed, and will be tried again", "job", name, "error", err)
		}
		return err
	})
}

// overtaken reports whether a job stopped because someone else got there first, which is no failure.
func overtaken(err error) bool {
	if code := errs.CodeOf(err); code == errs.CodeSessionEnded || code == errs.CodeSandboxBusy {
		return true
	}
	return fleet.Interrupted(err) || errors.Is(err, fleet.ErrLeaseHeld) || errors.Is(err, fleet.ErrUnderReview)
}

// ForgetOld drops the failures of jobs that nobody has asked for in an hour.
func (r *Runner) ForgetOld() {
	r.jobs.mu.Lock()
	defer r.jobs.mu.Unlock()
	now := r.now()
	maps.DeleteFunc(r.jobs.failed, func(_ string, p fleet.Problem) bool { return now.Sub(p.RetryAt) > time.Hour })
}

func (j *jobs) begin(name string, now time.Time) bool {
	kind, _, _ := strings.Cut(name, "/")
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil {
		j.running = map[string]bool{}
		j.perKind = map[string]int{}
		j.failed = map[string]fleet.Problem{}
	}
	if j.running[name] || j.perKind[kind] >= jobLimit(kind) || now.Before(j.failed[name].RetryAt) {
		return false
	}
	j.running[name] = true
	j.perKind[kind]++
	return true
}

func (j *jobs) end(name string, err error, now time.Time) {
	kind, _, _ := strings.Cut(name, "/")
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.running, name)
	j.perKind[kind]--
	switch again, postponed := errors.AsType[RunAgain](err); {
	case postponed:
		j.failed[name] = fleet.Problem{RetryAt: again.At}
	case err == nil:
		delete(j.failed, name)
	default:
		j.failed[name] = NextProblem(j.failed[name], err, now, time.Second, 30*time.Second)
	}
}

// Started collects the jobs that a pass has started.
type Started []<-chan error

// Add takes what [Runner.Start] returned.
func (s *Started) Add(done <-chan error) {
	if done != nil {
		*s = append(*s, done)
	}
}

// Wait returns the failures of all the jobs, once they have ended.
func (s Started) Wait(ctx context.Context) error {
	var failures []error
	for _, done := range s {
		failures = append(failures, Await(ctx, done))
	}
	return errors.Join(failures...)
}

// NextProblem returns the problem that follows one more failure. The wait doubles from first up to most.
func NextProblem(p fleet.Problem, err error, now time.Time, first, most time.Duration) fleet.Problem {
	return fleet.Problem{
		Message:  err.Error(),
		Attempts: p.Attempts + 1,
		RetryAt:  now.Add(Backoff(p.Attempts, first, most)),
	}
}
