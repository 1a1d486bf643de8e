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

// linkAsUser does nothing where the sandbox's user may not, or the image has a folder there.
const linkAsUser = `PATH=/usr/bin:/bin; [ ` + process.Home + ` -ef /workspace ] && exit
[ ! -e ` + process.Home + ` ] && mkdir -p /home && ln -s /workspace ` + process.Home

// LinkHome implements [sandbox.HomeLinker]. The link replaces a folder of the image. That,
// and a user who may not write to /home, need the engine, which takes far longer.
func (p *Provider) LinkHome(ctx context.Context, id sandbox.ID) error {
	result, err := sandbox.Run(ctx, p.guests.Host(id), sandbox.Command{Line: linkAsUser})
	if err != nil || result.ExitCode == 0 {
		return err
	}
	found, err := p.containerOf(ctx, id)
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
	return explain("link "+process.Home+" to the workspace", p.plant(ctx, found.container, link))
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
