package e2b

import (
	"context"

	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// LinkHome implements [sandbox.HomeLinker]. The template's own folder is set aside.
func (p *Provider) LinkHome(ctx context.Context, id sandbox.ID) error {
	w := sandboxClient{p, id}
	if err := w.makeWorkspace(ctx); err != nil {
		return err
	}
	// The first look needs no root, which not every server has.
	if linked, err := w.asUser().Run(ctx, workspace.Root, "[ ! /home/user -ef /workspace ] || echo yes"); err != nil || linked != "" {
		return err
	}
	_, err := w.shell(launch{user: "root"}).Run(ctx, workspace.Root,
		"mkdir -p /home && { [ ! -e /home/user ] || mv /home/user /home/user.template; } && ln -s /workspace /home/user")
	return err
}
