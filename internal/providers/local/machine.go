package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A sandbox's machine is its guest and the processes under it. It is started on
// first use, outlives the server, and exits when it has nothing left to do.
const (
	socketName = "guest.sock"
	// pidName holds the guest's process id, and its start time in case the id is reused.
	pidName = "guest.pid"
	tmpName = "tmp"
)

func (p *Provider) running(ctx context.Context, id sandbox.ID) error {
	rec, err := p.record(ctx, id)
	if err == nil && rec.State.Asleep() {
		return sandbox.ErrPaused
	}
	return err
}

func (p *Provider) connectGuest(ctx context.Context, id sandbox.ID, start bool) (conn net.Conn, err error) {
	if start && p.jail.problem != "" {
		return nil, errs.Errorf(errs.CodeUnsupported, "%s", p.jail.problem)
	}
	if !validID(id) {
		return nil, sandbox.ErrGone
	}
	folder, err := os.Open(p.folder(id))
	if err != nil {
		return nil, p.absence(id, err)
	}
	defer folder.Close()
	// The folder's own path may be too long for a socket.
	address := fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName)
	if conn, err = net.Dial("unix", address); err == nil {
		return conn, nil
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
		return nil, err // The guest may well run, as when its queue or our table of files is full.
	} else if !start {
		return nil, sandbox.ErrNoGuest
	}
	p.machines.Lock()
	defer p.machines.Unlock()
	// Under the lock, so that no machine starts behind a pause or a delete.
	if err := p.running(ctx, id); err != nil {
		return nil, err
	}
	if err := p.boot(ctx, id, address); err != nil {
		return nil, whenFull(err)
	}
	return net.Dial("unix", address)
}

func (p *Provider) limitsOf(rec record) limits {
	return limits{memory: cmp.Or(rec.Shape.Memory, p.jail.memory), pids: cmp.Or(rec.Shape.Pids, p.jail.pids)}
}

// limitSurvivors sets the limits of the machines that outlived the last server. When systemd takes
// the controllers from their cgroups, as it may at a restart, the limits go with them. It removes the
// cgroups of those that have left meanwhile.
func (p *Provider) limitSurvivors() {
	for _, id := range p.jail.cgroups.sandboxes() {
		rec, err := p.record(context.Background(), id)
		if err == nil && !p.jail.cgroups.remove(id) {
			p.jail.cgroups.make(id, p.limitsOf(rec))
		}
	}
}

func (p *Provider) boot(ctx context.Context, id sandbox.ID, address string) error {
	rec, err := p.record(ctx, id)
	if err != nil {
		return err
	}
	jail := p.jail
	jail.limits = p.limitsOf(rec)
	p.reserve.MakeRoom()
	tmp := filepath.Join(p.folder(id), tmpName)
	if err := os.Mkdir(tmp, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	chownToUser(unix.AT_FDCWD, tmp)
	if err := os.Chmod(tmp, fs.ModeSticky|0o777); err != nil {
		return err
	}
	_ = os.Remove(address)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	pid, err := jail.start(machine{
		id: id, workspace: workspaceDir{p, id}.dir(), tmp: tmp, socket: socket,
		program: cmp.Or(p.binaries.Prepare(), p.jail.self),
	})
	if err != nil {
		return err
	}
	if err = os.WriteFile(filepath.Join(p.folder(id), pidName), fmt.Appendf(nil, "%d %s", pid, startTime(pid)), 0o600); err != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It could never be found again.
	}
	return err
}

// startTime is empty for a process that has ended. It includes the boot, since a
// process of another boot may have had the same id at the same tick.
func startTime(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 20 || fields[0] == "Z" && fields[17] == "1" {
		return ""
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fields[19] + "@" + strings.TrimSpace(string(boot))
}

// halt kills the guest of the sandbox in a folder, which takes all of its processes
// with it, and waits for that.
func (p *Provider) halt(id sandbox.ID, folder string) error {
	p.guests.Drop(id)
	noted, _ := os.ReadFile(filepath.Join(folder, pidName))
	number, started, _ := strings.Cut(string(noted), " ")
	pid, _ := strconv.Atoi(number)
	for began := time.Now(); pid > 1 && started != "" && startTime(pid) == started; time.Sleep(time.Millisecond) {
		if _ = syscall.Kill(pid, syscall.SIGKILL); time.Since(began) > time.Minute {
			return fmt.Errorf("the processes of sandbox %s do not end", id)
		}
	}
	// The bubblewrap of an earlier server is still on its way out, and nobody here waits for it.
	if started == "" || !within(func() bool { return p.jail.cgroups.remove(id) }) {
		p.jail.cgroups.remove(id)
	}
	return nil
}

// freeze stops or continues a sandbox's processes. Those that cannot be stopped are killed.
func (p *Provider) freeze(ctx context.Context, id sandbox.ID, frozen bool) error {
	p.machines.Lock()
	p.machines.Unlock() //nolint:staticcheck // This waits for a machine that is starting.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if frozen {
		defer p.guests.Suspend(id)
	} else {
		defer p.guests.Resumed(id)
	}
	if p.guests.Client(id).Freeze(ctx, frozen) != nil {
		return p.halt(id, p.folder(id))
	}
	return nil
}
