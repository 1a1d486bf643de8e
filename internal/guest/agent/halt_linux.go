package agent

import (
	"context"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"
)

// adoptOrphans keeps whatever a command starts below the guest, however it detaches itself.
func adoptOrphans() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // Without it, halt misses the orphans.
}

type callerKey struct{}

// withCaller notes which process of the sandbox carries a connection.
func withCaller(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, callerKey{}, peerOf(conn))
}

// halt kills all that is below the guest, and nothing of the sandbox's own. It goes on
// until none is left, since one may have forked meanwhile.
func halt(_ http.ResponseWriter, r *http.Request) error {
	caller, _ := r.Context().Value(callerKey{}).(int)
	for pause := time.Millisecond; r.Context().Err() == nil; {
		killed := false
		for _, pid := range descendants(caller) {
			// One that has become another user's cannot be killed, and is not waited for.
			killed = signalAnyone(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return nil
		}
		time.Sleep(pause)
		pause = min(2*pause, 100*time.Millisecond)
	}
	return r.Context().Err()
}

// descendants lists parents before their children. It leaves out the caller and those above it:
// on a Sandboard that serves as another's E2B, the bridge that carries the answer is a command.
func descendants(caller int) []int {
	parents := map[int]int{}
	below := map[int]bool{os.Getpid(): true}
	var all []int
	for _, p := range procs() {
		parents[p.PID] = p.parent
		if below[p.parent] {
			below[p.PID] = true
			all = append(all, p.PID)
		}
	}
	spared := map[int]bool{}
	for pid := caller; pid != 0 && !spared[pid]; pid = parents[pid] {
		spared[pid] = true
	}
	return slices.DeleteFunc(all, func(pid int) bool { return spared[pid] })
}
