package lifecycle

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

// jobLimit bounds background work of one kind. What does not fit is found again
// by the next pass.
func jobLimit(kind string) int {
	switch kind {
	case "pause":
		return 20_000 // These only queue for their provider.
	case "checkpoint", "thin":
		return 32 // These queue for [Saves.transfers].
	}
	return 64
}

// jobs keeps this process from doing the same background work twice at once,
// and from repeating failed work at full speed. Its intent is in the database,
// so nothing here needs to survive.
type jobs struct {
	mu      sync.Mutex
	running map[string]bool
	perKind map[string]int
	failed  map[string]fleet.Problem
}

// runAgain ends a job that went well, and has more to do at a later time.
type runAgain struct{ at time.Time }

func (a runAgain) Error() string { return "the job goes on at " + stamp(a.at) }

// startJob runs fn in the background under a name of the form "kind/subject".
// It does nothing if that job is running, or is waiting out a failure.
func (e *core) startJob(name string, fn func(context.Context) error) <-chan error {
	if !e.jobs.begin(name, e.now()) {
		return nil
	}
	return e.spawn(func(ctx context.Context) error {
		err := fn(ctx)
		if code := errs.CodeOf(err); interrupted(err) || errors.Is(err, fleet.ErrLeaseHeld) || errors.Is(err, errUnderReview) ||
			code == errs.CodeSessionEnded || code == errs.CodeSandboxBusy {
			err = nil // Someone else got there first, which is no failure.
		}
		e.jobs.end(name, err, e.now())
		if errors.As(err, &runAgain{}) {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			e.log.Warn("background work failed, and will be tried again", "job", name, "error", err)
		}
		return err
	})
}

func (j *jobs) begin(name string, now time.Time) bool {
	kind, _, _ := strings.Cut(name, "/")
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil {
		j.running, j.perKind, j.failed = map[string]bool{}, map[string]int{}, map[string]fleet.Problem{}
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
	if later, ok := errors.AsType[runAgain](err); ok {
		j.failed[name] = fleet.Problem{RetryAt: later.at}
	} else if err == nil {
		delete(j.failed, name)
	} else {
		j.failed[name] = nextProblem(j.failed[name], err, now, time.Second, 30*time.Second)
	}
}

// forgetOld drops failures of jobs that nobody has asked for since.
func (j *jobs) forgetOld(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.failed, func(_ string, p fleet.Problem) bool { return now.Sub(p.RetryAt) > time.Hour })
}

// startedJobs collects the jobs that a pass has started.
type startedJobs []<-chan error

func (p *startedJobs) add(done <-chan error) {
	if done != nil {
		*p = append(*p, done)
	}
}

func (p startedJobs) wait(ctx context.Context) error {
	var errs []error
	for _, done := range p {
		errs = append(errs, await(ctx, done))
	}
	return errors.Join(errs...)
}

// nextProblem returns the problem that follows one more failure. The wait doubles
// from first up to most.
func nextProblem(p fleet.Problem, err error, now time.Time, first, most time.Duration) fleet.Problem {
	return fleet.Problem{Message: err.Error(), Attempts: p.Attempts + 1, RetryAt: now.Add(backoff(p.Attempts, first, most))}
}

func backoff(failures int, first, most time.Duration) time.Duration {
	return min(first<<min(failures, 16), most)
}
