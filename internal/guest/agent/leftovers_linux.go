package agent

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// findWork returns the living process that a request names, if a command started it.
func (h *host) findWork(r *http.Request) (*resident, error) {
	pid, _ := strconv.Atoi(r.PathValue("pid"))
	all := h.census()
	i := slices.IndexFunc(all, func(p *resident) bool { return p.PID == pid && p.isWork && !p.dead })
	if i < 0 {
		return nil, process.ErrUnknown
	}
	return all[i], nil
}

func (h *host) describeWork(w http.ResponseWriter, r *http.Request) error {
	found, err := h.findWork(r)
	if err != nil {
		return err
	}
	info := h.infoOf(found)
	h.askSiblings(r, []*process.Info{&info})
	return json.NewEncoder(w).Encode(info)
}

// signalWork sends a named signal to one process. With no name, it stops the process and
// those below it, and answers how many of them could not be ended.
func (h *host) signalWork(w http.ResponseWriter, r *http.Request) error {
	found, err := h.findWork(r)
	if err != nil {
		return err
	}
	if found.Started != number(r, "started") {
		return process.ErrUnknown
	}
	family := familyBelow(found.Identity)
	survivors := 0
	switch name := process.Signal(r.URL.Query().Get("name")); name {
	case process.TermThenKill:
		family.terminate(time.Duration(number(r, "grace")), 0)
		survivors = family.await()
	case process.Kill:
		family.kill()
		survivors = family.await()
	case process.Interrupt, process.Terminate:
		if isForbidden(found.send(signals[name])) {
			return refuse("process %d has become another user's, and cannot be signalled", found.PID)
		}
	default:
		return refuse("there is no signal %q", name)
	}
	return json.NewEncoder(w).Encode(survivors)
}

// listWriters answers with the work that could write to some paths behind a rewind's back.
func (h *host) listWriters(w http.ResponseWriter, r *http.Request) error {
	var names [][]byte
	if err := json.NewDecoder(r.Body).Decode(&names); err != nil {
		return err
	}
	var paths []workspace.Path
	for _, name := range names {
		paths = append(paths, workspace.Path(name))
	}
	top, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	// within returns a real path in the workspace's terms, or nothing if it is none of those asked about.
	within := func(real string) []byte {
		rest, inside := strings.CutPrefix(real+"/", top+"/")
		path := root + "/" + rest
		asked := func(p workspace.Path) bool { return strings.HasPrefix(path, string(p)+"/") }
		if !inside || !slices.ContainsFunc(paths, asked) {
			return nil
		}
		return []byte(strings.TrimSuffix(path, "/"))
	}
	byHead := map[*resident][]byte{}
	for _, p := range h.census() {
		if !p.isWork || p.dead || byHead[p.head] != nil {
			continue
		}
		if held := heldForWriting(p.PID, within); held != nil {
			byHead[p.head] = held
		} else if !p.isKernel && slices.Contains(paths, workspace.Root) && hasWrittenFrom(p.PID, within) {
			byHead[p.head] = nil
		}
	}
	writers := []process.Writer{}
	for head, held := range byHead {
		writers = append(writers, process.Writer{Info: h.infoOf(head), Holds: held})
	}
	slices.SortFunc(writers, func(a, b process.Writer) int { return a.PID - b.PID })
	var infos []*process.Info
	for i := range writers {
		infos = append(infos, &writers[i].Info)
	}
	h.askSiblings(r, infos)
	return json.NewEncoder(w).Encode(writers)
}

// heldForWriting returns a file that a process can write to through a descriptor or a
// mapping. One that was deleted counts, since its holder would go on with the old content.
func heldForWriting(pid int, within func(string) []byte) []byte {
	for _, file := range openFiles(pid) {
		if held := within(strings.TrimSuffix(file.target, deleted)); held != nil && file.isWritable() {
			return held
		}
	}
	for line := range strings.Lines(readProc(pid, "maps")) {
		words := strings.SplitN(line, " ", 6)
		if len(words) < 6 || !strings.Contains(words[1], "w") || !strings.HasSuffix(words[1], "s") {
			continue
		}
		if held := within(strings.TrimSuffix(strings.TrimSpace(words[5]), deleted)); held != nil {
			return held
		}
	}
	return nil
}

// hasWrittenFrom finds a loop that opens its files only for a moment: it works in the
// workspace, and it or its past children have written something.
func hasWrittenFrom(pid int, within func(string) []byte) bool {
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	written, known := field(fmt.Sprintf("/proc/%d/io", pid), "wchar:")
	return within(dir) != nil && (written > 0 || !known)
}
