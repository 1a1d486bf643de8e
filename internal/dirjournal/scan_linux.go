package dirjournal

import (
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

// smallIndex is the size up to which listing every folder costs a few milliseconds.
const smallIndex = 2000

var (
	errTooManyEntries = errors.New("the workspace has too many entries for a journal")
	seed              = maphash.MakeSeed()
)

// index is the workspace as it was at the last cut.
type index struct {
	// dir is the workspace's real path.
	dir     string
	exclude workspace.Exclusions
	events  events
	top     *folder
	entries int
	// unreadable counts the folders that could not be listed.
	unreadable int
}

// scan brings the index up to date, and tells what differs.
type scan struct {
	*index
	// listAll lists every folder. With reportAll, unchanged entries are told too.
	listAll   bool
	reportAll bool
	// passesOver, if set, picks paths that are left for a later scan. Known says that the index has the path.
	passesOver func(path workspace.Path, known bool) bool
	room       room
	// mapped are the files that a program can change without any trace.
	mapped workspace.PathSet

	visit   func(workspace.Entry, io.Reader) error
	removed []workspace.Path
	told    int
	// structural means that something changed which takes no write, such as a removal.
	structural bool
	// linked are the inodes of changed files that have other names.
	linked map[uint64]bool
	// fleeting means that a name came and went between two cuts.
	fleeting bool
	// again is set for the second pass. That tells only of files which are still files, since a
	// patch cannot remove what it has added.
	again bool
}

// room is what a scan may still set aside.
type room struct{ files, bytes, eachFile int64 }

func (r *room) take(size int64) bool {
	if r.files <= 0 || size > r.eachFile || size > r.bytes {
		return false
	}
	r.files--
	r.bytes -= size
	return true
}

// run is a [workspace.Tree] of the entries that differ.
func (s *scan) run(visit func(workspace.Entry, io.Reader) error) error {
	root, err := os.OpenRoot(s.dir + "/.")
	if err != nil {
		return err
	}
	defer root.Close()
	s.visit = visit
	s.linked = map[uint64]bool{}
	if err := s.folder(root, s.top); err != nil || s.listAll {
		return err
	}
	// A write through one name of a file sends no event for its others.
	suspectsAll := s.fleeting && s.entries <= smallIndex
	if !suspectsAll && len(s.linked) == 0 {
		return nil
	}
	s.top.each(func(f *folder) {
		for name, known := range f.entries {
			if f.watch != 0 && (suspectsAll || s.linked[known.inode]) {
				f.hint(name, false)
			}
		}
	})
	s.again = true
	return s.folder(root, s.top)
}

// folder looks at what is due in a folder, and then below it.
func (s *scan) folder(dir *os.Root, f *folder) error {
	unwatched := f.watch == 0 && !s.again
	if unwatched {
		// The watch comes before the listing, so that nothing falls between them.
		s.events.watch(f, s.dir+strings.TrimPrefix(string(f.path), string(workspace.Root))+"/.")
	}
	names := f.hints
	if unwatched || s.listAll {
		listed, err := list(dir)
		if err != nil {
			return s.passOverFolder(f, err)
		}
		s.setUnreadable(f, false)
		names = f.withHints(listed)
	}
	f.hints = nil
	for _, name := range slices.Sorted(maps.Keys(names)) {
		racy := f.entries[name].racy && (unwatched || s.events.lost)
		if err := s.entry(dir, f, name, names[name] || racy); err != nil {
			return err
		}
	}
	return s.descend(dir, f)
}

func list(dir *os.Root) ([]string, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(maxEntries + 1)
	switch {
	case errors.Is(err, io.EOF):
		return nil, nil
	case len(names) > maxEntries:
		return nil, errTooManyEntries
	}
	return names, err
}

// withHints returns every name that the folder has or had.
func (f *folder) withHints(listed []string) map[string]bool {
	names := make(map[string]bool, len(listed))
	for _, name := range listed {
		names[name] = false
	}
	for name := range f.entries {
		names[name] = false
	}
	maps.Copy(names, f.hints)
	return names
}

func (s *scan) descend(dir *os.Root, f *folder) error {
	due := slices.Collect(maps.Keys(f.below))
	if s.listAll {
		due = slices.Collect(maps.Values(f.folders))
	}
	slices.SortFunc(due, func(a, b *folder) int { return strings.Compare(string(a.path), string(b.path)) })
	for _, inner := range due {
		if s.passesOver != nil && s.passesOver(inner.path, true) {
			continue
		}
		if err := s.enter(dir, inner); err != nil {
			return err
		}
		if inner.needsLook() {
			inner.markAbove()
		} else {
			delete(f.below, inner)
		}
	}
	return nil
}

func (s *scan) enter(parent *os.Root, f *folder) error {
	dir, err := dirsync.OpenFolder(parent, f.path.Name())
	if err != nil {
		return s.passOverFolder(f, err)
	}
	defer dir.Close()
	return s.folder(dir, f)
}

// passOverFolder leaves a folder as the index has it, to be listed by each scan until one can.
func (s *scan) passOverFolder(f *folder, why error) error {
	vanished := errors.Is(why, fs.ErrNotExist) || errors.Is(why, syscall.ENOTDIR)
	if f.parent == nil || !vanished && !errors.Is(why, fs.ErrPermission) {
		return why
	}
	s.events.unwatch(f)
	if vanished {
		f.parent.hint(f.path.Name(), false)
	} else {
		s.setUnreadable(f, true)
	}
	if !s.reportAll {
		return nil
	}
	return s.visit(workspace.Entry{Path: f.path, Type: workspace.TypeDir, Problem: journal.Unreadable}, nil)
}

func (x *index) setUnreadable(f *folder, unreadable bool) {
	switch {
	case unreadable && !f.unreadable:
		x.unreadable++
	case !unreadable && f.unreadable:
		x.unreadable--
	}
	f.unreadable = unreadable
}

// entry compares one name with the index. With written, a file counts as changed in any case.
func (s *scan) entry(dir *os.Root, f *folder, name string, written bool) error {
	if strings.HasPrefix(name, workspace.StagedPrefix) {
		return nil
	}
	path := f.path.Child(name)
	old, known := f.entries[name]
	if s.passesOver != nil && s.passesOver(path, known) {
		f.hint(name, written)
		return nil
	}
	entry, info, err := dirsync.Describe(dir, name, path)
	switch {
	case s.again && (err != nil || !known):
		f.hint(name, written)
		return nil //nolint:nilerr // It has gone meanwhile, or is out of reach.
	case errors.Is(err, fs.ErrNotExist):
		s.fleeting = s.fleeting || !known
		s.remove(f, name)
		return nil
	case errors.Is(err, syscall.EINVAL):
		f.hint(name, written) // It has just ceased to be a link.
		return nil
	case err != nil:
		return err
	}
	now := stateOf(entry, info)
	replacesFolder := f.folders[name] != nil && (entry.Type != workspace.TypeDir || now.inode != old.inode)
	if s.again && (replacesFolder || entry.Type != workspace.TypeFile && now.sum != old.sum) {
		f.hint(name, written)
		return nil
	}
	if replacesFolder {
		s.remove(f, name)
		known = false
	}
	differs := !known || now.sum != old.sum || written && entry.Type == workspace.TypeFile
	if !differs && !s.reportAll {
		return nil
	}
	if err := s.keep(f, name, entry, now); err != nil {
		return err
	}
	s.noteLinks(old)
	s.noteLinks(now)
	writtenFile := entry.Type == workspace.TypeFile && entry.Size > 0
	newFolder := entry.Type == workspace.TypeDir && !known
	s.structural = s.structural || !writtenFile && !newFolder
	s.told++
	return s.tell(dir, entry, now)
}

func stateOf(entry workspace.Entry, info fs.FileInfo) state {
	stat := info.Sys().(*syscall.Stat_t)
	type shown struct {
		kind     workspace.EntryType
		mode     fs.FileMode
		size     int64
		modified int64
		stamp    workspace.Stamp
		target   string
	}
	all := shown{kind: entry.Type, mode: entry.Mode, size: entry.Size, stamp: entry.Stamp, target: entry.Target}
	now := state{inode: stat.Ino}
	if entry.Type == workspace.TypeFile {
		all.modified = entry.Modified.UnixNano()
		now.linked = stat.Nlink > 1
		now.racy = !dirsync.Settled(time.Unix(stat.Ctim.Unix()))
	}
	now.sum = maphash.Comparable(seed, all)
	return now
}

func (s *scan) noteLinks(of state) {
	if of.linked {
		s.linked[of.inode] = true
	}
}

// keep puts an entry in the index. A new folder is listed when the scan goes down.
func (s *scan) keep(f *folder, name string, entry workspace.Entry, now state) error {
	old, known := f.entries[name]
	if !known {
		s.entries++
	}
	if s.entries > maxEntries {
		return errTooManyEntries
	}
	if f.entries == nil {
		f.entries = map[string]state{}
	}
	f.entries[name] = now
	saved := entry.Type == workspace.TypeDir && entry.Problem == "" && s.exclude.Match(entry.Path) == ""
	if !saved {
		return nil
	}
	if f.folders == nil {
		f.folders = map[string]*folder{}
	}
	if f.folders[name] == nil {
		f.folders[name] = &folder{parent: f, path: entry.Path}
	}
	if now.sum != old.sum { // A change of its mode may have made it unreadable.
		s.events.unwatch(f.folders[name])
		f.folders[name].markAbove()
	}
	return nil
}

// remove takes a name out of the index, with all that it held.
func (s *scan) remove(f *folder, name string) {
	old, known := f.entries[name]
	if !known {
		return
	}
	s.noteLinks(old)
	delete(f.entries, name)
	s.entries--
	s.structural = true
	s.removed = append(s.removed, f.path.Child(name))
	inner := f.folders[name]
	if inner == nil {
		return
	}
	delete(f.folders, name)
	delete(f.below, inner)
	inner.each(func(gone *folder) {
		s.events.unwatch(gone)
		s.setUnreadable(gone, false)
		s.entries -= len(gone.entries)
		for _, old := range gone.entries {
			s.noteLinks(old)
		}
	})
}

// tell passes an entry on, with its content if there is room for that.
func (s *scan) tell(dir *os.Root, entry workspace.Entry, now state) error {
	if now.racy || s.mapped[entry.Path] {
		entry.Stamp = 0
	}
	if entry.Type != workspace.TypeFile || entry.Problem != "" {
		return s.visit(entry, nil)
	}
	if entry.Size == 0 {
		return s.visit(entry, strings.NewReader(""))
	}
	if !s.room.take(entry.Size) {
		return s.visit(entry, nil)
	}
	// This neither blocks nor leaves the folder, whatever the file has just become.
	file, err := dir.OpenFile(entry.Path.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return s.visit(entry, nil)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return s.visit(entry, nil)
	}
	return s.visit(entry, dirsync.Content(file, entry))
}
