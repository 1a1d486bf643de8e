// Package servertest starts the whole application for a test: a database, the
// core, the local provider and the server, on loopback.
package servertest

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/providers/local/localtest"
	"github.com/sandboard/sandboard/internal/reload"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/secret"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/api"
	"github.com/sandboard/sandboard/internal/server/e2bapi"
	"github.com/sandboard/sandboard/internal/server/links"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/server/mcp"
	"github.com/sandboard/sandboard/internal/server/ui"
	"github.com/sandboard/sandboard/internal/webhook"
	"github.com/sandboard/sandboard/internal/workspace"
)

// AdminToken is the bearer token of every App's admin.
const AdminToken = "the-admin-token-of-a-test"

// Options change what [Start] starts. The zero value is SQLite with one local provider.
type Options struct {
	DB        *db.DB
	Providers []sandbox.NamedProvider
	Profiles  []fleet.Profile
	Policy    *fleet.Policy
	// ConfigFile is what a reload reads. The App starts on the other options all the same.
	ConfigFile string
	// SecretKey defaults to one of its own.
	SecretKey string
	// Archiver defaults to a folder of its own.
	Archiver fleet.Archiver
	// Reserve is that of the data disk.
	Reserve *disk.Reserve
	// Auth's Store and AdminToken are filled in unless set.
	Auth auth.Options
	// Listener is for a test that must know the address beforehand.
	Listener net.Listener
	// PublicURL defaults to the listener's address.
	PublicURL      string
	PreviewDomain  string
	TrustedProxies []netip.Prefix
	Demo           ui.Demo
	Logger         *slog.Logger
	// Now is the clock of the core and of access control.
	Now func() time.Time
	// Background runs scans and policies on their timers. Without it, only what
	// the test asks for happens.
	Background bool
	// SocketTimeouts are the defaults unless set.
	SocketTimeouts live.Timeouts
}

// App is a running application. It stops when the test ends.
type App struct {
	// URL is the address that it listens on, with no trailing slash.
	URL  string
	Core *engine.Engine
	DB   *db.DB
	Auth *auth.Service
	// Provider is the default provider.
	Provider sandbox.Provider
	Server   *server.Server
	Live     *live.Live
	// E2B serves that protocol at E2BURL.
	E2B    *server.Server
	E2BURL string
	// Admin calls as an admin of all tenants.
	Admin *Client

	transport *http.Transport

	t        testing.TB
	opts     Options
	reloader *reload.Reloader
	keys     *secret.Keys
	stop     func()
}

// Start starts an application with no sessions.
func Start(t testing.TB, opts Options) *App {
	t.Helper()
	if opts.DB == nil {
		opts.DB = dbtest.SQLite(t)
	}
	if opts.Providers == nil {
		opts.Providers = []sandbox.NamedProvider{{Name: "local", Provider: localtest.New(t, local.Options{})}}
	}
	a := &App{transport: &http.Transport{}, t: t, opts: opts, DB: opts.DB, Provider: opts.Providers[0].Provider}
	if opts.Archiver == nil {
		archiver, err := archive.New(archive.Options{Dir: t.TempDir()})
		must(t, err)
		opts.Archiver = archiver
	}
	key, err := secret.New(opts.SecretKey, "", t.TempDir())
	must(t, err)
	a.Core, err = engine.New(engine.Options{
		Profiles: opts.Profiles, Sealer: key,
		Deployment: a.DB.Deployment(), Store: a.DB, Archiver: opts.Archiver, Providers: opts.Providers,
		Policy: *cmp.Or(opts.Policy, new(fleet.DefaultPolicy())), Logger: opts.Logger, Now: opts.Now, Settle: 50 * time.Millisecond,
	})
	must(t, err)
	var background sync.WaitGroup
	t.Cleanup(func() {
		a.Core.Close()
		background.Wait()
	})
	if opts.Background {
		background.Go(func() { a.Core.Run(t.Context()) })
	}

	access := opts.Auth
	access.Store, access.AdminToken = cmp.Or[auth.Store](access.Store, a.DB), cmp.Or(access.AdminToken, AdminToken)
	access.Logger, access.Now, access.Salts = opts.Logger, opts.Now, key.Salts
	a.keys = key
	a.Auth, err = auth.New(access)
	must(t, err)

	a.reloader = a.newReloader()
	listener := opts.Listener
	if listener == nil {
		listener = Listen(t)
	}
	a.URL = "http://" + listener.Addr().String()
	a.Admin = a.Bearer(access.AdminToken)
	a.serve(listener)
	t.Cleanup(a.Stop)
	return a
}

// newReloader opens every provider that a reload adds as a local one.
func (a *App) newReloader() *reload.Reloader {
	webhooks := webhook.New(webhook.Options{DB: a.DB, Encode: api.WebhookBody, Logger: a.opts.Logger})
	a.t.Cleanup(webhooks.Close)
	file := config.File{Path: a.opts.ConfigFile}
	for _, named := range a.opts.Providers {
		file.Providers = append(file.Providers, config.Provider{Name: named.Name, Type: config.TypeLocal})
	}
	return reload.New(a.t.Context(), reload.Options{
		File: file, Engine: a.Core.Config, Auth: a.Auth, Webhooks: webhooks, DB: a.DB, Logger: a.opts.Logger, Check: func(config.Config) error { return nil },
		Open: func(context.Context, config.Provider) (sandbox.Provider, error) {
			return localtest.New(a.t, local.Options{}), nil
		},
	})
}

