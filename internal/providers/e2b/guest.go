package e2b

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/sandboard/sandboard/internal/guest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// maxInput is how much goes in one call, which envd reads whole.
const maxInput = 1 << 20

// newGuests reaches guests through a process of envd's. envd's own processes would
// not do: it replays no output, so nobody could attach to one later.
func (p *Provider) newGuests() *guest.Pool {
	return guest.NewPool(guest.Provider{
		Connect:  p.connectGuest,
		Binaries: p.opts.Guest,
		Running: func(ctx context.Context, id sandbox.ID) error {
			_, err := p.running(ctx, id)
			return err
		},
	})
}

func (p *Provider) connectGuest(ctx context.Context, id sandbox.ID, start bool) (net.Conn, error) {
	if err := p.opts.Guest.Problem(); err != nil {
		return nil, err
	}
	w := sandboxClient{p, id}
	if start {
		if err := w.makeWorkspace(ctx); err != nil {
			return nil, err
		}
	}
	return p.opts.Guest.Connect(ctx, func(ctx context.Context, script string, args []string) (io.ReadWriteCloser, error) {
		shell, err := w.start(ctx, launch{script: script, args: args, dir: "/", stdin: true, repeatable: true})
		s := &stdio{process: shell}
		s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
		if err != nil {
			_ = s.Close()
			return nil, err
		}
		return s, nil
	}, start)
}

// makeWorkspace is needed because most templates have none, and only envd has the right to make it.
func (w sandboxClient) makeWorkspace(ctx context.Context) error {
	err := w.rpc(ctx, "filesystem.Filesystem/MakeDir", pathRequest{workspace.Root}, nil)
	if refusalOf(err).rpcCode == codeAlreadyExists {
		return nil
	}
	return err
}

// stdio is a process's standard input and output.
type stdio struct {
	process *process
	ctx     context.Context
	cancel  context.CancelFunc
	pending []byte
	closing sync.Once
}

func (s *stdio) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		e, err := s.process.next(s.ctx)
		if err != nil {
			return 0, err
		}
		if s.pending = e.Data.Stdout; e.End != nil || e.Start == nil && s.process.pid.Load() == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *stdio) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, maxInput) {
		// Never repeated: a lost reply would put the same bytes in twice.
		request := processRequest{Process: s.process.selector(), Input: input{part}}
		if err := s.process.w.call(s.ctx, "process.Process/SendInput", request, nil, false); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (s *stdio) Close() error {
	s.closing.Do(func() {
		s.cancel()
		s.process.release(s.process.kill, cleanupTimeout)
	})
	return nil
}
