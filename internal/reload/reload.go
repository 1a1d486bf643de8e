// Package reload applies the configuration file again while the server runs, and keeps
// replicas on the same one.
package reload

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/webhook"
)

// Engine is the part of the engine whose settings are replaced.
type Engine interface {
	InForce() fleet.Settings
	Replace(ctx context.Context, settings fleet.Settings, event fleet.Event) error
}

// Options configure a [Reloader].
type Options struct {
	// File is what the server started with.
	File   config.File
	Engine Engine
	// Open opens a provider that is new or has changed, and Check refuses profiles that their providers could not use.
	Open     func(ctx context.Context, p config.Provider) (sandbox.Provider, error)
	Check    func(config.Config) error
	Auth     *auth.Service
	Webhooks *webhook.Sender
	DB       *db.DB
	Logger   *slog.Logger
}

// Reloader has the file in force on this replica.
type Reloader struct {
	Options

	mu sync.Mutex
	// running is the file in force, but for what needs a restart, which is as at the start.
	running config.Config
	self    fleet.Replica
	// followed is the latest reload of another replica that this one has tried to follow.
	followed time.Time
}

// New starts the file's webhooks.
func New(ctx context.Context, opts Options) *Reloader {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	host, _ := os.Hostname() // It is only for people.
	opts.Webhooks.Set(ctx, opts.File.WebhooksInForce())
	return &Reloader{Options: opts, running: opts.File.Config, self: fleet.Replica{
		ID: ident.New[string](""), Host: fmt.Sprintf("%s, process %d", host, os.Getpid()), Loaded: time.Now(), InForce: opts.File.Digest, OnDisk: opts.File.Digest,
	}}
}

// Path is empty for a server that runs on the defaults.
func (r *Reloader) Path() string { return r.File.Path }

// Reload applies the file, or changes nothing. Either way it says so in the audit.
func (r *Reloader) Reload(ctx context.Context, cause fleet.Cause) (fleet.Replica, error) {
	if err := cause.Check(); err != nil {
		return fleet.Replica{}, err
	}
	if r.Path() == "" {
		return fleet.Replica{}, errs.Errorf(errs.CodeConflict, "the server was started with no configuration file").WithRemedy("Restart it with --config.")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A caller who hangs up must not leave half of it applied.
	err := r.reload(context.WithoutCancel(ctx), fleet.Event{Type: fleet.EventConfigReloaded, Actor: cause.Actor, Reason: cause.Reason})
	return r.self, err
}

func (r *Reloader) reload(ctx context.Context, event fleet.Event) error {
	file, err := config.ReadFile(r.Path())
	if r.self.OnDisk = file.Digest; err != nil {
		err = errs.Invalid("%w", err)
	} else {
		err = r.apply(ctx, file, event)
	}
	if err == nil {
		r.report(ctx)
		return nil
	}
	r.self.Refused = strings.TrimSpace(strings.TrimSuffix(err.Error(), ".") + ". " + errs.RemedyOf(err))
	// Viewers read events too, and an error may quote the file.
	event.Time, event.Type, event.Detail = time.Now(), fleet.EventConfigRefused, "the providers page says why"
	r.report(ctx, event)
	return err
}

// apply prepares all that can fail, and has the engine decide. What follows that cannot fail.
func (r *Reloader) apply(ctx context.Context, file config.File, event fleet.Event) error {
	next, needsRestart := withoutRestart(r.running, file.Config)
	rules, rulesErr := next.Access.InForce().Check()
	if err := cmp.Or(rulesErr, r.Check(next)); err != nil {
		return errs.Invalid("%w", err)
	}
	providers, opened, err := r.providers(ctx, next)
	changes := config.Changes(r.running, next)
	event.Detail = describe(changes, needsRestart)
	if err == nil {
		err = r.Engine.Replace(ctx, fleet.Settings{Providers: providers, DefaultProvider: next.DefaultProvider, Profiles: next.ProfilesInForce(), Policy: next.Policy.InForce()}, event)
	}
	if err != nil {
		for _, unused := range opened {
			if closer, ok := unused.(io.Closer); ok {
				_ = closer.Close()
			}
		}
		return err
	}
	r.Auth.SetRules(rules)
	r.Webhooks.Set(ctx, next.WebhooksInForce())
	r.running, r.self.Reloaded = next, true
	r.self.Loaded, r.self.InForce, r.self.Refused, r.self.Changes, r.self.NeedsRestart = time.Now(), file.Digest, "", changes, needsRestart
	r.Logger.Info("reloaded the configuration", "changes", event.Detail)
	return nil
}

// providers keeps each one that is reached as before, with its connections. One that
// is replaced is not closed, since commands and transfers may still run through it.
func (r *Reloader) providers(ctx context.Context, next config.Config) (all []sandbox.NamedProvider, opened []sandbox.Provider, _ error) {
	inForce := r.Engine.InForce().Providers
	for _, p := range next.Providers {
		was, _ := r.running.Provider(p.Name)
		if i := slices.IndexFunc(inForce, func(named sandbox.NamedProvider) bool { return named.Name == p.Name }); i >= 0 && was.OpensAs(p) {
			all = append(all, p.Named(inForce[i].Provider))
			continue
		}
		provider, err := r.Open(ctx, p)
		if err != nil {
			return nil, opened, errs.Invalid("%w", err)
		}
		all, opened = append(all, p.Named(provider)), append(opened, provider)
	}
	return all, opened, nil
}

// withoutRestart puts back the settings that only a start reads, and names those that differ.
func withoutRestart(running, file config.Config) (next config.Config, needsRestart []string) {
	next = file
	next.Archives, next.Access.TrustedProxies, next.Providers = running.Archives, running.Access.TrustedProxies, slices.Clone(file.Providers)
	for i, p := range next.Providers {
		// Two of them on one folder would each clear what the other is writing.
		if was, _ := running.Provider(p.Name); was.Type == config.TypeLocal && p.Type == config.TypeLocal {
			next.Providers[i].Docker, next.Providers[i].E2B = was.Docker, was.E2B
			next.Providers[i].Disk = was.Disk
		}
	}
	return next, config.Changes(next, file)
}

// mostDetail keeps the event of a file with thousands of tenants to a size that a page can show.
const mostDetail = 50

func describe(changes, needsRestart []string) string {
	text := cmp.Or(strings.Join(changes[:min(len(changes), mostDetail)], "; "), "no setting changed")
	if len(changes) > mostDetail {
		text += fmt.Sprintf("; and %d more", len(changes)-mostDetail)
	}
	if len(needsRestart) > 0 {
		text += ". This waits for a restart: " + strings.Join(needsRestart, "; ")
	}
	return text
}
