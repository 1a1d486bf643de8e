package docker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// List implements [sandbox.Lister]: every container but readers, and every
// volume of ours that has lost its container.
func (p *Provider) List(ctx context.Context, digest sandbox.Digest, visit func(sandbox.Remote)) error {
	found, deeds, err := p.listParts(ctx, digest)
	if err != nil {
		return err
	}
	for _, one := range found {
		owner, taken := deeds[one.ID]
		delete(deeds, one.ID)
		if taken {
			one.Labels = owner
		} else if !one.waiting {
			if err := p.showOwner(ctx, &one); err != nil {
				return err
			}
		}
		visit(one.Remote)
	}
	// The filter finds only the deed of a spare that was taken.
	for id := range deeds {
		switch remote, err := p.Get(ctx, id); {
		case err == nil:
			visit(remote)
		case !errors.Is(err, sandbox.ErrGone):
			return err
		}
	}
	return nil
}

func (p *Provider) listParts(ctx context.Context, digest sandbox.Digest) (found []inspected, deeds map[sandbox.ID]sandbox.Labels, _ error) {
	ofContainers, ofVolumes := client.Filters{}, client.Filters{}.Add("label", labelSandbox)
	if digest != "" {
		ofContainers.Add("label", sandbox.LabelDigest+"="+string(digest))
		ofVolumes = ofContainers
	}
	var (
		asking     errgroup.Group
		volumes    client.VolumeListResult
		containers client.ContainerListResult
	)
	// In a scan, volumes come first: a sandbox made between the two calls then does not look dead.
	// A session's search asks for each result by id, and a new session waits for it.
	if digest == "" {
		asking.SetLimit(1)
	}
	asking.Go(func() (err error) {
		volumes, err = p.engine.VolumeList(ctx, client.VolumeListOptions{Filters: ofVolumes})
		return explain("list volumes", err)
	})
	asking.Go(func() (err error) {
		containers, err = p.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ofContainers})
		return explain("list containers", err)
	})
	if err := asking.Wait(); err != nil {
		return nil, nil, err
	}
	listed := map[sandbox.ID]bool{}
	for _, c := range containers.Items {
		if isReader(c.Labels) {
			continue
		}
		// Besides its own name, a container has one for each that links to it.
		name := strings.Join(slices.DeleteFunc(c.Names, func(name string) bool { return strings.Count(name, "/") > 1 }), "")
		id := identify(c.ID, name, c.Labels)
		listed[id] = true
		remote := remoteOf(id, stateOf(c.State), c.Labels)
		found = append(found, inspected{Remote: remote, container: c.ID, waiting: strings.HasSuffix(name, waitingSuffix)})
	}
	deeds = map[sandbox.ID]sandbox.Labels{}
	for _, v := range volumes.Items {
		switch id := sandbox.ID(v.Labels[labelSandbox]); {
		case !isOurs(id):
		case v.Name == deedName(id):
			deeds[id] = ownLabels(v.Labels)
		case v.Name == string(id) && !listed[id]:
			found = append(found, inspected{Remote: remoteOf(id, sandbox.StateDead, v.Labels)})
		}
	}
	return found, deeds, nil
}
