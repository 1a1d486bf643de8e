package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/span"
)

// Bounds on calls to a provider, so that one that hangs holds nothing for ever.
const (
	// CallTimeout covers a call that moves little data.
	CallTimeout = 30 * time.Second
	// ChangeTimeout covers pause, resume and delete, which move memory and disks.
	ChangeTimeout = 3 * time.Minute
	// CreateTimeout leaves room to pull an image.
	CreateTimeout = 15 * time.Minute
	// KillTimeout bounds a kill, with the wait for the last of the output.
	KillTimeout = 5 * time.Second
	// TransferTimeout covers one archive or restore.
	TransferTimeout = 2 * time.Hour
)

// Provider is a configured provider.
type Provider struct {
	sandbox.NamedProvider
	Caps  sandbox.Capabilities
	Limit fleet.TenantLimit
	sandbox.Features
	// Bulk bounds background calls, which users' own calls never queue behind.
	Bulk *semaphore.Weighted
	// IdlePauses bounds the pauses that policy has under way. It is larger than Bulk, so
	// that the provider stays busy while some of them commit.
	IdlePauses *semaphore.Weighted
	// Failing holds each [fleet.Call] that is on record as failing.
	Failing sync.Map
	// lastFailed is the sandbox in which a call last failed.
	lastFailed atomic.Pointer[failedCall]
	// creating holds a semaphore for each tenant.
	creating sync.Map
}

// NewProvider checks a provider, and gives it its queues.
func NewProvider(named sandbox.NamedProvider) (*Provider, error) {
	if err := ident.Check("provider name", string(named.Name)); err != nil {
		return nil, err
	}
	prov := &Provider{
		NamedProvider: named,
		Features:      named.Provider.Features(),
		Caps:          named.Provider.Capabilities(),
		Limit:         fleet.LimitTo(named.Tenants),
	}
	if !prov.Caps.Reconnect {
		return nil, fmt.Errorf("remote sandbox provider %q does not support reconnect", named.Name)
	}
	prov.Caps.Concurrency = cmp.Or(named.Concurrency, prov.Caps.Concurrency, 8)
	prov.Bulk = semaphore.NewWeighted(int64(prov.Caps.Concurrency))
	prov.IdlePauses = semaphore.NewWeighted(3 * int64(prov.Caps.Concurrency))
	return prov, nil
}

// Make says what a sandbox of a profile's shape is made of here.
func (p *Provider) Make(asked sandbox.Shape) fleet.Made {
	return fleet.Made{Shape: asked.Over(p.Caps.Shape), Asked: asked}
}

type failedCall struct {
	in sandbox.ID
	at time.Time
}

// IsAlone takes note of a failed call, and reports whether its sandbox may be all that is broken.
// A sandbox's own code can make its calls fail, and must not be able to mark the provider.
func (p *Provider) IsAlone(ctx context.Context, id sandbox.ID) bool {
	const together = time.Minute
	last := p.lastFailed.Swap(&failedCall{id, time.Now()})
	if last != nil && last.in != id && time.Since(last.at) < together {
		return false
	}
	_, err := p.Get(ctx, id)
	return err == nil
}

// AwaitCreateTurn keeps one tenant's creates from taking all of a machine that others' commands run on.
func (p *Provider) AwaitCreateTurn(ctx context.Context, tenant fleet.Tenant) (done func(), _ error) {
	if p.Caps.CreatesAtOnce == 0 {
		return func() {}, nil
	}
	stored, _ := p.creating.LoadOrStore(tenant, semaphore.NewWeighted(int64(p.Caps.CreatesAtOnce)))
	turns := stored.(*semaphore.Weighted)
	return func() { turns.Release(1) }, turns.Acquire(ctx, 1)
}

// Span times one call to the provider.
func (p *Provider) Span(ctx context.Context, verb string) (context.Context, span.Span) {
	return span.Start(ctx, verb+" sandbox", attribute.String("sandboard.provider", string(p.Name)))
}

// Get asks for a sandbox by id. A definite not-found comes back as StateGone.
func (p *Provider) Get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	ctx, work := p.Span(ctx, "get")
	remote, err := p.Provider.Get(ctx, id)
	work.End(err)
	switch {
	case errors.Is(err, sandbox.ErrGone):
		return sandbox.Remote{ID: id, State: sandbox.StateGone}, nil
	case err != nil:
		return sandbox.Remote{}, errs.Unavailable(fmt.Sprintf("ask %s for sandbox %s", p.Name, id), err)
	}
	return remote, nil
}

