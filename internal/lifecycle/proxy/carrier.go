package proxy

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// waitingCalls is how many calls wait in a guest for its next connections.
const waitingCalls = 4

// carrier takes one sandbox's connections.
type carrier struct {
	// wanted is set by each command, so that a carrier that is just giving up tries again. It is guarded by the proxy's lock.
	wanted bool
	// slots holds the limit here too, since a sandbox can replace its guest.
	slots *semaphore.Weighted
}

// KeepCarrying takes a running session's connections, if its profile allows any.
func (p *Proxy) KeepCarrying(session fleet.Session) {
	if profile, _ := p.settings.Profiles().Of(session); profile.Outbound.On() {
		p.Carry(session.Key, session.Binding())
	}
}

// Carry takes a sandbox's connections until it is paused or gone, or its guest has left. It starts no guest.
func (p *Proxy) Carry(key fleet.SessionKey, ref sandbox.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.carriers[ref]; c != nil {
		c.wanted = true
		return
	}
	c := &carrier{wanted: true, slots: semaphore.NewWeighted(process.MaxOutbound + waitingCalls)}
	p.carriers[ref] = c
	p.jobs.Spawn(func(ctx context.Context) error {
		for p.takeWish(ref, c) {
			p.acceptWhileRunning(ctx, source{key, ref}, c)
		}
		return nil
	})
}

// takeWish forgets the carrier, unless it has been wanted since the last call.
func (p *Proxy) takeWish(ref sandbox.Ref, c *carrier) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := c.wanted
	c.wanted = false
	if !wanted {
		delete(p.carriers, ref)
	}
	return wanted
}

// acceptWhileRunning tries again after a broken connection. After that it is left to the next command or measurement.
func (p *Proxy) acceptWhileRunning(ctx context.Context, from source, c *carrier) {
	const tries = 3
	for try := range tries {
		err := p.accept(ctx, from, c)
		absent := errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused) || errors.Is(err, sandbox.ErrNoGuest)
		if absent || errs.CodeOf(err) != errs.CodeProviderUnavailable {
			return
		}
		if background.Sleep(ctx, background.Backoff(try, 50*time.Millisecond, time.Second)) != nil {
			return
		}
	}
}

func (p *Proxy) accept(ctx context.Context, from source, c *carrier) error {
	host, err := p.settings.Host(from.sandbox)
	if err != nil {
		return err
	}
	calls, ctx := errgroup.WithContext(ctx)
	for range waitingCalls {
		calls.Go(func() error {
			for {
				if err := c.slots.Acquire(ctx, 1); err != nil {
					return err
				}
				conn, err := host.AcceptOutbound(ctx)
				if err != nil {
					c.slots.Release(1)
					return err
				}
				p.jobs.Spawn(func(ctx context.Context) error {
					defer c.slots.Release(1)
					p.serve(ctx, p.identify(ctx, from), conn)
					return nil
				})
			}
		})
	}
	return calls.Wait()
}
