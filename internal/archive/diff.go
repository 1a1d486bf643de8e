package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"iter"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Diff reads only the pages that the two do not share.
func (s session) Diff(ctx context.Context, from, to fleet.Checkpoint) (fleet.Changes, error) {
	r := s.reader(ctx)
	defer r.Close()
	var sides [2][]*node
	for i, pair := range [][2]fleet.Checkpoint{{from, to}, {to, from}} {
		var err error
		if isZip(from) || isZip(to) {
			sides[i], err = r.nodesOf(pair[0])
		} else {
			sides[i], err = r.nodesApart(pair[0], pair[1])
		}
		if err != nil {
			return nil, err
		}
	}
	for i := range sides {
		var err error
		if sides[i], err = r.rehash(sides[i], sides[1-i]); err != nil {
			return nil, err
		}
	}
	return compare(sides[0], sides[1], s.exclude), nil
}

func (s session) DiffLive(ctx context.Context, from, latest fleet.Checkpoint, live workspace.Source) (fleet.Changes, error) {
	r := s.reader(ctx)
	defer r.Close()
	before, err := r.nodesOf(from)
	if err != nil {
		return nil, err
	}
	stamps := before
	if latest.ID != from.ID && !isZip(latest) {
		if stamps, err = r.manifest(latest); unlessDamage(err) != nil {
			return nil, err
		}
	}
	b, err := r.scan(live, scan{before: stamps, comparing: true, compared: before})
	if err != nil {
		return nil, err
	}
	// A file that was not read has the hash of the latest checkpoint, which may be in format 2.
	now, err := r.rehash(b.nodes, before)
	if err != nil {
		return nil, err
	}
	if before, err = r.rehash(before, now); err != nil {
		return nil, err
	}
	return compare(before, now, s.exclude), nil
}

// rehash returns nodes that can be compared with others. Format 2 listed each chunk of
// a hole, so it gave a file with a hole another hash than that file has now.
func (r *reader) rehash(nodes, others []*node) ([]*node, error) {
	all := make([]*node, 0, len(nodes))
	for n, other := range pairs(nodes, others) {
		if n == nil {
			continue
		}
		maybeSame := other != nil && n.Size == other.Size && n.content != other.content && other.holes > 0
		if maybeSame && n.chunked && n.holes == 0 && r.index != nil && r.index.has(n.content) {
			chunks, err := r.chunks(n)
			if unlessDamage(err) != nil {
				return nil, err
			}
			n = &node{Entry: n.Entry, content: sha256.Sum256(chunks.encode())}
		}
		all = append(all, n)
	}
	return all, nil
}

func isZip(checkpoint fleet.Checkpoint) bool {
	return checkpoint.ID != "" && checkpoint.Format < fleet.FormatPacked
}

// nodesOf must read all of a zip, which holds no hashes.
func (r *reader) nodesOf(checkpoint fleet.Checkpoint) ([]*node, error) {
	if !isZip(checkpoint) {
		return r.manifest(checkpoint)
	}
	b := r.builder(r.ctx, nil)
	if err := b.readWhole(r.zipTree(r.ctx, checkpoint)); err != nil {
		return nil, err
	}
	// A zip's record does not say which were folders, so nothing below any of them is compared.
	for _, omission := range checkpoint.LeftOut {
		if b.whyMisplaced(omission.Path) == "" {
			b.nodes = append(b.nodes, &node{Entry: workspace.Entry{Path: omission.Path, Type: workspace.TypeDir, Problem: omission.Why}})
		}
	}
	slices.SortFunc(b.nodes, compareNodes)
	return b.nodes, nil
}

// nodesApart returns the nodes in those of a checkpoint's pages that the other lacks.
func (r *reader) nodesApart(checkpoint, other fleet.Checkpoint) ([]*node, error) {
	pages, err := r.root(checkpoint)
	if err != nil {
		return nil, err
	}
	others, err := r.root(other)
	if err != nil {
		return nil, err
	}
	shared := hashSet{}
	for _, page := range others {
		shared.add(page.hash)
	}
	return r.nodes(slices.DeleteFunc(pages, func(page pageRef) bool { return shared.has(page.hash) })...)
}

// pairs yields the nodes of two manifests by path, with nil where one has none.
func pairs(before, after []*node) iter.Seq2[*node, *node] {
	return func(yield func(*node, *node) bool) {
		for len(before)+len(after) > 0 {
			var old, now *node
			order := len(after) - len(before)
			if len(before) > 0 && len(after) > 0 {
				order = compareNodes(before[0], after[0])
			}
			if order <= 0 {
				old, before = before[0], before[1:]
			}
			if order >= 0 {
				now, after = after[0], after[1:]
			}
			if !yield(old, now) {
				return
			}
		}
	}
}

// compare says nothing of a folder that is excluded now, or that either side left out.
func compare(before, after []*node, exclude workspace.Exclusions) (changes fleet.Changes) {
	ignored, holdsLeftOut := workspace.PathSet{}, workspace.PathSet{}
	unknown := func(n *node) bool {
		return n != nil && n.Type == workspace.TypeDir && (n.leftOut() || exclude.Match(n.Path) != "")
	}
	for old, now := range pairs(before, after) {
		change := fleet.Change{Path: cmp.Or(old, now).Path, Before: sideOf(old), After: sideOf(now)}
		if unknown(old) || unknown(now) {
			ignored[change.Path] = true
		}
		if ignored[change.Path] || change.Before.Type == "" && change.After.Type == "" {
			holdsLeftOut.AddParents(change.Path)
		}
		differs := change.Before != change.After || change.Before.Type == workspace.TypeFile && old.content != now.content
		if differs && !ignored.Covers(change.Path) {
			changes = append(changes, change)
		}
	}
	for i, change := range changes {
		changes[i].HoldsLeftOut = holdsLeftOut[change.Path]
	}
	return changes
}

func sideOf(n *node) fleet.Side {
	if n == nil || n.leftOut() {
		return fleet.Side{}
	}
	return fleet.Side{Type: n.Type, Size: n.Size, Mode: n.Mode, Target: n.Target}
}