// Listen takes a free port on loopback.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func (a *App) serve(listener net.Listener) {
	a.t.Helper()
	application, err := app.New(app.Options{Engine: a.Core, DB: a.DB, Auth: a.Auth, Reloader: a.reloader, Keys: a.keys, Logger: a.opts.Logger, Reserve: a.opts.Reserve, ArchivesOnDisk: true})
	must(a.t, err)
	srv, err := server.New(server.Options{
		App: application, PublicURL: a.PublicURL(), PreviewDomain: a.opts.PreviewDomain, TrustedProxies: a.opts.TrustedProxies,
		Logger: a.opts.Logger, Version: "test",
	})
	must(a.t, err)
	a.Live = live.New(srv, a.opts.SocketTimeouts)
	api.Register(srv, a.Live)
	mcp.Register(srv)
	links.Register(srv, application)
	ui.Register(srv, a.Live, a.opts.Demo)
	ctx, cancel := context.WithCancel(context.Background())
	a.E2B, err = e2bapi.New(srv, application, "")
	must(a.t, err)
	e2bListener := Listen(a.t)
	a.E2BURL = "http://" + e2bListener.Addr().String()
	served := make(chan error, 2)
	go func() { served <- srv.Serve(ctx, listener) }()
	go func() { served <- a.E2B.Serve(ctx, e2bListener) }()
	a.Server, a.stop = srv, sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-served, <-served); err != nil {
			a.t.Errorf("serve: %v", err)
		}
		application.Close()
		// A request after a restart must not meet a connection from before it.
		a.transport.CloseIdleConnections()
	})
}

// PublicURL is the address that links and cookies are made for.
func (a *App) PublicURL() string { return strings.TrimSuffix(cmp.Or(a.opts.PublicURL, a.URL), "/") }

// Stop shuts the HTTP server down. The core goes on.
func (a *App) Stop() { a.stop() }

// Restart serves again at the same address, after stopping if need be.
func (a *App) Restart() {
	a.t.Helper()
	a.Stop()
	listener, err := net.Listen("tcp", strings.TrimPrefix(a.URL, "http://"))
	must(a.t, err)
	a.serve(listener)
}

// Tester is the actor of what a test does through the core.
var Tester = fleet.Actor{Name: "tester"}

// Session creates a session, which has no sandbox yet.
func (a *App) Session(tenant, id, user, title string) fleet.SessionKey {
	a.t.Helper()
	key, err := fleet.ParseSessionKey(tenant, id)
	must(a.t, err)
	_, _, err = a.Core.Sessions.Put(a.t.Context(), key, fleet.SessionDetails{User: &user, Title: &title}, Tester)
	must(a.t, err)
	return key
}

// Write puts a file, named relative to the workspace, in a session's sandbox.
func (a *App) Write(key fleet.SessionKey, name, content string) {
	a.t.Helper()
	_, _, err := a.Core.Files.Write(a.t.Context(), key, workspace.Root.Child(name), strings.NewReader(content), Tester)
	must(a.t, err)
}

// Token issues a bearer token named for its role. No tenants means all.
func (a *App) Token(role auth.Role, tenants ...string) string {
	a.t.Helper()
	_, secret, err := a.Auth.NewToken(a.t.Context(), string(role)+"-token", a.grant(role, tenants), time.Time{}, Tester)
	must(a.t, err)
	return string(secret)
}

// E2BKey issues a key for E2B's clients.
func (a *App) E2BKey(tenants ...string) (auth.ID, string) {
	a.t.Helper()
	token, key, err := a.Auth.NewE2BKey(a.t.Context(), "e2b-app", a.grant(auth.App, tenants), time.Time{}, Tester)
	must(a.t, err)
	return token.ID, string(key)
}

// AdminLink is the one-time link that signs a browser in as the admin.
func (a *App) AdminLink() string {
	a.t.Helper()
	link, err := a.Auth.AdminLink(a.t.Context(), a.PublicURL())
	must(a.t, err)
	return link
}

// Invite returns a one-time link, whose page has the button "Accept and sign in".
func (a *App) Invite(name string, role auth.Role, tenants ...string) string {
	a.t.Helper()
	link, err := a.Auth.Invite(a.t.Context(), a.PublicURL(), name, a.grant(role, tenants), Tester)
	must(a.t, err)
	return link
}

func (a *App) grant(role auth.Role, tenants []string) auth.Grant {
	a.t.Helper()
	grant, err := auth.NewGrant(role, tenants)
	must(a.t, err)
	return grant
}

// Audit returns the entries that match, newest first.
func (a *App) Audit(filter auth.Filter) (entries []auth.Entry) {
	a.t.Helper()
	for entry, err := range a.DB.WholeAudit(a.t.Context(), fleet.AllTenants(), filter) {
		must(a.t, err)
		entries = append(entries, entry)
	}
	return entries
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
