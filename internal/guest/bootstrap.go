package guest

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Threads is about how many a guest and its connections take of a sandbox's limit on processes.
const Threads = 48

//go:embed bootstrap.sh
var bootstrap string

// Shell runs a script with arguments in a sandbox, and returns its standard input
// and output. Closing that ends the shell.
type Shell func(ctx context.Context, script string, args []string) (io.ReadWriteCloser, error)

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

// Connect reaches the guest through a shell, which is all that a provider must
// supply. It installs and starts this server's own guest: with start always, and
// otherwise only beside one of another build, whose commands may still run.
func (b *Binaries) Connect(ctx context.Context, shell Shell, start bool) (net.Conn, error) {
	if err := b.Problem(); err != nil {
		return nil, err
	}
	may := ""
	if start {
		may = "start"
	}
	stream, err := shell(ctx, bootstrap, []string{sourceHash(), agent.SocketPrefix, may})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	answers := bufio.NewReader(stream)
	if err := b.install(ctx, answers, stream); err != nil {
		_ = stream.Close()
		return nil, err
	}
	return streamConn{answers, stream}, nil
}

func (b *Binaries) install(ctx context.Context, answers *bufio.Reader, to io.Writer) error {
	for sent := false; ; sent = true {
		line, _ := answers.ReadSlice('\n')
		word, machine, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case word == agent.Ready:
			return nil
		case word == "sandboard-absent":
			return sandbox.ErrNoGuest
		case word != "sandboard-send" || sent:
			return errs.Errorf(errs.CodeUnsupported, "Sandboard's guest program could not be started in the sandbox").
				WithRemedy("It needs room in /tmp, the right to run programs from there, and head, uname and stat.")
		case architectures[machine] == "":
			return errs.Errorf(errs.CodeUnsupported, "Sandboard's guest program runs on x86_64 and aarch64, not on %.20q", machine)
		}
		path, err := b.Path(ctx, architectures[machine])
		if err != nil {
			return err
		}
		program, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(to, len(program)); err != nil {
			return err
		}
		if _, err := to.Write(program); err != nil {
			return err
		}
	}
}

// streamConn is a stream as HTTP needs it. It has no deadlines: closing it ends what waits.
type streamConn struct {
	io.Reader
	io.WriteCloser
}

func (streamConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }
