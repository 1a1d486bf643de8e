package providertest

import (
	"context"
	"maps"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// partLabel says which part a sandbox belongs to.
const partLabel = "providertest.part"

// Part is a provider that sees only what was made through a part of the same name. Parts
// of one provider stand for several whose sandboxes a test can look up in one place.
// The part with no name also has those that were made directly.
func Part(whole sandbox.Provider, name string) sandbox.Provider { return part{whole, name} }

type part struct {
	sandbox.Provider
	name string
}

func (p part) Features() sandbox.Features {
	has := p.Provider.Features()
	has.Lister = p
	return has
}

func (p part) Create(ctx context.Context, req sandbox.CreateRequest) (sandbox.Remote, error) {
	if p.name != "" {
		req.Labels = maps.Clone(req.Labels)
		req.Labels[partLabel] = p.name
	}
	return p.Provider.Create(ctx, req)
}

func (p part) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	return p.Provider.Features().Lister.List(ctx, digest, func(remote sandbox.Remote) {
		if PartOf(remote) == p.name {
			visit(remote)
		}
	})
}

// PartOf returns the name of the part that made a sandbox.
func PartOf(remote sandbox.Remote) string { return remote.Labels[partLabel] }
