package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
)

// Bounds on calls to a provider, so that one that hangs holds nothing for ever.
const (
	callTimeout = 30 * time.Second
	// changeTimeout covers pause, resume and delete, which move memory and disks.
	changeTimeout = 3 * time.Minute
	// createTimeout leaves room to pull an image.
	createTimeout = 15 * time.Minute
	// transferTimeout covers one archive or restore.
	transferTimeout = 2 * time.Hour
)

// backend is a configured provider, with its optional interfaces resolved.
type backend struct {
	NamedProvider
	caps     Capabilities
	lister   Lister
	pauser   Pauser
	renewer  Renewer
	notifier Notifier
	// bulk bounds background calls, which users' own calls never queue behind.
	bulk *semaphore.Weighted
}

func newBackend(named NamedProvider) (*backend, error) {
	if err := CheckID("provider name", string(named.Name)); err != nil {
		return nil, err
	}
	b := &backend{NamedProvider: named, caps: named.Provider.Capabilities()}
	if !b.caps.Reconnect {
		return nil, fmt.Errorf("remote sandbox provider %q does not support reconnect", named.Name)
	}
	b.caps.Concurrency = cmp.Or(named.Concurrency, b.caps.Concurrency, 8)
	b.bulk = semaphore.NewWeighted(int64(b.caps.Concurrency))
	b.lister, _ = named.Provider.(Lister)
	b.pauser, _ = named.Provider.(Pauser)
	b.renewer, _ = named.Provider.(Renewer)
	b.notifier, _ = named.Provider.(Notifier)
	return b, nil
}

// Providers describes the configured providers, in their order.
func (s *Service) Providers() []ProviderInfo {
	infos := make([]ProviderInfo, len(s.backends))
	for i, b := range s.backends {
		infos[i] = ProviderInfo{
			Name: b.Name, Capabilities: b.caps, Default: b.Name == s.preferred,
			CanList: b.lister != nil, CanPause: b.pauser != nil, CostPerHour: b.CostPerHour, Watch: b.Watch,
		}
	}
	return infos
}

// CostPerHour estimates what one sandbox costs. Only running ones are counted.
func (s *Service) CostPerHour(provider ProviderName, state State) float64 {
	if b := s.configured(provider); b != nil && state == StateRunning {
		return b.CostPerHour
	}
	return 0
}

// configured returns nil for a provider that is not in the configuration.
func (s *Service) configured(name ProviderName) *backend {
	for _, b := range s.backends {
		if b.Name == name {
			return b
		}
	}
	return nil
}

// backend returns the provider that a record names. No other ever stands in for it.
func (s *Service) backend(name ProviderName) (*backend, error) {
	if b := s.configured(name); b != nil {
		return b, nil
	}
	return nil, Errorf(CodeProviderUnavailable, "provider %q is unreachable: it is no longer in the configuration", name).
		WithRemedy("Add it back under the same name. Its sessions keep their sandboxes meanwhile.")
}

// unavailable reports a provider's failure, which proves nothing about the sandbox.
func unavailable(doing string, err error) error {
	return Errorf(CodeProviderUnavailable, "%s: %w", doing, err).
		WithRemedy(cmp.Or(RemedyOf(err), "Try again shortly. The providers page shows the provider's health."))
}

// get asks for a sandbox by id. A definite not-found comes back as StateGone.
func (b *backend) get(ctx context.Context, id SandboxID) (Remote, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	remote, err := b.Provider.Get(ctx, id)
	switch {
	case errors.Is(err, ErrSandboxGone):
		return Remote{ID: id, State: StateGone}, nil
	case err != nil:
		return Remote{}, unavailable(fmt.Sprintf("ask %s for sandbox %s", b.Name, id), err)
	}
	return remote, nil
}

// getInBulk is get for background work.
func (b *backend) getInBulk(ctx context.Context, id SandboxID) (Remote, error) {
	if err := b.bulk.Acquire(ctx, 1); err != nil {
		return Remote{}, err
	}
	defer b.bulk.Release(1)
	return b.get(ctx, id)
}

func (b *backend) delete(ctx context.Context, id SandboxID) error {
	if err := b.bulk.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.bulk.Release(1)
	if err := b.alter(ctx, "delete", id, b.Provider.Delete); !errors.Is(err, ErrSandboxGone) {
		return err
	}
	return nil
}

func (b *backend) pause(ctx context.Context, id SandboxID) error {
	if b.pauser == nil {
		return b.cannotPause()
	}
	return b.alter(ctx, "pause", id, b.pauser.Pause)
}

func (b *backend) resume(ctx context.Context, id SandboxID) error {
	if b.pauser == nil {
		return b.cannotPause()
	}
	return b.alter(ctx, "resume", id, b.pauser.Resume)
}

func (b *backend) cannotPause() error {
	return Errorf(CodeUnsupported, "provider %q cannot pause or resume sandboxes", b.Name)
}

func (b *backend) alter(ctx context.Context, verb string, id SandboxID, call func(context.Context, SandboxID) error) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := call(ctx, id); err != nil {
		return unavailable(fmt.Sprintf("%s sandbox %s on %s", verb, id, b.Name), err)
	}
	return nil
}

// mustWakeToRead reports whether a sandbox's files are out of reach in a state.
func (b *backend) mustWakeToRead(state State) bool {
	return state.Asleep() && !b.caps.ReadsWhilePaused
}

// list gives up when the provider falls silent, however long a large fleet takes.
func (b *backend) list(ctx context.Context, digest Digest, visit func(Remote)) error {
	if b.lister == nil {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(callTimeout, func() { cancel(fmt.Errorf("no answer for %s", callTimeout)) })
	defer silence.Stop()
	err := b.lister.List(ctx, digest, func(remote Remote) {
		silence.Reset(callTimeout)
		visit(remote)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
