package agent

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

// workDone changes whenever a call or a process may have written much.
type workDone struct {
	cpu      time.Duration
	lastUsed time.Time
}

// written is what the sandbox has on disk.
type written struct {
	workspace int64
	// scratch is /tmp, and the files that are open and have no name. layer is the rest of a container.
	scratch, layer int64
	folders        []process.Folder
}

func (w written) total() int64 { return w.workspace + w.scratch + w.layer }

// diskUsage is the latest walk of all that the sandbox can write to.
type diskUsage struct {
	// limit is zero until a command has brought one. poked holds a token after each command's start or walk.
	limit    atomic.Int64
	poked    chan struct{}
	watching sync.Once

	// walk is held for a whole walk. nextLayer is when the layer may be walked again.
	walk      sync.Mutex
	nextLayer time.Time

	mu      sync.Mutex
	walking bool
	next    time.Time
	// after is the work that the walk followed.
	after  workDone
	latest written
}

// measure waits only a moment for a new walk. Its walks take a fiftieth of the time at most.
func (d *diskUsage) measure(work workDone, looking bool) written {
	const longestUnwalked = 15 * time.Minute
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted := looking || work != d.after || time.Since(d.next) > longestUnwalked
	if wanted && !d.walking && time.Now().After(d.next) {
		done := make(chan struct{})
		d.after = work
		d.walking = true
		go func() {
			defer close(done)
			began := time.Now()
			d.walkNow()
			d.poke()
			d.mu.Lock()
			defer d.mu.Unlock()
			d.walking, d.next = false, time.Now().Add(50*time.Since(began))
		}()
		d.mu.Unlock()
		select {
		case <-done:
		case <-time.After(500 * time.Millisecond):
		}
		d.mu.Lock()
	}
	return d.latest
}

func (d *diskUsage) poke() {
	select {
	case d.poked <- struct{}{}:
	default:
	}
}

func (d *diskUsage) known() written {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.latest
}

func (d *diskUsage) walkNow() written {
	d.walk.Lock()
	defer d.walk.Unlock()
	files := counted{}
	now := written{layer: d.known().layer}
	now.workspace, now.folders = files.inWorkspace()
	now.scratch = files.inScratch()
	// A local sandbox has no layer, and a machine of its own has a disk of its own.
	if began := time.Now(); os.Getpid() != 1 && d.limit.Load() > 0 && began.After(d.nextLayer) {
		now.layer = files.inLayer()
		d.nextLayer = time.Now().Add(10 * time.Since(began))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest = now
	return now
}

// counted are the files that a walk may meet again under another name.
type counted map[[2]uint64]bool

func (c counted) size(stat *syscall.Stat_t) int64 {
	if stat.Nlink != 1 && stat.Mode&syscall.S_IFMT == syscall.S_IFREG {
		file := [2]uint64{stat.Dev, stat.Ino}
		if c[file] {
			return 0
		}
		c[file] = true
	}
	return stat.Blocks * 512
}

// eachStat passes over what it cannot read.
func eachStat(top string, visit func(path string, isDir bool, stat *syscall.Stat_t) error) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err != nil || syscall.Lstat(path, &stat) != nil {
			return nil //nolint:nilerr // It has gone, or is not ours to read.
		}
		return visit(path, entry.IsDir(), &stat)
	})
}

func (c counted) inWorkspace() (total int64, largest []process.Folder) {
	byName := map[string]int64{}
	eachStat(root+"/", func(path string, isDir bool, stat *syscall.Stat_t) error {
		size := c.size(stat)
		total += size
		if top, _, below := strings.Cut(strings.TrimPrefix(path, root+"/"), "/"); top != "" && (below || isDir) {
			byName[top] += size
		}
		return nil
	})
	for name, size := range byName {
		largest = append(largest, process.Folder{Name: name, Size: size})
	}
	slices.SortFunc(largest, func(a, b process.Folder) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	return total, largest[:min(len(largest), process.MaxFolders)]
}

func (c counted) inScratch() (total int64) {
	eachStat("/tmp", func(path string, isDir bool, stat *syscall.Stat_t) error {
		if path != "/tmp" && (isDir || !isOwnProgram(path, stat)) {
			total += c.size(stat)
		}
		return nil
	})
	for _, pid := range pids() {
		if pid == os.Getpid() {
			continue // What it has set aside is bounded, and is not the sandbox's doing.
		}
		for _, file := range openFiles(pid) {
			var stat syscall.Stat_t
			inMemory := strings.HasPrefix(file.target, "/memfd:") || strings.HasPrefix(file.target, "/dev/")
			if strings.HasSuffix(file.target, deleted) && !inMemory && syscall.Stat(file.descriptor, &stat) == nil && stat.Nlink == 0 {
				total += c.size(&stat)
			}
		}
	}
	return total
}

func isOwnProgram(path string, stat *syscall.Stat_t) bool {
	var own syscall.Stat_t
	return strings.Contains(path, Role) && syscall.Stat("/proc/self/exe", &own) == nil && own.Ino == stat.Ino
}

// inLayer counts what has changed in a container since it was made from its image.
func (c counted) inLayer() (total int64) {
	const overlayMagic = 0x794c7630
	var system syscall.Statfs_t
	var top syscall.Stat_t
	if syscall.Statfs("/", &system) != nil || syscall.Stat("/", &top) != nil {
		return 0
	}
	isOverlay := system.Type == overlayMagic
	born := firstProcessStart()
	// Docker makes this file with the container, which may have been restarted since.
	if info, err := os.Stat("/.dockerenv"); isOverlay && err == nil && info.ModTime().Before(born) {
		born = info.ModTime()
	}
	eachStat("/", func(path string, isDir bool, stat *syscall.Stat_t) error {
		changed := time.Unix(stat.Ctim.Unix()).After(born)
		switch {
		case isDir && slices.Contains([]string{"/proc", "/sys", "/dev", "/tmp", root}, path):
			return fs.SkipDir
		case changed:
			total += c.size(stat)
		case isDir && isOverlay && stat.Dev == top.Dev && path != "/":
			return fs.SkipDir // An overlay copies each folder above a change.
		}
		return nil
	})
	return total
}

func firstProcessStart() time.Time {
	const tick = 10 * time.Millisecond
	first, _ := statProc(1)
	uptime, _, _ := strings.Cut(read("/proc/uptime"), " ")
	seconds, _ := strconv.ParseFloat(uptime, 64)
	return time.Now().Add(time.Duration(first.Started)*tick - time.Duration(seconds*float64(time.Second)))
}
