package docker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Image implements [sandbox.Builder].
func (p *Provider) Image(ctx context.Context, name string, progress func(string)) (sandbox.Image, error) {
	if err := p.needImage(ctx, name, progress); err != nil {
		return sandbox.Image{}, err
	}
	found, err := p.engine.ImageInspect(ctx, name)
	if err != nil {
		return sandbox.Image{}, explain("inspect image "+name, err)
	}
	image := sandbox.Image{Name: name, ID: found.ID, Env: map[string]string{}}
	if found.Config != nil {
		for _, pair := range found.Config.Env {
			name, value, _ := strings.Cut(pair, "=")
			image.Env[name] = value
		}
	}
	return image, nil
}

// forBuilding keeps all that a container writes in its own layer.
func forBuilding(spec *client.ContainerCreateOptions, step sandbox.BuildStep) {
	spec.HostConfig.Mounts = nil
	spec.Config.User = cmp.Or(step.User, spec.Config.User)
	if step.User == sandbox.RootUser {
		spec.HostConfig.CapAdd = slices.Concat(spec.HostConfig.CapAdd, rootCapabilities)
	}
}

// removeGuest leaves nothing that the guest of a later container, which may be another user's, would stumble on.
const removeGuest = `PATH=/usr/bin:/bin; rm -rf /tmp/.sandboard* /var/tmp/.sandboard*`

// Commit implements [sandbox.Builder].
func (p *Provider) Commit(ctx context.Context, id sandbox.ID, name string) (sandbox.Image, error) {
	found, err := sandboxClient{p, id}.running(ctx)
	if err != nil {
		return sandbox.Image{}, err
	}
	attached, err := p.attachShell(ctx, found.container, client.ExecCreateOptions{Cmd: []string{"/bin/sh", "-c", removeGuest}})
	if err != nil {
		return sandbox.Image{}, err
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	if _, err := io.Copy(io.Discard, attached.Reader); err != nil {
		return sandbox.Image{}, explain("tidy the container", err)
	}
	parent, err := p.engine.ImageInspect(ctx, found.image)
	if err != nil {
		return sandbox.Image{}, explain("inspect the container's image", err)
	}
	// The engine fills in what is left empty from the container, whose user and labels are this step's alone.
	config := &container.Config{User: sandbox.RootUser, Labels: map[string]string{labelSandbox: ""}}
	if parent.Config != nil {
		config.User = cmp.Or(parent.Config.User, config.User)
	}
	for label := range found.Labels {
		if strings.HasPrefix(label, "sandboard.") {
			config.Labels[label] = ""
		}
	}
	replaced, _ := p.engine.ImageInspect(ctx, name) // Usually there is none.
	if _, err := p.engine.ContainerCommit(ctx, found.container, client.ContainerCommitOptions{Reference: name, Config: config}); err != nil {
		return sandbox.Image{}, explain("save the container as an image", err)
	}
	if len(replaced.RepoTags) == 1 {
		// It has no name now, so nothing else would collect it. The engine refuses while anything needs it.
		_, _ = p.engine.ImageRemove(ctx, replaced.ID, client.ImageRemoveOptions{})
	}
	return p.Image(ctx, name, nil)
}

// Tag implements [sandbox.Builder].
func (p *Provider) Tag(ctx context.Context, image sandbox.Image, name string) error {
	_, err := p.engine.ImageTag(ctx, client.ImageTagOptions{Source: image.ID, Target: name})
	return explain("name the image", err)
}

// CollectImages implements [sandbox.Builder]. The engine remembers when an image was last tagged.
func (p *Provider) CollectImages(ctx context.Context, repository string, keep map[string]bool, usedBefore time.Time) error {
	images, err := p.engine.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", repository)})
	if err != nil {
		return explain("list images", err)
	}
	var failures []error
	for _, image := range images.Items {
		found, err := p.engine.ImageInspect(ctx, image.ID)
		if err != nil && !noSuch("image", err) {
			return explain("inspect an image", err)
		}
		for _, name := range found.RepoTags {
			switch {
			case keep[name]:
				failures = append(failures, p.Tag(ctx, sandbox.Image{ID: image.ID}, name))
			case strings.HasPrefix(name, repository+":") && found.Metadata.LastTagTime.Before(usedBefore):
				_, err := p.engine.ImageRemove(ctx, name, client.ImageRemoveOptions{PruneChildren: true})
				if !errdefs.IsConflict(err) && !noSuch("image", err) {
					failures = append(failures, explain("remove image "+name, err))
				}
			}
		}
	}
	return errors.Join(failures...)
}
