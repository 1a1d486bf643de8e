package dirjournal

import (
	"hash/maphash"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// maxHashed is the largest mapped file that is read at every cut. A larger one waits for its close, or for a walk.
	maxHashed = 4 << 20
	maxMapped = 256
)

// mappings follows the files that programs have mapped for writing. Such a write
// sends no event, and may leave the file's times as they were.
type mappings struct {
	byPID map[int][]workspace.Path
	// before are the processes that had such a file at the look before the last. One that is ending has none left.
	before []int
	// sums are of the contents at the last look.
	sums map[workspace.Path]uint64
}

// changed returns the mapped files that the processes given, or those that have ended, may have changed.
func (m *mappings) changed(dir string, running []int, all census, large bool) (paths []workspace.Path) {
	m.before = slices.Collect(maps.Keys(m.byPID))
	suspects := workspace.PathSet{}
	suspect := func(pid int) {
		for _, path := range m.byPID[pid] {
			suspects[path] = true
		}
	}
	for pid := range m.byPID {
		if all[pid] == nil {
			suspect(pid)
			delete(m.byPID, pid)
		} else if large {
			suspect(pid)
		}
	}
	for _, pid := range running {
		suspect(pid)
		m.byPID[pid] = mappedBy(pid, dir)
		suspect(pid)
		if m.byPID[pid] == nil {
			delete(m.byPID, pid)
		}
	}
	still := m.all()
	for path := range suspects {
		sum, hashed := sumOf(dir + "/" + path.Rel())
		if hashed && sum != m.sums[path] || !hashed && (large || !still[path]) {
			paths = append(paths, path)
		}
		m.sums[path] = sum
		if !still[path] {
			delete(m.sums, path)
		}
	}
	return paths
}

// writers returns the processes that may have written through a mapping between the last two looks.
func (m *mappings) writers() []int {
	return slices.AppendSeq(slices.Clone(m.before), maps.Keys(m.byPID))
}

func (m *mappings) all() workspace.PathSet {
	all := workspace.PathSet{}
	for _, paths := range m.byPID {
		for _, path := range paths {
			all[path] = true
		}
	}
	return all
}

func mappedBy(pid int, dir string) (paths []workspace.Path) {
	for line := range strings.Lines(procFile(pid, "maps")) {
		_, rest, _ := strings.Cut(line, " ")
		sharedForWriting := len(rest) > 4 && rest[1] == 'w' && rest[3] == 's'
		if !sharedForWriting || len(paths) == maxMapped {
			continue
		}
		if _, name, inside := strings.Cut(strings.TrimSuffix(rest, "\n"), " "+dir+"/"); inside {
			paths = append(paths, workspace.Root+"/"+workspace.Path(name))
		}
	}
	return paths
}

func sumOf(name string) (sum uint64, hashed bool) {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return 0, true // If it was removed, that has an event of its own.
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxHashed {
		return 0, false
	}
	var h maphash.Hash
	h.SetSeed(seed)
	_, err = io.Copy(&h, io.LimitReader(file, maxHashed))
	return h.Sum64(), err == nil
}
