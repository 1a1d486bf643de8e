package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/workspace"
)

// A whole cut that had to read this much is kept although nothing changed, for the stamps that spare the next one that.
const worthStampsFiles, worthStampsBytes = 256, 8 << 20

func (s session) SaveCuts(ctx context.Context, req fleet.CutsRequest) (saved fleet.SavedCuts, _ error) {
	last := req.Last
	last.Parent = req.Base.ID
	whole := fleet.SaveRequest{Checkpoint: last, Source: req.Live, Ready: []fleet.Checkpoint{req.Base}}
	sv, err := s.saver(ctx, whole)
	if err != nil {
		return saved, err
	}
	defer sv.Close()
	if saved, err = sv.writeCuts(req); err != nil {
		sv.discard()
		return fleet.SavedCuts{}, err
	}
	all := saved.Checkpoints()
	if len(all) == 0 {
		sv.discard()
		return saved, nil
	}
	// One record holds them all, so that a busy turn takes few objects.
	r := recordOf(*all[len(all)-1], req.Owner)
	for _, earlier := range all[:len(all)-1] {
		r.Earlier = append(r.Earlier, recordOf(*earlier, fleet.Owner{}))
	}
	data := seal(r)
	all[len(all)-1].Size += int64(len(data))
	if err := s.put(ctx, string(last.ID)+recordSuffix, data); err != nil {
		return fleet.SavedCuts{}, err
	}
	s.indexWritten(ctx, sv.index, sv.packs.written)
	return saved, nil
}

func (sv *saver) writeCuts(req fleet.CutsRequest) (saved fleet.SavedCuts, _ error) {
	p, err := sv.patcher(req)
	if err != nil {
		return saved, err
	}
	parent := req.Base.ID
	var charged int64
	err = req.Journal.Read(sv.ctx, req.Listing, func(cut journal.Cut, patch journal.Patch) error {
		in, changes, err := p.apply(cut, patch)
		if err != nil {
			return err
		}
		result := fleet.SavedCut{Cut: cut, Changes: changes}
		worthStamps := cut.Whole && (in.reread.entries >= worthStampsFiles || in.reread.size >= worthStampsBytes)
		if len(changes) > 0 || worthStamps {
			contents, err := p.writeState(changes)
			if err != nil {
				return err
			}
			contents.Changing = len(in.doubtful) > 0
			contents.Size = sv.packs.taken() - charged
			charged += contents.Size

			result.Checkpoint = req.Describe(cut)
			result.Checkpoint.ID = req.Last.ID.Earlier(len(saved.Cuts))
			result.Checkpoint.Parent = parent
			result.Checkpoint.Contents = contents
			if contents.Changing {
				result.Checkpoint.Doubt = cmp.Or(result.Checkpoint.Doubt, fleet.DoubtTooLarge)
			}
			parent = result.Checkpoint.ID
		}
		saved.Cuts = append(saved.Cuts, result)
		return nil
	})
	if err != nil {
		return saved, err
	}
	saved.Ahead = slices.Sorted(maps.Keys(p.ahead))
	saved.Missing = p.missing
	all := saved.Checkpoints()
	if len(all) == 0 {
		return saved, nil
	}
	all[len(all)-1].ID = req.Last.ID
	return saved, cmp.Or(sv.packs.finish(), sv.ctx.Err())
}

func (sv *saver) patcher(req fleet.CutsRequest) (_ *patcher, err error) {
	if isZip(req.Base) {
		return nil, errBadPatch
	}
	// Listing the store is what would make a long history slow. A whole cut needs it, to see that nothing was lost.
	if sv.index == nil || slices.ContainsFunc(req.Listing.Cuts, func(cut journal.Cut) bool { return cut.Whole }) {
		if sv.index, err = sv.currentIndex(sv.ctx); err != nil {
			return nil, err
		}
	}
	p := &patcher{
		saver:    sv,
		journal:  req.Journal,
		ahead:    workspace.NewPathSet(req.Ahead...),
		readLive: map[workspace.Path]*node{},
	}
	p.builder = sv.builder(sv.ctx, p.storeContent)
	p.builder.contents = req.Base.Contents
	if p.editor, err = newEditor(sv.reader, req.Base, p.share); err != nil {
		return nil, err
	}
	if req.Base.Entries > 0 {
		return p, nil
	}
	// An earlier release did not count them.
	return p, p.editor.all(func(n *node) { n.countIn(&p.builder.contents, 1) })
}

// writeState stores the manifest as it is now.
func (p *patcher) writeState(changes fleet.Changes) (fleet.Contents, error) {
	contents := p.builder.contents
	contents.Format = max(contents.Format, fleet.FormatPacked)
	contents.Changes = changes.Count()
	root, err := p.editor.write(contents.Format, p.storeManifest)
	contents.SHA256 = root.String()
	return contents, err
}

func (p *patcher) storeManifest(data []byte) (hash, error) {
	h := hashOf(data)
	return h, p.packs.add(h, data)
}
