package archive

import (
	"context"
	"errors"
	"io"
	"path"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/upload"
	"github.com/sandboard/sandboard/internal/workspace"
)

// An upload is builds/DEPLOYMENT/TENANT/DAY/HASH. Its folder dates it, since a listing has no times.

func buildsFolder(deployment fleet.Deployment) string {
	return path.Join("builds", folderName(deployment))
}

func dayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

func yesterday(now time.Time) time.Time { return now.Add(-24 * time.Hour) }

func uploadName(files fleet.BuildFiles, at time.Time) string {
	return path.Join(buildsFolder(files.Deployment), folderName(files.Tenant), dayOf(at), string(files.Hash))
}

// HasBuildFiles implements [fleet.BuildFileStore].
func (a *Archiver) HasBuildFiles(ctx context.Context, files fleet.BuildFiles, now time.Time) (bool, error) {
	stored, err := a.storage.Get(ctx, uploadName(files, now), 0)
	if isDamage(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, stored.Close()
}

// PutBuildFiles implements [fleet.BuildFileStore].
func (a *Archiver) PutBuildFiles(ctx context.Context, files fleet.BuildFiles, now time.Time, tar io.Reader) error {
	name := uploadName(files, now)
	var today int64
	err := a.storage.List(ctx, path.Dir(name), true, func(object Object) error {
		today += object.Size
		return nil
	})
	if err != nil {
		return err
	}
	if today >= fleet.MaxBuildUploads {
		return errs.Errorf(errs.CodeTooLarge, "the tenant has uploaded %s for builds today, which is the limit", humanize.IBytes(fleet.MaxBuildUploads))
	}
	folder, err := upload.Read(tar, workspace.Root)
	if err != nil {
		return err
	}
	defer folder.Close()
	return a.rewrite(ctx, name, func(w io.Writer) error {
		_, err := io.Copy(w, folder.AsSent())
		return err
	})
}

// BuildFiles implements [fleet.BuildFileStore].
func (a *Archiver) BuildFiles(ctx context.Context, files fleet.BuildFiles, now time.Time, dir workspace.Path) workspace.Tree {
	return func(visit func(workspace.Entry, io.Reader) error) error {
		stored, err := a.storage.Get(ctx, uploadName(files, now), 0)
		if errors.Is(err, ErrMissing) {
			stored, err = a.storage.Get(ctx, uploadName(files, yesterday(now)), 0)
		}
		if errors.Is(err, ErrMissing) {
			return errs.Invalid("its files were not uploaded")
		}
		if err != nil {
			return err
		}
		defer stored.Close()
		folder, err := upload.Read(stored, dir)
		if err != nil {
			return err
		}
		defer folder.Close()
		return folder.Walk(visit)
	}
}

// CollectBuildFiles implements [fleet.BuildFileStore].
func (a *Archiver) CollectBuildFiles(ctx context.Context, deployment fleet.Deployment, now time.Time) error {
	dir := buildsFolder(deployment)
	var old []string
	err := a.storage.List(ctx, dir, true, func(object Object) error {
		if path.Base(path.Dir(object.Name)) < dayOf(yesterday(now)) {
			old = append(old, path.Join(dir, object.Name))
		}
		return nil
	})
	if err != nil || len(old) == 0 {
		return err
	}
	return a.storage.Remove(ctx, old...)
}
