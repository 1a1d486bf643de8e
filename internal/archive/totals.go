package archive

import (
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// countIn adds a node to the entries of a checkpoint, or with a sign of -1 takes it away.
func (n *node) countIn(contents *fleet.Contents, sign int64) {
	contents.Entries += sign
	contents.NameBytes += sign * int64(len(n.Path)+len(n.Target)+len(n.Problem))
}

// replace brings the totals up to date with an edit, and refuses one that takes them past a limit.
func (b *builder) replace(before, after []*node) error {
	contents := &b.contents
	noLongerLeftOut := workspace.PathSet{}
	for _, n := range before {
		n.countIn(contents, -1)
		if n.leftOut() {
			noLongerLeftOut[n.Path] = true
			contents.LeftOutCount--
		} else if n.Type == workspace.TypeFile {
			contents.Files--
			contents.Bytes -= n.dataSize()
		}
	}
	// The list is copied, since earlier checkpoints have it too.
	contents.LeftOut = slices.DeleteFunc(slices.Clone(contents.LeftOut), func(o fleet.Omission) bool {
		return noLongerLeftOut[o.Path]
	})
	for _, n := range after {
		n.countIn(contents, 1)
		if n.leftOut() {
			b.noteOmission(n.Path, n.Problem)
		} else if n.Type == workspace.TypeFile {
			contents.Files++
			contents.Bytes += n.dataSize()
		}
	}
	contents.Format = max(contents.Format, formatOf(after))
	b.used = limits{entries: contents.Entries, nameBytes: contents.NameBytes}
	if err := b.checkUsed(); err != nil {
		return err
	}
	return b.checkRoom(0)
}
