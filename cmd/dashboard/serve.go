package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/demo"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/reload"
	"github.com/sandboard/sandboard/internal/secret"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/api"
	"github.com/sandboard/sandboard/internal/server/links"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/server/mcp"
	"github.com/sandboard/sandboard/internal/server/ui"
	"github.com/sandboard/sandboard/internal/webhook"
)

type serveCommand struct{}

func (serveCommand) Run(ctx context.Context, s settings, out io.Writer) error {
	file, err := config.ReadFile(inHome(s.Config))
	if err != nil {
		return err
	}
	return serve(ctx, s, file, out, nil)
}

// sampleData is the demo, and nil on a real server.
type sampleData interface {
	ui.Demo
	Run(context.Context)
}

func newEngine(ctx context.Context, opts engine.Options, stage *demo.Stage) (*engine.Engine, sampleData, error) {
	if stage == nil {
		engine, err := engine.New(opts)
		return engine, nil, err
	}
	sample, err := demo.New(ctx, opts, stage)
	if err != nil {
		return nil, nil, err
	}
	return sample.Core(), sample, nil
}

// serve runs until ctx ends. It stops taking requests, then stops the engine, then
// closes the database, and leaves every sandbox as it is.
func serve(ctx context.Context, s settings, file config.File, out io.Writer, stage *demo.Stage) (err error) {
	log, cfg := s.logger(), file.Config
	klog.SetSlogLogger(log) // client-go would write to standard error in a format of its own.
	defer func() {
		if ctx.Err() != nil && err != nil { // A start that was told to stop has not failed.
			log.Debug("stopped", "during", err)
			err = nil
		}
	}()
	// The folder holds customers' files, so it is its owner's alone.
	if err := os.MkdirAll(s.data(), 0o700); err != nil {
		return fmt.Errorf("--data: %w", err)
	}
	keys, err := s.keys()
	if err != nil {
		return err
	}
	stopTracing, err := startTracing(ctx, log)
	if err != nil {
		return err
	}
	defer stopTracing()
	reserve := disk.NewReserve(s.data())
	archiver, err := openArchiver(ctx, s, cfg.Archives, reserve)
	if err := cmp.Or(err, checkProviders(cfg)); err != nil {
		return err
	}
	store, err := db.Open(ctx, db.Options{Database: s.database(), Deployment: s.Deployment, Logger: log, NoSync: stage != nil, Reserve: reserve})
	if err != nil {
		return err
	}
	defer store.Close()
	providers := opener{filepath.Join(s.data(), "sandboxes"), s.guests(), reserve, store}
	opts, err := engineOptions(ctx, s, cfg, providers, archiver)
	if err != nil {
		return err
	}
	opts.Sealer = keys
	access, err := newAuth(store, cfg.Access, sharedSalts(s, keys), log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.listen())
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	e2b, err := listenForE2B(s)
	if err != nil {
		return err
	}
	defer e2b.close()
	engine, sample, err := newEngine(ctx, opts, stage)
	if err != nil {
		return err
	}
	defer engine.Close()
	webhooks := webhook.New(webhook.Options{DB: store, Encode: api.WebhookBody, Logger: log})
	defer webhooks.Close()
	reloader := reload.New(ctx, reload.Options{
		File: file, Engine: engine.Config, Open: providers.open, Check: checkProviders, Auth: access, Webhooks: webhooks, DB: store, Logger: log,
	})
	checking, cancel := context.WithTimeout(ctx, storageWait)
	defer cancel()
	if err := engine.Reviews.CheckAtStart(checking); err != nil {
		log.Warn("nothing is deleted until the archive storage answers", "error", err)
	}
	application, err := app.New(app.Options{
		Engine: engine, DB: store, Auth: access, Reloader: reloader, Keys: keys, Logger: log, Reserve: reserve, ArchivesOnDisk: cfg.Archives.S3 == nil,
	})
	if err != nil {
		return err
	}
	defer application.Close()
	url := s.publicURL(listener.Addr().String())
	srv, err := server.New(server.Options{
		App: application, Logger: log,
		PublicURL: url, PreviewDomain: s.PreviewDomain, TrustedProxies: cfg.Access.Proxies(), Version: buildVersion(),
	})
	if err != nil {
		return err
	}
	defer srv.Close()
	sockets := live.New(srv, live.Timeouts{})
	api.Register(srv, sockets)
	mcp.Register(srv)
	links.Register(srv, application)
	ui.Register(srv, sockets, sample)
	if err := e2b.prepare(srv, application, s.E2BDomain); err != nil {
		return err
	}

	log.Info("serving", "version", buildVersion(), "listen", listener.Addr().String(), "url", url, "deployment", opts.Deployment, "data", s.data())
	warn(log, engine, db.IsPostgres(s.database()), cfg)
	fmt.Fprintf(out, "\nSandboard is serving %s\n", url)
	if err := e2b.announce(ctx, out, access, sample); err != nil {
		return err
	}
	if s.Link {
		if err := printLink(ctx, out, access, url); err != nil {
			return err
		}
	}

	// The engine works on while requests drain: they may be waiting for it.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { engine.Run(background) })
	workers.Go(func() { reloader.Run(background) })
	if sample != nil {
		workers.Go(func() { sample.Run(background) })
	}
	servers, serving := errgroup.WithContext(ctx)
	servers.Go(func() error { return srv.Serve(serving, listener) })
	servers.Go(func() error { return e2b.serve(serving) })
	err = servers.Wait()
	log.Info("stopping")
	return err
}

// warn tells of what works, but perhaps not as its operator expects.
func warn(log *slog.Logger, engine *engine.Engine, replicated bool, cfg config.Config) {
	if token := os.Getenv(adminTokenVariable); token != "" && len(token) < 20 {
		log.Warn("$" + adminTokenVariable + " is short enough to guess: make one with openssl rand -hex 32")
	}
	for _, p := range engine.Providers() {
		if p.ExecProblem != "" {
			log.Warn("commands cannot run", "provider", p.Name, "why", p.ExecProblem)
		}
		if replicated && config.Type(p.Type) == config.TypeLocal {
			log.Warn("the local provider serves one machine only: a replica with another data folder would find its sandboxes gone", "provider", p.Name)
		}
	}
	if replicated && os.Getenv(secret.Variable) == "" {
		log.Warn("the key for sessions' env is kept in the data folder, and E2B access tokens do without it: give every replica the same $" + secret.Variable)
	}
	if replicated && cfg.Archives.S3 == nil {
		log.Warn("archives are kept in the data folder: set archives.s3 before you add a replica on another machine")
	}
}
