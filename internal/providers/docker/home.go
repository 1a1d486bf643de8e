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
	var packed bytes.Buffer
	link := tar.NewWriter(&packed) // A buffer cannot fail.
	_ = link.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: process.Home[1:], Linkname: string(workspace.Root), Mode: 0o777, ModTime: time.Now()})
	_ = link.Close()
	_, err = p.engine.CopyToContainer(ctx, inspected.container, client.CopyToContainerOptions{DestinationPath: "/", Content: &packed, AllowOverwriteDirWithFile: true})
	return explain("link "+process.Home+" to the workspace", err)
}
