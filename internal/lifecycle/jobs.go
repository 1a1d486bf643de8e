package lifecycle

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"
)

// jobsPerKind bounds background work of one kind. What does not fit is found
// again by the next pass.
const jobsPerKind = 64

// jobs keeps this process from doing the same background work twice at once,
// and from repeating failed work at full speed. Its intent is in the database,
// so nothing here needs to survive.
type jobs struct {
	mu      sync.Mutex
	running map[string]bool
	perKind map[string]int
	failed  map[string]Problem
}

// again ends a job that went well, and has more to do at a later time.
type again struct{ at time.Time }

func (a again) Error() string { return "the job goes on at " + stamp(a.at) }

// startJob runs fn in the background under a name of the form "kind/subject".
// It does nothing if that job is running, or is waiting out a failure.
func (s *Service) startJob(name string, fn func(context.Context) error) <-chan error {
	if !s.jobs.begin(name, s.now()) {
		return nil
	}
	return s.spawn(func(ctx context.Context) error {
		err := fn(ctx)
		if code := CodeOf(err); overtaken(err) || errors.Is(err, ErrLeaseHeld) || code == CodeSessionEnded || code == CodeSandboxBusy {
			err = nil // Someone else got there first, which is no failure.
		}
		s.jobs.end(name, err, s.now())
		if errors.As(err, &again{}) {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("background work failed, and will be tried again", "job", name, "error", err)
		}
		return err
	})
}

func (j *jobs) begin(name string, now time.Time) bool {
	kind, _, _ := strings.Cut(name, "/")
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil {
		j.running, j.perKind, j.failed = map[string]bool{}, map[string]int{}, map[string]Problem{}
	}
	if j.running[name] || j.perKind[kind] >= jobsPerKind || now.Before(j.failed[name].RetryAt) {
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
	if later, ok := errors.AsType[again](err); ok {
		j.failed[name] = Problem{RetryAt: later.at}
	} else if err == nil {
		delete(j.failed, name)
	} else {
		j.failed[name] = j.failed[name].after(err, now, time.Second, 30*time.Second)
	}
}

// forgetOld drops failures of jobs that nobody has asked for since.
func (j *jobs) forgetOld(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.failed, func(_ string, p Problem) bool { return now.Sub(p.RetryAt) > time.Hour })
}

// pending collects the jobs that a pass has started.
type pending []<-chan error

func (p *pending) add(done <-chan error) {
	if done != nil {
		*p = append(*p, done)
	}
}

func (p pending) wait(ctx context.Context) error {
	var errs []error
	for _, done := range p {
		errs = append(errs, await(ctx, done))
	}
	return errors.Join(errs...)
}
