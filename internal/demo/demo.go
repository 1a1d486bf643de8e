// Package demo fills a new installation with sample sessions, keeps them busy,
// and causes trouble on request. All of it goes through the real core, or happens
// at the provider behind the core's back, as it would in production.
package demo

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// The providers of demo.yaml.
const (
	standard sandbox.ProviderName = "local"
	large    sandbox.ProviderName = "local-large"
)

// Who acts in the sample history.
var (
	backend = fleet.Actor{Name: "assistant-backend"}
	admin   = fleet.Actor{Name: "ops@example.com"}
	support = fleet.Actor{Name: "helpdesk@example.com"}
)

// Demo is a core with sample data in it.
type Demo struct {
	core      *engine.Engine
	providers map[sandbox.ProviderName]*flaky
	log       *slog.Logger
	archiver  fleet.Archiver
	// clockOffset is how far the core's clock is set back while the history is replayed.
	clockOffset atomic.Int64
	// These count what has been made up since the start.
	chatsAdded, providersAdded atomic.Int64
	stage                      *Stage
}

// New starts a core on an empty store, and plays a week of history through it.
// The options are those of the stage's file.
func New(ctx context.Context, opts engine.Options, stage *Stage) (*Demo, error) {
	d := &Demo{providers: map[sandbox.ProviderName]*flaky{}, log: opts.Logger, archiver: opts.Archiver, stage: stage}
	given := opts.Providers
	opts.Providers, opts.Now = nil, d.now
	for _, named := range given {
		if has := named.Provider.Features(); has.Lister == nil || has.Pauser == nil {
			return nil, fmt.Errorf("the demo needs provider %q to list and pause", named.Name)
		}
		d.providers[named.Name] = &flaky{Provider: named.Provider}
		named.Provider = d.providers[named.Name]
		opts.Providers = append(opts.Providers, named)
	}
	profiles := opts.Profiles
	opts.Profiles = beforeRollout(profiles)
	var err error
	if d.core, err = engine.New(opts); err != nil {
		return nil, err
	}
	if err := d.replayHistory(ctx, profiles); err != nil {
		d.core.Close()
		return nil, fmt.Errorf("make the sample data: %w", err)
	}
	return d, nil
}

// Core returns the core, which the caller runs and closes.
func (d *Demo) Core() *engine.Engine { return d.core }

func (d *Demo) now() time.Time { return time.Now().Add(-time.Duration(d.clockOffset.Load())) }

// provider also finds one that the presenter has added, and moved a chat to.
func (d *Demo) provider(name sandbox.ProviderName) sandbox.Provider {
	for _, named := range d.core.Config.InForce().Providers {
		if named.Name == name {
			return named.Provider
		}
	}
	return d.providers[standard]
}
