package archive

import (
	"context"
	"io"
	"path"

	"github.com/sandboard/sandboard/internal/fleet"
)

func suspensionsName(deployment fleet.Deployment) string {
	return path.Join("suspensions", folderName(deployment))
}

// storedSuspensions is a stored format.
type storedSuspensions struct {
	All []fleet.Suspension `json:"suspensions"`
}

// ReadSuspensions implements [fleet.SuspensionStore]. A damaged copy is taken for none, and the next change writes it again.
func (a *Archiver) ReadSuspensions(ctx context.Context, deployment fleet.Deployment) ([]fleet.Suspension, error) {
	stored, err := readSealed[storedSuspensions](ctx, a.storage, suspensionsName(deployment))
	if isDamage(err) {
		return nil, nil
	}
	return stored.All, err
}

// WriteSuspensions implements [fleet.SuspensionStore].
func (a *Archiver) WriteSuspensions(ctx context.Context, deployment fleet.Deployment, all []fleet.Suspension) error {
	return a.rewrite(ctx, suspensionsName(deployment), func(w io.Writer) error {
		_, err := usingReserve(w).Write(seal(storedSuspensions{all}))
		return err
	})
}
