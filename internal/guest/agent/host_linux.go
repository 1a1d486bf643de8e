package agent

import (
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/dirjournal"
	"github.com/sandboard/sandboard/internal/process"
)

const (
	maxRunning = 256
	// Ended processes are kept until the server has their result, and then for late
	// readers, within these bounds.
	maxEnded      = 500
	maxEndedBytes = 16 << 20
	keepReleased  = time.Minute
)

// host is the sandbox's processes.
type host struct {
	// socket is where the guest listens, unless it is the first process of a local sandbox.
	socket string
	// isInit means that the guest is the first process of a local sandbox.
	isInit      bool
	memoryLimit int64
	// memoryKills counts the processes that watchMemory has killed.
	memoryKills atomic.Int64
	disk        diskUsage
	watchers    watchers
	secrets     knownSecrets
	origins     origins
	proxy       *proxy
	journal     *dirjournal.Journal
	// reaped holds a token once a process has ended.
	reaped chan struct{}

	mu       sync.Mutex
	byID     map[process.ID]*child
	byPID    map[int]*child
	ended    []*child
	contexts map[process.ContextID]*cellContext
	// kernels are those that live, by their process ids.
	kernels  map[int]*kernel
	lastUsed time.Time
	// holds counts the calls and watchers that the guest must stay for.
	holds int
}

func newHost() *host {
	return &host{
		byID:     map[process.ID]*child{},
		byPID:    map[int]*child{},
		contexts: map[process.ContextID]*cellContext{},
		kernels:  map[int]*kernel{},
		lastUsed: time.Now(),
		watchers: watchers{byID: map[process.WatcherID]*watcher{}},
		journal:  newJournal(),
		proxy:    newProxy(),
		disk:     diskUsage{poked: make(chan struct{}, 1)},
		reaped:   make(chan struct{}, 1),
	}
}

func (h *host) hold() (release func()) {
	add := func(n int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.holds, h.lastUsed = h.holds+n, time.Now()
	}
	add(1)
	return func() { add(-1) }
}

func (h *host) find(id process.ID) *child {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byID[id]
}

// start does nothing for an id that it has seen, so that it can be repeated.
func (h *host) start(id process.ID, spec process.Spec) (*child, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lastUsed = time.Now(); h.byID[id] != nil {
		return h.byID[id], nil
	}
	if len(h.byPID) >= maxRunning {
		return nil, refuse("%d commands are running, which is the limit for one sandbox", maxRunning)
	}
	kills := h.outOfMemoryKills()
	h.origins.add(id)
	c, err := spawn(id, spec, h.secrets.admit(spec.Secrets()))
	if err == nil {
		c.killsBefore, h.byID[id], h.byPID[c.pid] = kills, c, c
	}
	return c, err
}

// reap waits for every child, orphans too, which is an init's duty.
func (h *host) reap(children <-chan os.Signal) {
	adoptOrphans()
	for range children {
		for h.reapOne() {
		}
		select {
		case h.reaped <- struct{}{}:
		default:
		}
	}
}

func (h *host) reapOne() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
	if c := h.byPID[pid]; c != nil {
		delete(h.byPID, pid)
		h.ended = append(h.ended, c)
		go func() {
			c.finish(status, func() bool { return h.outOfMemoryKills() > c.killsBefore }, h.endStep)
			h.forgetOld()
		}()
	}
	if k := h.kernels[pid]; k != nil {
		delete(h.kernels, pid)
		k.status = status
		close(k.exited)
	}
	return pid > 0
}

func (h *host) release(c *child) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.released.IsZero() {
		c.released, h.lastUsed = time.Now(), time.Now()
		time.AfterFunc(keepReleased, h.forgetOld)
	}
}

// forgetOld drops the oldest first, and those whose result was never fetched last.
func (h *host) forgetOld() {
	h.mu.Lock()
	defer h.mu.Unlock()
	size, count := 0, len(h.ended)
	for _, c := range h.ended {
		size += c.size()
	}
	forget := func(may func(*child) bool) {
		h.ended = slices.DeleteFunc(h.ended, func(c *child) bool {
			if !may(c) {
				return false
			}
			size, count = size-c.size(), count-1
			delete(h.byID, c.id)
			return true
		})
	}
	forget(func(c *child) bool {
		return !c.released.IsZero() && (size > maxEndedBytes || count > maxEnded || time.Since(c.released) >= keepReleased)
	})
	forget(func(*child) bool { return size > 8*maxEndedBytes || count > 2*maxEnded })
}

// exitWhenIdle ends the sandbox's last process, once there is nothing to keep.
func (h *host) exitWhenIdle(after time.Duration, listener net.Listener) {
	for range time.Tick(after / 4) {
		if len(pids()) > 1 {
			<-h.reaped // The last of the others is always reaped here, so a sandbox that waits costs nothing.
			continue
		}
		if h.journalIsWorthKeeping() {
			continue
		}
		h.mu.Lock()
		waiting := slices.ContainsFunc(h.ended, func(c *child) bool { return c.released.IsZero() })
		if idle := time.Since(h.lastUsed); idle > after && h.holds == 0 && len(h.byPID) == 0 && len(pids()) == 1 && (!waiting || idle > 24*time.Hour) {
			_ = listener.Close()
			return // With the lock, so that nothing starts meanwhile.
		}
		h.mu.Unlock()
	}
}

// freeze stops or continues every process of a local sandbox. Parents stop first and
// continue last, or a shell would take its job for suspended.
func (h *host) freeze(stop bool) error {
	if !h.isInit {
		return refuse("only a local sandbox is frozen this way")
	}
	all, sig := pids(), syscall.SIGSTOP
	if !stop {
		slices.Reverse(all)
		sig = syscall.SIGCONT
	}
	for _, pid := range all {
		if pid != 1 {
			_ = syscall.Kill(pid, sig)
		}
	}
	_ = syscall.Kill(-1, sig) // Those that have just been forked.
	return nil
}

// watchMemory enforces the limit where no cgroup does, by killing the largest process.
func (h *host) watchMemory() {
	for range time.Tick(100 * time.Millisecond) {
		var total, most int64
		largest := 0
		for _, pid := range pids() {
			private := privateMemory(pid)
			total += private
			if private > most && pid != 1 {
				largest, most = pid, private
			}
		}
		if total > h.memoryLimit && largest != 0 {
			h.memoryKills.Add(1)
			_ = syscall.Kill(largest, syscall.SIGKILL)
		}
	}
}
