package docker

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// rootCapabilities are what a package manager needs. None of them reaches past the container.
var rootCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"}

// allowRoot lets setuid programs work.
func allowRoot(host *container.HostConfig) {
	host.SecurityOpt = nil
	host.CapAdd = slices.Concat(host.CapAdd, rootCapabilities)
}

// plantHelper copies the guest, which is all that has run in the container so far.
const plantHelper = `PATH=/usr/bin:/bin; for guest in /tmp/.sandboard-guest-* /var/tmp/.sandboard-guest-* /dev/shm/.sandboard-guest-*; do
	[ -f "$guest" ] && [ -x "$guest" ] && cat "$guest" > "$0" && chmod 4755 "$0" && exec echo planted
done`

func (p *Provider) plantRootHelper(ctx context.Context, container string) error {
	attached, err := p.attachShell(ctx, container, client.ExecCreateOptions{
		User: "0:0",
		Cmd:  []string{"/bin/sh", "-c", plantHelper, agent.RootHelper},
	})
	if err != nil {
		return err
	}
	defer attached.Close()
	defer context.AfterFunc(ctx, attached.Close)()
	var said sandbox.Output
	if _, err := stdcopy.StdCopy(&said, io.Discard, attached.Reader); err != nil {
		return explain("allow root in the container", err)
	}
	if string(said.Bytes) != "planted\n" {
		return fmt.Errorf("the profile allows root, but %s could not be made in the container", agent.RootHelper)
	}
	return nil
}
