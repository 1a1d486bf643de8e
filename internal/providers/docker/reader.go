package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A reader is a container that mounts a sandbox's volume read-only, and runs
// none of the sandbox's own programs. It is started on demand and removes itself
// when idle, so neither a crash nor a second replica can leave one behind.
const (
	// readerMain leaves once a whole period has passed with no use, and only
	// itself, the init process and perhaps a guest are left.
	readerMain = `while sleep %.0f; do
	set -- /proc/[0-9]*
	for socket in ` + agent.SocketPrefix + `*; do [ ! -S "$socket" ] || shift; done
	if [ -e /dev/shm/used ]; then rm /dev/shm/used; elif [ $# -le 2 ]; then exit; fi
done`
	readerUsed = "true >/dev/shm/used\n"
)

// errReaderStarting asks for another try at entering a reader.
var errReaderStarting = errors.New("the container that reads the volume did not stay up")

func readerName(id sandbox.ID) string { return string(id) + "-reader" }

// enterReader opens a shell with the file functions in a sandbox's reader.
func (p *Provider) enterReader(ctx context.Context, inspected inspected) (sh *shell.Shell, err error) {
	raced := func(err error) bool { return errors.Is(err, errReaderStarting) }
	err = retry(ctx, raced, func() error {
		for started := false; ; started = true {
			if sh, err = p.openShellWith(ctx, readerName(inspected.ID), readerUsed+shell.Functions); err == nil {
				return nil
			}
			if ctx.Err() != nil || client.IsErrConnectionFailed(err) {
				return err
			}
			if started {
				return fmt.Errorf("%w: %w", errReaderStarting, err)
			}
			if err := p.startReader(ctx, inspected); err != nil {
				return err
			}
		}
	})
	return sh, err
}

// newReaderGuests reaches the guests of readers that have been entered. The caller
// closes it, since a connection keeps its reader from leaving.
func (p *Provider) newReaderGuests() *guest.Pool {
	return guest.NewPool(guest.Provider{
		Connect: func(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error) {
			shell := func(ctx context.Context, script string, args []string) (io.ReadWriteCloser, error) {
				return p.execStream(ctx, readerName(id), script, args)
			}
			return p.opts.Guest.Connect(ctx, shell, start)
		},
		Binaries: p.opts.Guest,
		Running:  func(context.Context, sandbox.ID) error { return nil },
	})
}

// startReader is safe to race with itself, with a reader's leaving and with Delete.
func (p *Provider) startReader(ctx context.Context, inspected inspected) error {
	err := p.createReader(ctx, inspected)
	if err != nil && !errdefs.IsConflict(err) {
		return err
	}
	// A caller that hangs up now must not leave a reader that never runs, and so never leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if _, err := p.findVolume(ctx, inspected.ID); errors.Is(err, sandbox.ErrGone) {
		// The sandbox was just deleted, and the engine made a new volume for the reader.
		_ = p.removeVolume(ctx, inspected.ID) // A delete that is under way does the same.
		return err
	}
	err = p.start(ctx, readerName(inspected.ID))
	if errdefs.IsConflict(err) || errdefs.IsNotFound(err) {
		return fmt.Errorf("%w: %w", errReaderStarting, err)
	}
	return err
}

func (p *Provider) createReader(ctx context.Context, inspected inspected) error {
	spec := p.confined(inspected.ID, map[string]string{labelReader: string(inspected.ID)}, fmt.Sprintf(readerMain, p.readerIdle.Seconds()), p.opts.shape())
	spec.Name, spec.Config.User, spec.Config.WorkingDir = readerName(inspected.ID), "0:0", "/"
	spec.Config.Env = []string{"PATH=/usr/bin:/bin:/usr/local/bin"}
	host := spec.HostConfig
	host.AutoRemove, host.ReadonlyRootfs, host.Mounts[0].ReadOnly = true, true, true
	host.Tmpfs = map[string]string{"/tmp": "exec,size=64m"} // For the guest.
	// To read every file, whatever its owner and mode. The volume is not writable.
	host.CapAdd, host.PidsLimit = []string{"DAC_OVERRIDE"}, new(int64(DefaultPids))
	if inspected.image != "" {
		spec.Config.Image = inspected.image
		if _, err := p.engine.ContainerCreate(ctx, spec); !noSuch("image", err) {
			return explain("create a container to read the volume", err)
		}
	}
	if err := p.needImage(ctx, p.opts.Image, nil); err != nil {
		return err
	}
	spec.Config.Image = p.opts.Image
	_, err := p.engine.ContainerCreate(ctx, spec)
	return explain("create a container to read the volume", err)
}
