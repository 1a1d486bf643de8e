package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers"
	"github.com/sandboard/sandboard/internal/providers/local"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// An opener opens providers, at the start and at a reload. It keeps local sandboxes in dir.
type opener struct {
	dir     string
	guests  *guest.Binaries
	reserve *disk.Reserve
	// store is nil when no sandbox is known to exist.
	store *db.DB
}

func (o opener) open(ctx context.Context, p config.Provider) (sandbox.Provider, error) {
	var counts db.Counts
	if o.store != nil {
		var err error
		if counts, err = o.store.Counts(ctx, fleet.AllTenants()); err != nil {
			return nil, err
		}
	}
	used := slices.ContainsFunc(counts.Sandboxes, func(c db.SandboxCount) bool { return c.Provider == p.Name && c.N > 0 })
	named, err := providers.Open(p, local.Options{Dir: o.dir, Used: used, Reserve: o.reserve, Guest: o.guests})
	return named.Provider, err
}

func (o opener) openAll(ctx context.Context, cfg config.Config) (all []sandbox.NamedProvider, _ error) {
	for _, p := range cfg.Providers {
		provider, err := o.open(ctx, p)
		if err != nil {
			return nil, err
		}
		all = append(all, p.Named(provider))
	}
	return all, nil
}

// checkProviders comes before the database is opened, so that a start with a bad
// setting makes none. A local provider cannot be opened until then.
func checkProviders(cfg config.Config) error {
	for _, p := range cfg.Providers {
		for _, profile := range cfg.ProfilesInForce() {
			if err := providers.CheckShape(p.Type, profile.Shape); err != nil && profile.Provider == p.Name {
				return fmt.Errorf("profile %q: %w", profile.Name, err)
			}
		}
		if p.Type == config.TypeLocal {
			continue
		}
		named, err := providers.Open(p, local.Options{})
		if err != nil {
			return err
		}
		if closer, ok := named.Provider.(io.Closer); ok {
			_ = closer.Close()
		}
	}
	return nil
}

// prepareGuest says at once if the guest does not compile, and not only to the first caller who needs it.
func prepareGuest(ctx context.Context, guests *guest.Binaries, log *slog.Logger) {
	if guests.Problem() != nil {
		return // The providers that need it say so.
	}
	if _, err := guests.Path(ctx, runtime.GOARCH); err != nil && ctx.Err() == nil {
		log.Error("compile the guest program", "error", err, "remedy", errs.RemedyOf(err))
	}
}

func engineOptions(ctx context.Context, s settings, cfg config.Config, o opener, archiver fleet.Archiver) (engine.Options, error) {
	go prepareGuest(ctx, o.guests, s.logger())
	named, err := o.openAll(ctx, cfg)
	return engine.Options{
		Deployment: o.store.Deployment(), Store: o.store, Archiver: archiver, Logger: s.logger(),
		Providers: named, DefaultProvider: cfg.DefaultProvider, Profiles: cfg.ProfilesInForce(), Policy: cfg.Policy.InForce(),
	}, err
}

// storageWait bounds what the start asks of archive storage, which may be down.
const storageWait = 10 * time.Second

func archiveOptions(s settings, cfg config.Archives) archive.Options {
	return archive.Options{Dir: filepath.Join(s.data(), "archives"), MaxSize: int64(cfg.MaxSize), Exclude: cfg.Exclude, S3: (*archive.S3)(cfg.S3)}
}

func openArchiver(ctx context.Context, s settings, cfg config.Archives, reserve *disk.Reserve) (fleet.Archiver, error) {
	opts := archiveOptions(s, cfg)
	opts.Reserve = reserve
	archiver, err := archive.New(opts)
	if err != nil || cfg.S3 == nil {
		return archiver, err
	}
	ctx, cancel := context.WithTimeout(ctx, storageWait)
	defer cancel()
	if err := archiver.Probe(ctx); archive.Refused(err) {
		return nil, fmt.Errorf("archives.s3: bucket %s must exist, and let these credentials list, write, read and delete: %w", cfg.S3.Bucket, err)
	} else if err != nil {
		s.logger().Warn("the bucket for archives does not answer, so no sandbox is deleted for now", "error", err)
	}
	return archiver, nil
}

func newAuth(store *db.DB, cfg config.Access, salts func() ([][]byte, error), log *slog.Logger) (*auth.Service, error) {
	rules := cfg.InForce()
	return auth.New(auth.Options{
		Store: store, AdminToken: os.Getenv(adminTokenVariable), Logger: log, Salts: salts,
		SignInFor: rules.SignInFor, RequireReason: rules.RequireReason, OIDC: rules.OIDC,
	})
}

// readStore opens the store for a command that only reads it, and returns the deployments to look in.
func readStore(ctx context.Context, s settings) (*archive.Archiver, []fleet.Deployment, error) {
	cfg, err := s.config()
	if err != nil {
		return nil, nil, err
	}
	opts := archiveOptions(s, cfg.Archives)
	if _, err := os.Stat(opts.Dir); err != nil && opts.S3 == nil {
		return nil, nil, fmt.Errorf("%w; give the --data and --config that the server uses", err)
	}
	store, err := archive.New(opts)
	if err != nil || s.Deployment != "" {
		return store, []fleet.Deployment{s.Deployment}, err
	}
	deployments, err := store.Deployments(ctx)
	return store, deployments, err
}
