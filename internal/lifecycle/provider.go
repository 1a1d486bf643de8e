package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Bounds on calls to a provider, so that one that hangs holds nothing for ever.
const (
	callTimeout = 30 * time.Second
	// changeTimeout covers pause, resume and delete, which move memory and disks.
	changeTimeout = 3 * time.Minute
	// createTimeout leaves room to pull an image.
	createTimeout = 15 * time.Minute
	// killTimeout bounds a kill, with the wait for the last of the output.
	killTimeout = 5 * time.Second
	// transferTimeout covers one archive or restore.
	transferTimeout = 2 * time.Hour
)

// provider is a configured provider.
type provider struct {
	sandbox.NamedProvider
	caps    sandbox.Capabilities
	tenants fleet.TenantLimit
	sandbox.Features
	// bulk bounds background calls, which users' own calls never queue behind.
	bulk *semaphore.Weighted
	// idlePauses bounds the pauses that policy has under way. It is above bulk, so
	// that the provider stays busy while some of them commit.
	idlePauses *semaphore.Weighted
	// failing holds each [fleet.Call] that is on record as failing.
	failing sync.Map
}

func newProvider(named sandbox.NamedProvider) (*provider, error) {
	if err := ident.Check("provider name", string(named.Name)); err != nil {
		return nil, err
	}
	prov := &provider{NamedProvider: named, Features: named.Provider.Features(), caps: named.Provider.Capabilities(), tenants: fleet.LimitTo(named.Tenants)}
	if !prov.caps.Reconnect {
		return nil, fmt.Errorf("remote sandbox provider %q does not support reconnect", named.Name)
	}
	prov.caps.Concurrency = cmp.Or(named.Concurrency, prov.caps.Concurrency, 8)
	prov.bulk = semaphore.NewWeighted(int64(prov.caps.Concurrency))
	prov.idlePauses = semaphore.NewWeighted(3 * int64(prov.caps.Concurrency))
	return prov, nil
}

// unavailable reports a provider's failure, which proves nothing about the sandbox.
func unavailable(doing string, err error) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "%s: %w", doing, err).
		WithRemedy(cmp.Or(errs.RemedyOf(err), "Try again shortly. The providers page shows the provider's health."))
}

// get asks for a sandbox by id. A definite not-found comes back as StateGone.
func (p *provider) get(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	remote, err := p.Provider.Get(ctx, id)
	switch {
	case errors.Is(err, sandbox.ErrGone):
		return sandbox.Remote{ID: id, State: sandbox.StateGone}, nil
	case err != nil:
		return sandbox.Remote{}, unavailable(fmt.Sprintf("ask %s for sandbox %s", p.Name, id), err)
	}
	return remote, nil
}

// getInBulk is get for background work.
func (p *provider) getInBulk(ctx context.Context, id sandbox.ID) (sandbox.Remote, error) {
	if err := p.bulk.Acquire(ctx, 1); err != nil {
		return sandbox.Remote{}, err
	}
	defer p.bulk.Release(1)
	return p.get(ctx, id)
}

func (p *provider) delete(ctx context.Context, id sandbox.ID) error {
	if err := p.bulk.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.bulk.Release(1)
	if err := p.alter(ctx, "delete", id, p.Provider.Delete); !errors.Is(err, sandbox.ErrGone) {
		return err
	}
	return nil
}

func (p *provider) pause(ctx context.Context, id sandbox.ID) error {
	if p.Pauser == nil {
		return p.cannotPause()
	}
	return p.alter(ctx, "pause", id, p.Pauser.Pause)
}

func (p *provider) resume(ctx context.Context, id sandbox.ID) error {
	if p.Pauser == nil {
		return p.cannotPause()
	}
	return p.alter(ctx, "resume", id, p.Pauser.Resume)
}

func (p *provider) cannotPause() error {
	return errs.Errorf(errs.CodeUnsupported, "provider %q cannot pause or resume sandboxes", p.Name)
}

func (p *provider) alter(ctx context.Context, verb string, id sandbox.ID, call func(context.Context, sandbox.ID) error) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := call(ctx, id); err != nil {
		return unavailable(fmt.Sprintf("%s sandbox %s on %s", verb, id, p.Name), err)
	}
	return nil
}

// mustWakeToRead reports whether a sandbox's files are out of reach in a state.
func (p *provider) mustWakeToRead(state sandbox.State) bool {
	return state.Asleep() && !p.caps.ReadsWhilePaused
}

// list gives up when the provider falls silent, however long a large fleet takes.
func (p *provider) list(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	if p.Lister == nil {
		return nil
	}
	w := watch(ctx, callTimeout)
	return w.end(p.Lister.List(w.ctx, digest, func(remote sandbox.Remote) {
		defer w.ourTurn()()
		visit(remote)
	}))
}

func (p *provider) canHost() error {
	switch {
	case p.caps.ExecProblem != "":
		return errs.Errorf(errs.CodeUnsupported, "%s", p.caps.ExecProblem)
	case p.Hosts == nil:
		return errs.Errorf(errs.CodeUnsupported, "provider %q cannot run commands", p.Name)
	}
	return nil
}

func (p *provider) canMeasure() error {
	if err := p.canHost(); err != nil || !p.caps.ReadsProlong {
		return err
	}
	return errs.Errorf(errs.CodeUnsupported, "measuring would prolong a sandbox on this provider")
}

// watchedSession returns the session that another program's labels name, or zero.
func (p *provider) watchedSession(labels sandbox.Labels) fleet.SessionKey {
	if p.Watch == nil {
		return fleet.SessionKey{}
	}
	tenant := labels[p.Watch.TenantLabel]
	if p.Watch.TenantLabel == "" {
		tenant = string(p.Name)
	}
	key, err := fleet.ParseSessionKey(tenant, labels[p.Watch.SessionLabel])
	if err != nil || !p.tenants.Admits(key.Tenant) {
		return fleet.SessionKey{}
	}
	return key
}

// halt kills all that commands have started in a sandbox, as far as its guest can. It reports whether
// there is nothing more to try, which is also so where there is no guest, or one of an earlier release.
func (p *provider) halt(ctx context.Context, id sandbox.ID) bool {
	if p.Hosts == nil {
		return true
	}
	halter, can := p.Hosts.Host(id).(sandbox.Halter)
	if !can {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()
	err := halter.Halt(ctx)
	return err == nil || errors.Is(err, sandbox.ErrNoGuest) || errors.Is(err, process.ErrUnknown)
}
