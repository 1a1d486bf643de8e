package agent

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

func init() {
	if len(os.Args) < 3 || os.Args[1] != Role {
		return
	}
	var err error
	switch os.Args[2] {
	case "bridge":
		err = bridge(os.Args[len(os.Args)-1])
	case "daemon":
		err = daemon(os.Args[len(os.Args)-1], ownerOnly)
	case rootUser:
		err = runAsRoot(os.Args[3:])
	case "init":
		err = runAsInit(os.Args[3:])
	default:
		err = errors.New("unknown mode")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, Role+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A bridge leaves after silentTicks with no input, which is well above the time between
// a server's pings. Not every provider closes the input of a process whose client has
// died. Ticks are counted because a pause, however long, then counts as one.
const (
	bridgeTick  = 10 * time.Second
	silentTicks = 12
)

// bridge joins its standard streams to the guest, which it starts if need be.
func bridge(socket string) error {
	runtime.GOMAXPROCS(2)
	conn, err := net.Dial("unix", socket)
	if err != nil {
		conn, err = startDaemon(socket)
	}
	if err != nil {
		return err
	}
	continuePeer(conn)
	fmt.Println(Ready)
	var silence atomic.Int64
	go func() {
		defer conn.Close()
		for range time.Tick(bridgeTick) {
			if silence.Add(1) > silentTicks {
				return
			}
		}
	}()
	go func() {
		defer conn.Close()
		for buffer := make([]byte, 64<<10); ; silence.Store(0) {
			n, err := os.Stdin.Read(buffer)
			if _, writeErr := conn.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}()
	// However this ends, the server sees that.
	_, _ = io.CopyBuffer(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{conn}, make([]byte, 128<<10))
	return nil
}

// continuePeer wakes a guest that a command has stopped, since there is no other way in.
func continuePeer(conn net.Conn) {
	if pid := peerOf(conn); pid > 1 {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// peerOf returns the process at the other end, or zero if it is not in the sandbox.
func peerOf(conn net.Conn) (pid int) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return 0
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

func startDaemon(socket string) (conn net.Conn, err error) {
	cmd := exec.Command("/proc/self/exe", Role, "daemon", socket)
	cmd.Args[0], cmd.Dir, cmd.SysProcAttr = Role, "/", &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return awaitSocket(socket)
}

// ownerOnly is the umask of a socket that no other user may call.
const ownerOnly = 0o077

// daemon serves a container or a machine. Of several that start together, one stays.
func daemon(socket string, umask int) error {
	lock, err := syscall.Open(socket+".lock", syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil //nolint:nilerr // Another one serves.
	}
	_ = os.Remove(socket)
	syscall.Umask(umask)
	listener, err := net.Listen("unix", socket)
	if syscall.Umask(0o022); err != nil {
		return err
	}
	h := newHost()
	if socket != rootSocket {
		h.socket = socket // The helper has no siblings.
	}
	return serve(listener, h)
}

// runAsInit serves a local sandbox as its first process, on the socket in descriptor 3.
func runAsInit(args []string) error {
	flags := flag.NewFlagSet(Role, flag.ContinueOnError)
	memory, watch := flags.Int64("memory", 0, "the limit in bytes"), flags.Bool("watch-memory", false, "enforce it by watching")
	pids, idle := flags.Uint64("pids", 0, "the most processes"), flags.Duration("idle", 0, "when to exit")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("init must be the first process of a sandbox")
	}
	socket := os.NewFile(3, "socket")
	listener, err := net.FileListener(socket)
	if _ = socket.Close(); err != nil {
		return err
	}
	// Commands share our user. This keeps them out of our memory and descriptors.
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
	syscall.Umask(0o022)
	h := newHost()
	h.isInit, h.memoryLimit = true, *memory
	const maxProcesses = 6 // RLIMIT_NPROC, which counts threads too.
	if err := syscall.Setrlimit(maxProcesses, &syscall.Rlimit{Cur: *pids + spareThreads, Max: *pids + spareThreads}); err != nil && !errors.Is(err, syscall.EPERM) {
		return err
	}
	if *watch {
		go h.watchMemory()
	}
	go h.exitWhenIdle(*idle, listener)
	return serve(listener, h)
}

// spareThreads are started at once, because Go dies if it cannot make a thread
// later, when commands have used up the limit on processes.
const spareThreads = 16

// streamBuffer is what a call that stalls can hold. A connection has room for every outbound one to do so.
const streamBuffer = 512 << 10

func serve(listener net.Listener, h *host) error {
	runtime.GOMAXPROCS(2)
	debug.SetGCPercent(50)
	guestMark.wear()
	var locked, done sync.WaitGroup
	locked.Add(spareThreads - 4)
	for range spareThreads - 4 {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
	// Caught, not ignored: commands would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGPIPE)
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	go h.reap(children)
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	var connections atomic.Int64
	server := &http.Server{
		Handler:           h.routes(),
		Protocols:         &protocols,
		ReadHeaderTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          MaxStreams,
			MaxReceiveBufferPerStream:     streamBuffer,
			MaxReceiveBufferPerConnection: (process.MaxOutbound + 64) * streamBuffer,
		},
		ConnContext: withCaller,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state { //nolint:exhaustive // The others change no count.
			case http.StateNew:
				connections.Add(1)
			case http.StateClosed:
				connections.Add(-1)
			}
		},
	}
	if h.socket != "" {
		go h.retire(listener, &connections)
	}
	if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
