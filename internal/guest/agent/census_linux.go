package agent

import (
	"os"
	"strings"

	"github.com/sandboard/sandboard/internal/process"
)

// resident is a process, with what is known of where it came from.
type resident struct {
	proc
	line string
	// ours is a guest, a bridge, or what keeps a container alive.
	ours    bool
	isGuest bool
	// isKernel means that it runs a context's cells. It is work that no command has left behind.
	isKernel bool
	// isWork means that a command started it. origin names that command, if this guest knows it.
	isWork bool
	origin process.ID
	// leftover means that it is work, and that this guest runs no command that it belongs to.
	leftover bool
	// head is the topmost of the work that it descends from, or else itself.
	head *resident
}

// census lists the sandbox's processes, parents first.
func (h *host) census() (all []*resident) {
	found := procs()
	running, bySession := h.running()
	kernels := h.kernelNames()
	byPID := map[int]*resident{}
	for _, p := range found {
		args := strings.Split(readProc(p.PID, "cmdline"), "\x00")
		r := &resident{proc: p, line: strings.TrimSpace(strings.Join(args, " "))}
		r.head = r
		own := markOf(p.PID)
		parent := byPID[p.parent]
		switch {
		case p.PID == os.Getpid() || len(args) > 2 && args[1] == Role:
			r.ours = true
			r.isGuest = args[min(2, len(args)-1)] != "bridge"
		case own != unmarked:
			r.isWork = true
			r.origin = h.origins.of(own)
		case parent != nil && parent.isWork:
			r.isWork = true
			r.origin = parent.origin
		case parent != nil && parent.isGuest:
			r.isWork = true
			r.origin = bySession[p.session]
		default:
			r.ours = strings.Contains(r.line, process.KeepAlive)
		}
		if name, found := kernels[p.PID]; found {
			r.isKernel = true
			r.line = name
		}
		if r.isWork && parent != nil && parent.isWork && !parent.isKernel {
			r.head = parent.head
		}
		r.leftover = r.isWork && !r.isKernel && !running[r.origin]
		byPID[p.PID] = r
		all = append(all, r)
	}
	return all
}

// running returns the commands that have not ended, and which of them leads each session.
func (h *host) running() (ids map[process.ID]bool, bySession map[int]process.ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ids, bySession = map[process.ID]bool{}, map[int]process.ID{}
	for id, c := range h.byID {
		if !c.hasEnded() {
			ids[id] = true
			bySession[c.pid] = id
		}
	}
	delete(bySession, 0) // A cell has no process of its own.
	return ids, bySession
}

func (h *host) kernelNames() map[int]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	names := map[int]string{}
	for pid, k := range h.kernels {
		names[pid] = k.name
	}
	return names
}

func (h *host) infoOf(r *resident) process.Info {
	line := h.secrets.maskCommandLine(r.PID, r.line)
	return process.Info{
		Identity: r.Identity,
		Command:  line[:min(len(line), process.MaxCommandLine)],
		Memory:   privateMemory(r.PID),
		CPUTime:  r.cpu,
		Origin:   r.origin,
		Leftover: r.leftover,
	}
}