// GetInBulk is [Provider.Get] for background work. It waits for a turn in Bulk.
func (p *Provider) GetInBulk(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	if err := p.Bulk.Acquire(ctx, 1); err != nil {
		return sandbox.Remote{}, err
	}
	defer p.Bulk.Release(1)
	return p.Get(ctx, id)
}

// Delete deletes a sandbox, after waiting for a turn in Bulk. A sandbox that is gone already is no error.
func (p *Provider) Delete(ctx context.Context, id sandbox.ID) error {
	if err := p.Bulk.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.Bulk.Release(1)
	if err := p.alter(ctx, "delete", id, p.Provider.Delete); !errors.Is(err, sandbox.ErrGone) {
		return err
	}
	return nil
}

// Pause pauses a sandbox, if the provider can.
func (p *Provider) Pause(ctx context.Context, id sandbox.ID) error {
	if p.Pauser == nil {
		return p.CannotPause()
	}
	return p.alter(ctx, "pause", id, p.Pauser.Pause)
}

// Resume resumes a paused sandbox, if the provider can.
func (p *Provider) Resume(ctx context.Context, id sandbox.ID) error {
	if p.Pauser == nil {
		return p.CannotPause()
	}
	return p.alter(ctx, "resume", id, p.Pauser.Resume)
}

// CannotPause returns the error for a provider that cannot pause.
func (p *Provider) CannotPause() error {
	return errs.Errorf(errs.CodeUnsupported, "provider %q cannot pause or resume sandboxes", p.Name)
}

func (p *Provider) alter(
	ctx context.Context,
	verb string,
	id sandbox.ID,
	call func(context.Context, sandbox.ID) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, ChangeTimeout)
	defer cancel()
	ctx, work := p.Span(ctx, verb)
	err := call(ctx, id)
	work.End(err)
	if err != nil {
		return errs.Unavailable(fmt.Sprintf("%s sandbox %s on %s", verb, id, p.Name), err)
	}
	return nil
}

// MustWakeToRead reports whether a sandbox's files are out of reach in a state.
func (p *Provider) MustWakeToRead(state sandbox.State) bool {
	return state.Asleep() && !p.Caps.ReadsWhilePaused
}

// List visits the sandboxes with a digest. It gives up only when the provider falls silent, so a large fleet has time.
func (p *Provider) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	if p.Lister == nil {
		return nil
	}
	w := Watch(ctx, CallTimeout)
	return w.End(p.Lister.List(w.Context, digest, func(remote sandbox.Remote) {
		defer w.ourTurn()()
		visit(remote)
	}))
}

// CanHost returns an error if the provider cannot run commands.
func (p *Provider) CanHost() error {
	switch {
	case p.Caps.ExecProblem != "":
		return errs.Errorf(errs.CodeUnsupported, "%s", p.Caps.ExecProblem)
	case p.Hosts == nil:
		return errs.Errorf(errs.CodeUnsupported, "provider %q cannot run commands", p.Name)
	}
	return nil
}

// CanMeasure returns an error if the provider's sandboxes cannot be measured, or not without prolonging them.
func (p *Provider) CanMeasure() error {
	if err := p.CanHost(); err != nil || !p.Caps.ReadsProlong {
		return err
	}
	return errs.Errorf(errs.CodeUnsupported, "measuring would prolong a sandbox on this provider")
}

// WatchedSession returns the session that another program's labels name, or zero.
func (p *Provider) WatchedSession(labels sandbox.Labels) fleet.SessionKey {
	if p.Watch == nil {
		return fleet.SessionKey{}
	}
	tenant := labels[p.Watch.TenantLabel]
	if p.Watch.TenantLabel == "" {
		tenant = string(p.Name)
	}
	key, err := fleet.ParseSessionKey(tenant, labels[p.Watch.SessionLabel])
	if err != nil || !p.Limit.Admits(key.Tenant) {
		return fleet.SessionKey{}
	}
	return key
}

// Halt kills all that commands have started in a sandbox, as far as its guest can. It reports whether
// there is nothing more to try, which is also so where there is no guest, or one of an earlier release.
func (p *Provider) Halt(ctx context.Context, id sandbox.ID) bool {
	if p.Hosts == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, KillTimeout)
	defer cancel()
	err := p.Hosts.Host(id).Halt(ctx)
	return err == nil || errors.Is(err, sandbox.ErrNoGuest) || errors.Is(err, process.ErrUnknown)
}
