package archive

import (
	"context"
	"errors"
	"io"
	"iter"
	"path"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
)

// A session's decisions lie at decisions/DEPLOYMENT/DIGEST. That is outside its folder,
// which a purge or the expiry of its last checkpoint takes away.
//
// Those that hold only a binding do not say whose they are. A database that has forgotten
// such a session does not rebuild it, so no erasure would find the name.

func decisionsFolder(deployment fleet.Deployment) string {
	return path.Join("decisions", folderName(deployment))
}

func decisionsName(deployment fleet.Deployment, key fleet.SessionKey) string {
	return path.Join(decisionsFolder(deployment), string(deployment.Digest(key)))
}

// Decisions implements [fleet.DecisionStore].
func (a *Archiver) Decisions(ctx context.Context, deployment fleet.Deployment, key fleet.SessionKey) (fleet.Decisions, error) {
	decisions, err := a.readDecisions(ctx, decisionsName(deployment, key))
	if decisions.OnlyBinding() {
		decisions.Tenant = key.Tenant
		decisions.ID = key.ID
	}
	return decisions, err
}

// readDecisions takes a damaged object for a missing one, as is done for records, so
// that it locks no session out. The next change writes it again.
func (a *Archiver) readDecisions(ctx context.Context, name string) (fleet.Decisions, error) {
	decisions, err := readSealed[fleet.Decisions](ctx, a.storage, name)
	if isDamage(err) {
		return fleet.Decisions{}, nil
	}
	return decisions, err
}

// WriteDecisions implements [fleet.DecisionStore].
func (a *Archiver) WriteDecisions(ctx context.Context, deployment fleet.Deployment, decisions fleet.Decisions) error {
	name := decisionsName(deployment, decisions.Key())
	if decisions.OnlyBinding() {
		decisions.Tenant = ""
		decisions.ID = ""
	}
	return a.rewrite(ctx, name, func(w io.Writer) error {
		_, err := usingReserve(w).Write(seal(decisions))
		return err
	})
}

// DeleteDecisions implements [fleet.DecisionStore].
func (a *Archiver) DeleteDecisions(ctx context.Context, deployment fleet.Deployment, key fleet.SessionKey) error {
	return a.storage.Remove(ctx, decisionsName(deployment, key))
}

// Decided implements [fleet.DecisionStore].
func (a *Archiver) Decided(ctx context.Context, deployment fleet.Deployment) iter.Seq2[fleet.SessionKey, error] {
	folder := decisionsFolder(deployment)
	return func(yield func(fleet.SessionKey, error) bool) {
		err := a.storage.List(ctx, folder, true, func(object Object) error {
			if strings.HasSuffix(object.Name, partialSuffix) {
				return nil
			}
			decisions, err := a.readDecisions(ctx, path.Join(folder, object.Name))
			if err != nil || decisions.Key().IsZero() {
				return err
			}
			if !yield(decisions.Key(), nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(fleet.SessionKey{}, err)
		}
	}
}
