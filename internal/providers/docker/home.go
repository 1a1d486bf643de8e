package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// LinkHome implements [sandbox.HomeLinker]. It goes through the engine, because the
// sandbox's user may not write to /home. The link replaces a folder of the image.
func (p *Provider) LinkHome(ctx context.Context, id sandbox.ID) error {
	inspected, err := sandboxClient{p, id}.running(ctx)
	if err != nil {
		return err
	}
	link := &tar.Header{
		Typeflag: tar.TypeSymlink,
		Name:     process.Home[1:],
		Linkname: string(workspace.Root),
		Mode:     0o777,
		ModTime:  time.Now(),
	}
	return explain("link "+process.Home+" to the workspace", p.plant(ctx, inspected.container, link))
}

// plant has the engine make a folder or a link, which nothing in the container has the right to.
func (p *Provider) plant(ctx context.Context, container string, header *tar.Header) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed) // A buffer cannot fail.
	_ = archive.WriteHeader(header)
	_ = archive.Close()
	_, err := p.engine.CopyToContainer(ctx, container, client.CopyToContainerOptions{
		DestinationPath:           "/",
		Content:                   &packed,
		AllowOverwriteDirWithFile: true,
	})
	return err
}
