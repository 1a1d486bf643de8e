package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
)

// A session's folder is checkpoints/DEPLOYMENT/TENANT/SESSION. It holds a record
// for each checkpoint, packs named for their writer, the owner, and in a bucket an index.
const (
	topFolder    = "checkpoints"
	recordSuffix = ".checkpoint"
	packSuffix   = ".pack"
	ownerName    = "session.owner"
	indexName    = "session.index"
)

// folderName keeps names apart that differ only in case, on a disk that does not.
func folderName[T ~string](name T) string {
	if strings.ToLower(string(name)) == string(name) {
		return string(name)
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x", name, sum[:8])
}

func nameOfFolder(folder string) string {
	name, _, _ := strings.Cut(folder, "~")
	return name
}

// writerOf returns the checkpoint whose save made an object.
func writerOf(name string) fleet.CheckpointID {
	id, _, _ := strings.Cut(name, ".")
	return fleet.CheckpointID(id)
}

// session is the [fleet.SessionArchiver].
type session struct {
	*Archiver
	key fleet.SessionKey
	dir string
	// ownHeaders has each pack's header read from the pack, and not from a copy.
	ownHeaders bool
}

func (a *Archiver) session(deployment fleet.Deployment, key fleet.SessionKey) session {
	dir := path.Join(topFolder, folderName(deployment), folderName(key.Tenant), folderName(key.ID))
	return session{Archiver: a, key: key, dir: dir}
}

func (s session) path(name string) string { return s.dir + "/" + name }

func (s session) objects(ctx context.Context) (all []Object, err error) {
	err = s.storage.List(ctx, s.dir, true, func(object Object) error {
		all = append(all, object)
		return nil
	})
	return all, err
}

func (s session) put(ctx context.Context, name string, parts ...[]byte) error {
	return s.storage.Put(ctx, s.path(name), func(w io.Writer) error {
		for _, part := range parts {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s session) remove(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = s.path(name)
	}
	return s.storage.Remove(ctx, paths...)
}

func (s session) List(ctx context.Context) (ids []fleet.CheckpointID, _ error) {
	objects, err := s.objects(ctx)
	for _, object := range objects {
		if strings.HasSuffix(object.Name, recordSuffix) {
			ids = append(ids, writerOf(object.Name))
		}
	}
	return ids, err
}

// Deployments implements [fleet.Archiver].
func (a *Archiver) Deployments(ctx context.Context) (all []fleet.Deployment, err error) {
	err = a.storage.List(ctx, topFolder, false, func(folder Object) error {
		if name := nameOfFolder(folder.Name); folderName(name) == folder.Name && !strings.HasPrefix(name, ".") {
			all = append(all, fleet.Deployment(name))
		}
		return nil
	})
	return all, err
}

var errEnough = errors.New("the caller has stopped listing")

// Sessions implements [fleet.Archiver].
func (a *Archiver) Sessions(ctx context.Context, deployment fleet.Deployment, tenant fleet.Tenant) iter.Seq2[fleet.StoredSession, error] {
	return func(yield func(fleet.StoredSession, error) bool) {
		var current fleet.StoredSession
		err := a.storage.List(ctx, path.Join(topFolder, folderName(deployment), folderName(tenant)), true, func(object Object) error {
			parts := strings.Split(path.Join(folderName(tenant), object.Name), "/")
			if len(parts) != 3 || !strings.HasSuffix(parts[2], recordSuffix) {
				return nil
			}
			key, invalid := fleet.ParseSessionKey(nameOfFolder(parts[0]), nameOfFolder(parts[1]))
			if invalid == nil && key != current.Key {
				if !current.Key.IsZero() && !yield(current, nil) {
					return errEnough
				}
				current = fleet.StoredSession{Key: key}
			}
			if invalid == nil {
				current.Checkpoints = append(current.Checkpoints, writerOf(parts[2]))
			}
			return nil
		})
		if !errors.Is(err, errEnough) && (err != nil || !current.Key.IsZero()) {
			yield(current, err)
		}
	}
}
