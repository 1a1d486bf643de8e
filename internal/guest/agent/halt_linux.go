package agent

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"
)

// adoptOrphans keeps whatever a command starts below the guest, however it detaches itself.
func adoptOrphans() {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // Without it, halt misses the orphans.
}

// halt kills all that is below the guest, and nothing of the sandbox's own. It goes on
// until none is left, since one may have forked meanwhile.
func halt(_ http.ResponseWriter, r *http.Request) error {
	for r.Context().Err() == nil {
		killed := false
		for _, pid := range descendants() {
			// One that has become another user's cannot be killed, and is not waited for.
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return nil
		}
		time.Sleep(time.Millisecond)
	}
	return r.Context().Err()
}

// descendants lists parents before their children.
func descendants() []int {
	children := map[int][]int{}
	for _, pid := range pids() {
		stat := read(fmt.Sprintf("/proc/%d/stat", pid))
		// The name may hold anything. The state and the parent follow it.
		if words := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(words) > 1 {
			parent := int(integer(words[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	all := []int{os.Getpid()}
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i]]...)
		delete(children, all[i]) // Ids that were reused during the listing must not make a loop.
	}
	return all[1:]
}
