package archive

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

var errBadPatch = fmt.Errorf("%w: its changes do not fit the checkpoint before", journal.ErrNotKept)

// worthSearching is the size from which a blob is looked for in all of the checkpoint before. A
// smaller one is stored again, and collection later drops the copy.
const worthSearching = 64 << 10

// patcher applies the cuts of a journal to a checkpoint, one after the other.
type patcher struct {
	*saver
	editor *editor
	// builder has the totals of the present state.
	builder *builder
	journal sandbox.Journal
	// ahead are the files that were read later than their cut, and so hold a later step's work.
	ahead workspace.PathSet
	// readLive are the files that were not set aside, as they were read for an earlier cut.
	readLive map[workspace.Path]*node
	// missing means that a file was not there to be read, which the journal cannot know.
	missing bool
}

// patching is one cut on its way in.
type patching struct {
	*patcher
	whole bool
	// listed are the paths of a whole cut.
	listed workspace.PathSet
	// unread are the files that came without content.
	unread map[workspace.Path]*node
	// doubtful are the files whose content is not known to be that of the cut.
	doubtful workspace.PathSet
	// reread counts what had to be read where it lies.
	reread limits
}

func (p *patcher) storeContent(h hash, data []byte) error {
	if len(data) < worthSearching && !p.shared.has(h) {
		return p.packs.add(h, data)
	}
	return p.store(h, data)
}

// share notes that the checkpoint before has these nodes' blobs.
func (p *patcher) share(nodes []*node) {
	for _, n := range nodes {
		if n.hasContent() {
			p.shared.add(n.content)
		}
	}
}

// shareChunks does the same for the chunks of a file that is being replaced, most of which tend to stay.
func (p *patcher) shareChunks(old *node) error {
	if old == nil || !old.chunked || p.packs.has.has(old.content) {
		return nil
	}
	chunks, err := p.chunks(old)
	for _, c := range chunks {
		p.shared.add(c.hash)
	}
	return unlessDamage(err)
}

// apply takes in one cut, and returns what it changed.
func (p *patcher) apply(cut journal.Cut, patch journal.Patch) (*patching, fleet.Changes, error) {
	in := &patching{
		patcher:  p,
		whole:    cut.Whole,
		listed:   workspace.PathSet{},
		unread:   map[workspace.Path]*node{},
		doubtful: workspace.PathSet{},
	}
	// The limits hold for each cut as it is read, and then for the whole.
	totals := p.builder.contents
	p.builder.contents = fleet.Contents{}
	p.builder.used = limits{}
	if err := patch.Removed(in.remove); err != nil {
		return nil, nil, err
	}
	p.builder.used = limits{}
	if err := patch.Changed(in.put); err != nil {
		return nil, nil, err
	}
	if err := in.removeUnlisted(); err != nil {
		return nil, nil, err
	}
	if err := in.readUnread(); err != nil {
		return nil, nil, err
	}
	for _, list := range p.builder.lists {
		if _, err := p.storeBlob(list); err != nil {
			return nil, nil, err
		}
	}
	p.builder.lists = nil
	before, after, err := p.editor.settle()
	if err != nil {
		return nil, nil, err
	}
	p.builder.contents = totals
	if err := p.builder.replace(before, after); err != nil {
		return nil, nil, err
	}
	return in, in.withDoubtful(compare(before, after, p.exclude), after), nil
}

func (in *patching) admit(path workspace.Path) error {
	if !isClean(path) || path == workspace.Root {
		return errBadPatch
	}
	return in.builder.count(path)
}

func (in *patching) remove(entry workspace.Entry, _ io.Reader) error {
	if err := in.admit(entry.Path); err != nil {
		return err
	}
	return in.editor.put(entry.Path, nil)
}

func (in *patching) put(entry workspace.Entry, content io.Reader) error {
	if err := in.admit(entry.Path); err != nil {
		return err
	}
	if entry.Type == workspace.TypeDir && entry.Problem == journal.Unreadable {
		return in.editor.below(entry.Path, func(n *node) { in.listed[n.Path] = true })
	}
	old, err := in.editor.before(entry.Path)
	if err != nil {
		return err
	}
	n := in.builder.describe(entry)
	in.builder.used.nameBytes += int64(len(n.Target) + len(n.Problem))
	if in.whole {
		in.listed[n.Path] = true
	}
	delete(in.unread, n.Path)
	if n.Type == workspace.TypeFile {
		if err := in.fill(n, old, content); err != nil {
			return err
		}
	}
	_, edited := in.editor.edits[n.Path]
	if !edited && in.unread[n.Path] == nil && old != nil && sameNode(old, n) {
		return nil
	}
	return in.editor.put(n.Path, n)
}

func sameNode(a, b *node) bool {
	same := *b
	same.Modified = a.Modified
	return *a == same && a.Modified.Equal(b.Modified)
}

