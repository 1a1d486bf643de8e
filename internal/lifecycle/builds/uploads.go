package builds

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// ticket lets its bearer upload one set of files, since the SDK sends no key with those.
type ticket struct {
	// Uploads has a name that nothing else which is sealed has.
	Uploads fleet.FilesHash `json:"uploads_files"`
	Expires time.Time       `json:"expires"`
}

// AskUpload reports whether the files are there, and returns a ticket for sending them.
func (b *Builds) AskUpload(ctx context.Context, tenant fleet.Tenant, hash fleet.FilesHash) (present bool, _ fleet.Sealed, err error) {
	if err := hash.Check(); err != nil {
		return false, "", err
	}
	if err := b.checkCanBuild(tenant); err != nil {
		return false, "", err
	}
	files := fleet.BuildFiles{Deployment: b.deployment, Tenant: tenant, Hash: hash}
	if present, err = b.store.HasBuildFiles(ctx, files, b.now()); err != nil {
		return false, "", err
	}
	plain, _ := json.Marshal(ticket{Uploads: hash, Expires: b.now().Add(fleet.MaxBuildTime)}) //nolint:errchkjson // The time is near.
	sealed, err := b.settings.Sealer.Seal(tenant, plain)
	return present, sealed, err
}

// Upload stores the files that a ticket is for.
func (b *Builds) Upload(ctx context.Context, tenant fleet.Tenant, sealed fleet.Sealed, tar io.Reader) error {
	var shown ticket
	plain, err := b.settings.Sealer.Open(tenant, sealed)
	if err != nil || json.Unmarshal(plain, &shown) != nil || shown.Uploads.Check() != nil || b.now().After(shown.Expires) {
		return errs.Errorf(errs.CodeForbidden, "this address for an upload is wrong, or has expired").WithRemedy("Build again.")
	}
	return b.store.PutBuildFiles(ctx, fleet.BuildFiles{Deployment: b.deployment, Tenant: tenant, Hash: shown.Uploads}, b.now(), tar)
}
