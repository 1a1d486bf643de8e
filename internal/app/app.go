// Package app decides what a caller may do. Pages, the API and every other way in
// reach the engine and the database only through a [Caller], whose methods keep to
// the caller's tenants, check its rights and write the audit.
package app

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/reload"
	"github.com/sandboard/sandboard/internal/secret"
)

// Options configure an [App].
type Options struct {
	Engine   *engine.Engine
	DB       *db.DB
	Auth     *auth.Service
	Reloader *reload.Reloader
	Keys     *secret.Keys
	Logger   *slog.Logger
	// Reserve, if set, is the space set aside on the data disk.
	Reserve *disk.Reserve
	// ArchivesOnDisk means that the data disk also holds the archives.
	ArchivesOnDisk bool
}

// App is Sandboard without a transport. Close it when done.
type App struct {
	engine   *engine.Engine
	db       *db.DB
	auth     *auth.Service
	log      *slog.Logger
	hub      *hub
	reloader *reload.Reloader
	keys     *secret.Keys

	reserve        *disk.Reserve
	archivesOnDisk bool
	sizes          sizeCache

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New starts following the database's events.
func New(opts Options) (*App, error) {
	a := &App{
		engine:         opts.Engine,
		db:             opts.DB,
		auth:           opts.Auth,
		reloader:       opts.Reloader,
		keys:           opts.Keys,
		log:            cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		reserve:        opts.Reserve,
		archivesOnDisk: opts.ArchivesOnDisk,
	}
	hub, err := newHub(a.db, a.log)
	if err != nil {
		return nil, err
	}
	a.hub = hub
	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	a.running.Go(func() { a.hub.run(ctx) })
	a.running.Go(func() { a.keepReserve(ctx) })
	return a, nil
}

// Close stops following events. It closes neither the engine nor the database.
func (a *App) Close() {
	a.stop()
	a.running.Wait()
}

// Now returns the time by the engine's clock.
func (a *App) Now() time.Time { return a.engine.Now() }

// Deployment returns the name of this installation.
func (a *App) Deployment() fleet.Deployment { return a.engine.Deployment() }

// Ping reports whether the database answers.
func (a *App) Ping(ctx context.Context) error { return a.db.Ping(ctx) }

// Authenticator is the part of [auth.Service] that finds out who a caller is, and
// so is all that may be used before there is one.
type Authenticator interface {
	Bearer(ctx context.Context, token auth.Secret, from string) (auth.Principal, error)
	Cookie(ctx context.Context, cookie auth.Secret, from string) (auth.Principal, error)
	Link(ctx context.Context, secret auth.Secret, from string) (auth.Credential, error)
	Redeem(ctx context.Context, link auth.Credential, from string) (auth.SignIn, error)
	Issuer() string
	BeginOIDC(ctx context.Context, callback string) (string, auth.Flow, error)
	FinishOIDC(
		ctx context.Context,
		callback string,
		flow auth.Flow,
		answer url.Values,
		from string,
	) (auth.SignIn, error)
	Impersonate(ctx context.Context, name string, grant auth.Grant, from string) (auth.SignIn, error)
}

// Authenticator returns the ways to sign in.
func (a *App) Authenticator() Authenticator { return a.auth }
