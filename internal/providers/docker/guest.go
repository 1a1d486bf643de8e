package docker

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/providers/shell"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (p *Provider) newGuests() *guest.Pool {
	return guest.NewPool(guest.Provider{
		Connect:    p.connectGuest,
		WhenPaused: guest.Freezes,
		Binaries:   p.opts.Guest,
		Running: func(ctx context.Context, id sandbox.ID) error {
			_, err := sandboxClient{p, id}.running(ctx)
			return err
		},
	})
}

// survey comes before the guest's own script, which spares an exec. It prints two lines:
// the user's ids if /workspace is not theirs, and the tools that the image lacks.
const survey = `[ -O /workspace ] && echo owned || (PATH="/usr/bin:/bin:$PATH"; echo unowned $(id -u) $(id -g))
` + shell.ListMissingTools + "\n"

var errNoShell = errs.Errorf(errs.CodeProviderUnavailable, "the container cannot run /bin/sh, which starts its guest").
	WithRemedy("Restore the session from a checkpoint, which gives it a new container.")

func (p *Provider) connectGuest(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error) {
	w := sandboxClient{p, id}
	if !isOurs(id) {
		return nil, errs.Errorf(errs.CodeUnsupported, "container %s is another program's, and can only be read", id)
	}
	found, err := p.containerOf(ctx, id)
	if err != nil {
		return nil, err
	}
	conn, err := p.opts.Guest.Connect(ctx, func(ctx context.Context, script string, args []string) (io.ReadWriteCloser, error) {
		stream, err := p.execStream(ctx, found.container, survey+script, args)
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
		if err := w.readSurvey(ctx, found, stream); err != nil {
			_ = stream.Close()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		return stream, nil
	}, start)
	return conn, w.interrupted(ctx, err)
}

// containerOf finds the engine's id, since a spare's name changes when it is taken.
func (p *Provider) containerOf(ctx context.Context, id sandbox.ID) (inspected, error) {
	if made, booting := p.booting.Load(id); booting {
		return made.(inspected), nil
	}
	return sandboxClient{p, id}.running(ctx)
}

// readSurvey gives a new volume, which belongs to root, to the sandbox's user. That is done
// here rather than in Create, so that a create that was cut short is finished by the next use.
func (w sandboxClient) readSurvey(ctx context.Context, found inspected, stream execStream) error {
	line, _ := stream.ReadSlice('\n')
	ownership := string(line)
	missing, err := stream.ReadSlice('\n')
	if err != nil || ownership != "owned\n" && !strings.HasPrefix(ownership, "unowned") {
		return errNoShell
	}
	if _, booting := w.p.booting.Load(w.id); booting {
		if err := shell.CheckTools(found.image, string(missing)); err != nil {
			return err
		}
	}
	if ownership == "owned\n" || found.building {
		return nil
	}
	// A folder that is unpacked into / lands on the mount point.
	folder := &tar.Header{Typeflag: tar.TypeDir, Name: workspace.Root.Name() + "/", Mode: 0o755, ModTime: time.Now()}
	if _, err := fmt.Sscanf(ownership, "unowned %d %d", &folder.Uid, &folder.Gid); err != nil {
		return fmt.Errorf("the container's id printed %.100q", ownership)
	}
	return explain("give the volume to the sandbox's user", w.p.plant(ctx, found.container, folder))
}

// execStream runs a script, and returns its standard input and output.
func (p *Provider) execStream(ctx context.Context, container, script string, args []string) (execStream, error) {
	attached, err := p.attachShell(ctx, container, client.ExecCreateOptions{Cmd: append([]string{"/bin/sh", "-c", script, "sh"}, args...)})
	if err != nil {
		return execStream{}, err
	}
	stdout, toStdout := io.Pipe()
	go func() {
		_, err := stdcopy.StdCopy(toStdout, io.Discard, attached.Reader)
		toStdout.CloseWithError(err)
	}()
	return execStream{bufio.NewReader(stdout), stdout, attached.Conn}, nil
}

type execStream struct {
	*bufio.Reader
	stdout io.Closer
	conn   net.Conn
}

func (s execStream) Write(p []byte) (int, error) { return s.conn.Write(p) }

func (s execStream) Close() error {
	_ = s.stdout.Close()
	return s.conn.Close()
}
