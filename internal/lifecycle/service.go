package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// Options configure a [Service].
type Options struct {
	Deployment Deployment
	Store      Store
	Archiver   Archiver
	Providers  []NamedProvider
	// DefaultProvider takes new sessions. Empty means the first.
	DefaultProvider ProviderName
	Policy          Policy
	Logger          *slog.Logger
	// Now dates records and decides what is due. Nil means time.Now.
	Now func() time.Time
	// Settle is how long a provider's list may lag behind a create. Zero means 3 s.
	Settle time.Duration
}

// Service is the lifecycle core. It checks no roles: its callers do.
type Service struct {
	deployment Deployment
	store      Store
	archiver   Archiver
	backends   []*backend
	preferred  ProviderName
	policy     Policy
	log        *slog.Logger
	now        func() time.Time
	settle     time.Duration

	resolves singleflight.Group
	checks   recentChecks
	work     workInFlight
	jobs     jobs

	// ctx outlives every caller, so that one who hangs up leaves nothing half done.
	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Mutex
	running sync.WaitGroup
}

var errClosed = Errorf(CodeProviderUnavailable, "the server is shutting down").WithRemedy("Try again in a moment.")

// New checks the providers and returns a service. It calls none of them, so one
// that is down does not stop the start.
func New(opts Options) (*Service, error) {
	if err := CheckID("deployment", string(opts.Deployment)); err != nil {
		return nil, err
	}
	if len(opts.Providers) == 0 {
		return nil, errors.New("no provider is configured")
	}
	if opts.Policy.ScanEvery <= 0 {
		return nil, errors.New("policy.scan_every must be positive")
	}
	s := &Service{
		deployment: opts.Deployment,
		store:      opts.Store,
		archiver:   opts.Archiver,
		preferred:  cmp.Or(opts.DefaultProvider, opts.Providers[0].Name),
		policy:     opts.Policy,
		log:        cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		now:        opts.Now,
		settle:     cmp.Or(opts.Settle, 3*time.Second),
	}
	if s.now == nil {
		s.now = time.Now
	}
	for _, named := range opts.Providers {
		if s.configured(named.Name) != nil {
			return nil, fmt.Errorf("provider %q is configured twice", named.Name)
		}
		b, err := newBackend(named)
		if err != nil {
			return nil, err
		}
		s.backends = append(s.backends, b)
	}
	if s.configured(s.preferred) == nil {
		return nil, fmt.Errorf("default_provider %q is not a configured provider", s.preferred)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Close stops all work and waits for it. Sandboxes are left alone, and what was
// under way is finished by the next start.
func (s *Service) Close() {
	s.closing.Lock()
	s.cancel()
	s.closing.Unlock()
	s.running.Wait()
}

// Deployment returns the name in this installation's labels.
func (s *Service) Deployment() Deployment { return s.deployment }

// Policy returns the rules in force.
func (s *Service) Policy() Policy { return s.policy }

// Now returns the time by the service's clock.
func (s *Service) Now() time.Time { return s.now() }

// spawn runs fn in the background, unless the service is closing. The channel
// gives its result.
func (s *Service) spawn(fn func(context.Context) error) <-chan error {
	done := make(chan error, 1)
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ctx.Err() != nil {
		done <- errClosed
		return done
	}
	s.running.Go(func() {
		err := fn(s.ctx)
		if err != nil && s.ctx.Err() != nil {
			err = errClosed
		}
		done <- err
	})
	return done
}

// detached runs fn to its end, but waits for it only as long as ctx lasts.
func (s *Service) detached(ctx context.Context, fn func(context.Context) error) error {
	return await(ctx, s.spawn(fn))
}

func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
