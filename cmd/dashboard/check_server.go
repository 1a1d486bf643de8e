package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/checkup"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/disk"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/secret"
	"github.com/sandboard/sandboard/internal/server"
)

func serverSteps(ctx context.Context, s settings, cfg config.Config) []fleet.CheckStep {
	var sealed []fleet.Session
	return []fleet.CheckStep{
		tried("data folder", "Run the check as the server's user, and let that user write there.", func() (string, error) {
			return s.data(), checkWritable(s.data())
		}),
		tried("database", "Check --database, and its password in $PGPASSWORD.", func() (found string, err error) {
			found, sealed, err = checkDatabase(ctx, s)
			return found, err
		}),
		tried("checkpoints", "Correct the archives block.", func() (string, error) {
			return checkStore(ctx, s, cfg.Archives)
		}),
		tried("secret key", "Make one with openssl rand -hex 32.", func() (string, error) { return checkKey(s, sealed) }),
		tried("guest", "Put the release's sandboard-guest-linux-* beside the program.", func() (string, error) {
			guests := s.guests()
			if err := guests.Problem(); err != nil {
				return "", err
			}
			return guests.Path(ctx, runtime.GOARCH)
		}),
	}
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "check-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString("check")
	return cmp.Or(err, disk.SyncClose(file))
}

// checkDatabase also returns the newest sessions, on which to try the key.
func checkDatabase(ctx context.Context, s settings) (string, []fleet.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, storageWait)
	defer cancel()
	store, err := db.Open(ctx, db.Options{Database: s.database(), Deployment: s.Deployment, Beside: true})
	if errors.Is(err, db.ErrNotCurrent) {
		return "The server makes or upgrades it at its start.", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	defer store.Close()
	if err := store.Ping(ctx); err != nil {
		return "", nil, err
	}
	newest, err := store.Sessions(ctx, fleet.AllTenants(), db.SessionQuery{Paging: db.Paging{Limit: db.MaxLimit}})
	return "deployment " + string(store.Deployment()), newest.Items, err
}

func checkStore(ctx context.Context, s settings, cfg config.Archives) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storageWait)
	defer cancel()
	opts := archiveOptions(s, cfg)
	where := opts.Dir
	if cfg.S3 != nil {
		where = "bucket " + cfg.S3.Bucket
	} else if _, err := os.Stat(opts.Dir); errors.Is(err, fs.ErrNotExist) {
		return "The server makes " + where + " at its start.", nil
	}
	store, err := archive.New(opts)
	if err != nil {
		return "", err
	}
	if err := store.Probe(ctx); err != nil {
		return "", errs.Errorf(errs.CodeProviderUnavailable, "%s: %w", where, err).
			WithRemedy("It must exist, and let the server list, write, read and delete. Check archives.s3.")
	}
	return where, nil
}

func checkKey(s settings, sessions []fleet.Session) (string, error) {
	keys, err := s.keys()
	if err != nil {
		return "", err
	}
	rotating, err := keys.HasSecond()
	if err != nil {
		return "", err
	}
	for _, session := range sessions {
		if session.Env == "" || session.IsEnded() {
			continue
		}
		if _, err := keys.Open(session.Key.Tenant, session.Env); err != nil {
			return "", fmt.Errorf("%s: %w", session.Key, err)
		}
	}
	switch {
	case rotating:
		return "A second key is accepted too. Finish with: dashboard rotate-key --finish", nil
	case keys.InFiles():
		return "It is kept in the data folder, as " + secret.FileName + ". Back that up.", nil
	}
	return "$" + secret.Variable, nil
}

func addressSteps(ctx context.Context, s settings) []fleet.CheckStep {
	if s.PublicURL == "" {
		return []fleet.CheckStep{skipped("dashboard", "There is no --public-url, so only this machine can use the server.")}
	}
	site, err := server.ParseSite(s.PublicURL)
	if err != nil {
		return []fleet.CheckStep{tried("dashboard", "Correct it.", func() (string, error) { return "", err })}
	}
	_, publicErr := checkup.Reflect(ctx, site.URL())
	if _, err := checkup.Reflect(ctx, localURL(s.listen())); err != nil && publicErr != nil {
		return []fleet.CheckStep{skipped("dashboard", "No server answers on "+s.listen()+". Start it, and check again.")}
	}
	try := func(name string, address checkup.Address) fleet.CheckStep {
		address.PublicURL = site.URL()
		return tried(name, "Check the proxy.", func() (string, error) { return address.URL, address.Try(ctx) })
	}
	tryBelow := func(name, flag, typed string, e2b bool) fleet.CheckStep {
		domain, err := server.ParseDomain(flag, typed)
		if err != nil {
			return tried(name, "Correct it.", func() (string, error) { return "", err })
		}
		if host, _, _ := strings.Cut(domain, ":"); host == "" || host == "localhost" {
			return skipped(name, "There is no "+flag+", so sandboxes' ports open only on this machine.")
		}
		return try(name, checkup.Address{URL: checkup.Below(domain, site.Origin), E2B: e2b, Wildcard: true})
	}
	steps := []fleet.CheckStep{
		try("dashboard", checkup.Address{URL: site.URL()}),
		tryBelow("previews", "--preview-domain", s.PreviewDomain, false),
	}
	if s.E2BListen == "" {
		return append(steps, skipped("E2B", "There is no --e2b-listen."))
	}
	return append(steps, tryBelow("E2B", "--e2b-domain", s.E2BDomain, true))
}
