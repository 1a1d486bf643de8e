package docker

import (
	"context"
	"maps"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// A container's labels cannot change. So a spare gets its owner's on an empty volume, the deed. The engine
// makes only one volume of a name, and so the first owner wins. `docker volume prune` would remove the
// deed, so a spare's container also has a name of its own, which it loses for good when it is taken.

func deedName(id sandbox.ID) string { return string(id) + "-owner" }

const waitingSuffix = "-waiting"

func isSpare(labels map[string]string) bool { return labels[sandbox.LabelSpare] != "" }

// Assign implements [sandbox.Assigner].
func (p *Provider) Assign(ctx context.Context, id sandbox.ID, labels sandbox.Labels) (sandbox.Remote, error) {
	found, err := p.findContainer(ctx, id, string(id)+waitingSuffix)
	if err == nil && found.container == "" {
		found, err = p.findParts(ctx, id)
	}
	switch {
	case err != nil:
		return sandbox.Remote{}, err
	case !isSpare(found.Labels):
		return sandbox.Remote{}, sandbox.ErrAssigned
	case found.container == "" || found.waiting:
		err = p.writeDeed(ctx, id, labels)
	}
	if err != nil {
		return sandbox.Remote{}, err
	}
	if err := p.showOwner(ctx, &found); err != nil {
		return sandbox.Remote{}, err
	}
	if !maps.Equal(found.Labels, labels) {
		return sandbox.Remote{}, sandbox.ErrAssigned
	}
	if found.waiting && !isSpare(labels) {
		_, err = p.engine.ContainerRename(ctx, found.container, client.ContainerRenameOptions{NewName: string(id)})
	}
	if noSuch("container", err) {
		_ = p.removeDeed(ctx, id) // It holds no files.
		return sandbox.Remote{}, sandbox.ErrGone
	}
	return found.Remote, explain("rename the container", err)
}

// writeDeed changes nothing if there is one already.
func (p *Provider) writeDeed(ctx context.Context, id sandbox.ID, labels sandbox.Labels) error {
	marked := maps.Clone(labels)
	marked[labelSandbox] = string(id)
	made, err := p.engine.VolumeCreate(ctx, client.VolumeCreateOptions{Name: deedName(id), Labels: marked})
	if err == nil {
		p.deeds.Store(id, ownLabels(made.Volume.Labels))
	}
	return explain("mark the sandbox with its owner", err)
}

// showOwner gives a spare that was taken its owner's labels. One that has lost its deed is nobody's.
func (p *Provider) showOwner(ctx context.Context, found *inspected) error {
	if !isSpare(found.Labels) || !isOurs(found.ID) {
		return nil
	}
	if known, ok := p.deeds.Load(found.ID); ok {
		found.Labels = maps.Clone(known.(sandbox.Labels))
		return nil
	}
	deed, err := p.engine.VolumeInspect(ctx, deedName(found.ID), client.VolumeInspectOptions{})
	switch {
	case err == nil:
		found.Labels = ownLabels(deed.Volume.Labels)
		p.deeds.Store(found.ID, maps.Clone(found.Labels))
	case !noSuch("volume", err):
		return explain("look for the sandbox's owner", err)
	case found.container != "" && !found.waiting:
		found.Labels = sandbox.Labels{}
	}
	return nil
}

func (p *Provider) removeDeed(ctx context.Context, id sandbox.ID) error {
	p.deeds.Delete(id)
	_, err := p.engine.VolumeRemove(ctx, deedName(id), client.VolumeRemoveOptions{})
	if noSuch("volume", err) {
		return nil
	}
	return explain("remove the mark of its owner", err)
}
