package archive

import (
	"context"
	"io"
	"path"

	"github.com/sandboard/sandboard/internal/fleet"
)

func templatesName(deployment fleet.Deployment) string {
	return path.Join("templates", folderName(deployment))
}

// storedTemplates is a stored format.
type storedTemplates struct {
	All []fleet.Template `json:"templates"`
}

// ReadTemplates implements [fleet.TemplateStore]. A damaged copy is taken for none, and the next change writes it again.
func (a *Archiver) ReadTemplates(ctx context.Context, deployment fleet.Deployment) ([]fleet.Template, error) {
	stored, err := readSealed[storedTemplates](ctx, a.storage, templatesName(deployment))
	if isDamage(err) {
		return nil, nil
	}
	return stored.All, err
}

// WriteTemplates implements [fleet.TemplateStore].
func (a *Archiver) WriteTemplates(ctx context.Context, deployment fleet.Deployment, all []fleet.Template) error {
	return a.rewrite(ctx, templatesName(deployment), func(w io.Writer) error {
		_, err := w.Write(seal(storedTemplates{all}))
		return err
	})
}
