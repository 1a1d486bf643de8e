package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// tombstone is a stored format, at erased/DEPLOYMENT/DIGEST. Neither says whose the session was.
type tombstone struct {
	At time.Time `json:"at"`
}

func tombstoneFolder(deployment fleet.Deployment) string {
	return path.Join("erased", folderName(deployment))
}

func tombstoneName(deployment fleet.Deployment, key fleet.SessionKey) string {
	return path.Join(tombstoneFolder(deployment), string(deployment.Digest(key)))
}

// WriteTombstone implements [fleet.TombstoneStore].
func (a *Archiver) WriteTombstone(ctx context.Context, deployment fleet.Deployment, key fleet.SessionKey, at time.Time) error {
	return a.rewrite(ctx, tombstoneName(deployment, key), func(w io.Writer) error {
		return json.NewEncoder(usingReserve(w)).Encode(tombstone{at})
	})
}

// Tombstone implements [fleet.TombstoneStore].
func (a *Archiver) Tombstone(ctx context.Context, deployment fleet.Deployment, key fleet.SessionKey) (time.Time, error) {
	blob, err := a.storage.Get(ctx, tombstoneName(deployment, key), 0)
	if err != nil {
		return time.Time{}, unless(errors.Is(err, ErrMissing), err)
	}
	defer blob.Close()
	var stored tombstone
	if err := json.NewDecoder(io.LimitReader(blob, 1<<10)).Decode(&stored); err != nil {
		return time.Time{}, unavailable(fmt.Errorf("read %s: %w", tombstoneName(deployment, key), err))
	}
	return stored.At, nil
}

// Tombstones implements [fleet.TombstoneStore].
func (a *Archiver) Tombstones(ctx context.Context, deployment fleet.Deployment) (map[sandbox.Digest]bool, error) {
	all := map[sandbox.Digest]bool{}
	err := a.storage.List(ctx, tombstoneFolder(deployment), false, func(object Object) error {
		all[sandbox.Digest(object.Name)] = true
		return nil
	})
	return all, err
}