// fill gives a file its content, or leaves it to be read where it lies.
func (in *patching) fill(n, old *node, content io.Reader) error {
	if in.ahead[n.Path] && !in.whole {
		in.doubtful[n.Path] = true
		delete(in.ahead, n.Path)
	}
	// Only in a whole cut does a stamp prove anything: any other has the file because it was written.
	if in.whole && content == nil {
		same, err := scan{stored: in.storedOrWritten}.looksSame(old, n)
		if same {
			n.takeContent(old)
		}
		if same || err != nil {
			return err
		}
	}
	if err := in.shareChunks(old); err != nil {
		return err
	}
	if content == nil {
		in.unread[n.Path] = n
		return nil
	}
	return in.builder.read(n, content)
}

func (in *patching) storedOrWritten(n *node) (bool, error) {
	if in.packs.has.has(n.content) {
		return true, nil
	}
	return in.stored(n)
}

func (in *patching) removeUnlisted() error {
	if !in.whole {
		return nil
	}
	return in.editor.all(func(n *node) {
		if !in.listed[n.Path] {
			in.editor.edits[n.Path] = nil
		}
	})
}

// readUnread takes the files that were not set aside from the workspace as it is now.
func (in *patching) readUnread() error {
	var paths []workspace.Path
	for _, path := range slices.SortedFunc(maps.Keys(in.unread), comparePaths) {
		if earlier := in.readLive[path]; earlier == nil || earlier.Modified.Before(in.unread[path].Modified) {
			paths = append(paths, path)
			delete(in.readLive, path)
		}
	}
	torn, err := in.readNow(paths)
	if err != nil {
		return err
	}
	for path, cutWith := range in.unread {
		if in.editor.edits[path] != cutWith {
			continue // The same cut has taken it away again.
		}
		now := in.readLive[path]
		old, err := in.editor.before(path)
		switch {
		case err != nil:
			return err
		case now != nil && sameTimes(now, cutWith) && !torn[path]:
			cutWith.takeContent(now)
			cutWith.Stamp = now.Stamp
		case in.whole && old != nil && old.Type == workspace.TypeFile && sameTimes(old, cutWith):
			cutWith.takeContent(old) // It was as saved, until a later step changed it.
			cutWith.Stamp = 0
		case now != nil:
			later := *now
			later.Stamp = 0
			in.editor.edits[path] = &later
			in.doubtful[path] = true
			in.ahead[path] = true
		default:
			in.editor.edits[path] = nil
			if old != nil && old.Type == workspace.TypeFile {
				in.editor.edits[path] = old
			}
			in.doubtful[path] = true
			in.missing = true
		}
	}
	return nil
}

func sameTimes(a, b *node) bool { return a.Size == b.Size && a.Modified.Equal(b.Modified) }

// readNow reads files into readLive, and returns those that changed meanwhile.
func (in *patching) readNow(paths []workspace.Path) (torn workspace.PathSet, _ error) {
	if len(paths) == 0 {
		return nil, nil
	}
	wanted := workspace.NewPathSet(paths...)
	torn = workspace.PathSet{}
	read := func(entry workspace.Entry, content io.Reader) error {
		if !wanted[entry.Path] || entry.Type != workspace.TypeFile || entry.Problem != "" {
			return nil
		}
		n := in.builder.describe(entry)
		if err := in.builder.read(n, content); err != nil {
			return err
		}
		delete(wanted, n.Path)
		in.readLive[n.Path] = n
		in.reread.entries++
		in.reread.size += n.dataSize()
		torn[n.Path] = true
		return nil
	}
	live := in.req.Source
	err := workspace.ErrCannotScan
	if live.Scanner != nil {
		err = live.Scanner.Read(in.ctx, paths)(read)
	}
	if errors.Is(err, workspace.ErrCannotScan) && in.ctx.Err() == nil {
		err = live.Only(wanted).Whole(read)
	}
	if err != nil {
		return nil, err
	}
	return torn, in.journal.Stat(in.ctx, paths)(func(entry workspace.Entry, _ io.Reader) error {
		if n := in.readLive[entry.Path]; n != nil && n.Size == entry.Size && stillDated(n, entry) {
			delete(torn, entry.Path)
		}
		return nil
	})
}

// stillDated compares dates. A provider's export may give only whole seconds, so it completes those.
func stillDated(n *node, entry workspace.Entry) bool {
	if n.Modified.Nanosecond() == 0 && n.Modified.Unix() == entry.Modified.Unix() {
		n.Modified = entry.Modified
	}
	return n.Modified.Equal(entry.Modified)
}

// withDoubtful adds the files that the cut did change, although the checkpoints cannot show it.
func (in *patching) withDoubtful(changes fleet.Changes, after []*node) fleet.Changes {
	if len(in.doubtful) == 0 || in.whole {
		return changes
	}
	unshown := maps.Clone(in.doubtful)
	for _, change := range changes {
		delete(unshown, change.Path)
	}
	for _, path := range slices.Sorted(maps.Keys(unshown)) {
		change := fleet.Change{Path: path, After: fleet.Side{Type: workspace.TypeFile}}
		if i, found := slices.BinarySearchFunc(after, path, compareNodeTo); found {
			change.Before = sideOf(after[i])
			change.After = change.Before
		}
		changes = append(changes, change)
	}
	return changes
}
