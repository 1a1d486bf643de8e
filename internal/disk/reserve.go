package disk

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

const (
	// The reserve is a sixteenth of the disk, up to maxReserve.
	maxReserve = 64 << 20
	// roomForRecords is what one commit, or one sandbox's record, may need.
	roomForRecords = 1 << 20
	// Space is low under a tenth of the disk, and never above lowCeiling.
	lowCeiling = 5 << 30
	// The same goes for inodes, of which the last few are left to the database.
	fewFilesCeiling = 100_000
	filesForRecords = 100
)

// Space is the state of a disk, in bytes.
type Space struct {
	Size, Free int64
	// Reserve is what is still set aside, of FullReserve.
	Reserve, FullReserve int64
	// Files and FreeFiles count inodes. They are zero where a file system has no fixed number.
	Files, FreeFiles int64
}

// Low reports whether it is time to warn.
func (s Space) Low() bool { return s.Free < min(s.Size/10, lowCeiling) || s.Full() || s.FewFiles() }

// FewFiles reports whether inodes are running out, whatever the bytes do.
func (s Space) FewFiles() bool { return s.FreeFiles < min(s.Files/10, fewFilesCeiling) }

// Full reports whether uploads, restores and archives are refused.
func (s Space) Full() bool {
	return s.Free < s.FullReserve/2 || s.FreeFiles < min(s.Files/100, filesForRecords)
}

// Exhausted reports whether not even the database may find room.
func (s Space) Exhausted() bool { return s.Size > 0 && s.Free+s.Reserve < roomForRecords }

// Reserve keeps room for the database on a disk that sandboxes can fill. A command
// cannot be refused space, so the room is held by a file, which is given up a
// slice at a time. A nil Reserve does nothing.
type Reserve struct {
	dir string
	mu  sync.Mutex
}

// NewReserve returns the reserve of the disk that holds dir. It does no I/O.
func NewReserve(dir string) *Reserve { return &Reserve{dir: dir} }

func (r *Reserve) path() string { return filepath.Join(r.dir, "reserve") }

// Space returns the zero Space for a disk that cannot be measured.
func (r *Reserve) Space() Space {
	space := r.measure()
	if space.Size > 0 {
		if info, err := os.Stat(r.path()); err == nil {
			space.Reserve = info.Size()
		}
	}
	return space
}

func (r *Reserve) measure() Space {
	var fs syscall.Statfs_t
	if r == nil || syscall.Statfs(r.dir, &fs) != nil {
		return Space{}
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(fs.Bsize)) }  //nolint:gosec // No disk holds 8 EiB.
	count := func(inodes uint64) int64 { return int64(min(inodes, math.MaxInt64)) } //nolint:gosec // It fits.
	return Space{
		Size:        bytes(fs.Blocks),
		Free:        bytes(fs.Bavail),
		FullReserve: min(bytes(fs.Blocks)/16, maxReserve),
		Files:       count(fs.Files),
		FreeFiles:   count(fs.Ffree),
	}
}

// AllowGrowth returns an error that [Full] matches if users' files must not take more.
func (r *Reserve) AllowGrowth() error {
	if r.measure().Full() {
		return syscall.ENOSPC
	}
	return nil
}

// MakeRoom comes before a small write that must succeed. If it finds no room, that
// write reports it.
func (r *Reserve) MakeRoom() {
	if space := r.measure(); space.Size == 0 || space.Free >= roomForRecords {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if space := r.Space(); space.Free < roomForRecords {
		_ = os.Truncate(r.path(), max(space.Reserve-(roomForRecords-space.Free), 0))
	}
}

// Refill sets the reserve aside, once the disk has room for it.
func (r *Reserve) Refill() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	space := r.Space()
	if missing := space.FullReserve - space.Reserve; missing <= 0 || space.Free-missing < space.FullReserve {
		return nil
	}
	file, err := os.OpenFile(r.path(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(allocate(file, space.FullReserve), file.Close())
}
