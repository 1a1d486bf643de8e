package archive

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// Collection needs no lock to be safe, however long it stalls:
//
//   - It deletes only objects that it listed before it read the rows. A save commits
//     its row before it writes, so every such object's writer is among the rows, or over.
//   - A save relies only on blobs of ready checkpoints. So a blob that none needed
//     when the rows were read is never needed from that pack again.
//   - It deletes a pack with a needed blob only after it has itself written a new copy.

const (
	// A pack is rewritten once a quarter of it is waste, and small ones once there are many.
	wasteShare           = 4
	smallPack, manySmall = packSize / 8, 16
	repackPrefix         = "repack-"
)

// collection is one run of Collect.
type collection struct {
	*reader
	objects []Object
	rows    map[fleet.CheckpointID]fleet.Checkpoint
	// purged is when the latest purge that is under way was asked for.
	purged time.Time
	kept   []fleet.Checkpoint
	// inDoubt means that a checkpoint cannot be read, so nobody knows what it needs.
	inDoubt bool
}

func (s session) Collect(ctx context.Context, rows func() ([]fleet.Checkpoint, error)) (map[fleet.CheckpointID]int64, error) {
	objects, err := s.objects(ctx)
	if err != nil {
		return nil, err
	}
	all, err := rows()
	if err != nil {
		return nil, err
	}
	c := &collection{reader: s.reader(ctx), objects: objects, rows: map[fleet.CheckpointID]fleet.Checkpoint{}}
	defer c.Close()
	// Records go first, so that a checkpoint which has one is whole.
	if err := c.removeRecords(all); err != nil {
		return nil, err
	}
	if len(c.kept) == 0 && !c.inDoubt {
		return nil, c.removeAll()
	}
	sizes, err := c.removeBlobs()
	if _, indexed := findStoredIndex(objects); indexed && err == nil {
		err = s.trimStoredIndex(ctx)
	}
	return sizes, err
}

func (c *collection) removeRecords(rows []fleet.Checkpoint) error {
	var zips, records []string
	thinned := map[fleet.CheckpointID][]fleet.CheckpointID{}
	drop := func(checkpoint fleet.Checkpoint) {
		if isZip(checkpoint) && ident.Check("checkpoint id", string(checkpoint.ID)) == nil {
			zips = append(zips, zipName(checkpoint.ID)+partialSuffix, zipName(checkpoint.ID))
			c.zips.forget(string(checkpoint.ID))
		}
	}
	for _, row := range slices.Backward(rows) {
		switch c.rows[row.ID] = row; {
		case row.Cause == fleet.CausePurge:
			c.purged = row.Created
		case row.Dropped:
			drop(row)
			thinned[row.ID.Record()] = append(thinned[row.ID.Record()], row.ID)
		case row.Ready:
			c.kept = append(c.kept, row)
		}
	}
	for _, object := range c.objects {
		row, known := c.rows[writerOf(object.Name)]
		switch {
		case !strings.HasSuffix(object.Name, recordSuffix):
			continue
		case row.Dropped:
			records = append(records, object.Name)
			continue
		case row.Ready:
			if err := c.removeEarlier(row.ID, thinned[row.ID]); err != nil {
				return err
			}
			continue
		}
		// The database may be an old one, so what it has not heard of is kept.
		switch r, err := c.readRecord(c.ctx, writerOf(object.Name)); {
		case errors.Is(err, ErrMissing):
		case unlessDamage(err) != nil:
			return err
		case !known && !c.purged.IsZero() && !r.Created.After(c.purged):
			drop(r.checkpoint())
			records = append(records, object.Name)
		case err != nil:
			c.inDoubt = true
		default:
			c.kept = append(c.kept, r.checkpoints()...)
		}
	}
	if len(zips) > 0 {
		if err := c.storage.Remove(c.ctx, zips...); err != nil {
			return err
		}
	}
	return c.remove(c.ctx, records...)
}

// removeEarlier takes some of the earlier checkpoints out of a record that stays.
func (c *collection) removeEarlier(id fleet.CheckpointID, dropped []fleet.CheckpointID) error {
	if len(dropped) == 0 {
		return nil
	}
	r, err := c.readRecord(c.ctx, id)
	if err != nil {
		return unlessDamage(err)
	}
	r.Earlier = slices.DeleteFunc(r.Earlier, func(earlier record) bool { return slices.Contains(dropped, earlier.ID) })
	return c.rewrite(c.ctx, c.path(string(id)+recordSuffix), func(w io.Writer) error {
		_, err := usingReserve(w).Write(seal(r))
		return err
	})
}

// settled returns the objects that were listed, but for records and those of a save under way.
func (c *collection) settled() []Object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(object Object) bool {
		row, known := c.rows[writerOf(object.Name)]
		return known && row.Saving() || strings.HasSuffix(object.Name, recordSuffix)
	})
}

func (c *collection) removeAll() error {
	var names []string
	for _, object := range c.settled() {
		names = append(names, object.Name)
	}
	c.indexes.forget(c.dir)
	return c.remove(c.ctx, names...)
}

// removeBlobs deletes none while a checkpoint is damaged, so that it can still be mended.
func (c *collection) removeBlobs() (sizes map[fleet.CheckpointID]int64, err error) {
	listed, err := c.indexOf(c.ctx, c.objects)
	if err != nil || c.inDoubt {
		return nil, err
	}
	c.index = listed
	needed, sizes, err := c.measure()
	if err != nil {
		return nil, unless(isDamage(err) || errs.CodeOf(err) == errs.CodeUnsupported, err)
	}
	var unneeded []string
	var wasteful, small []*pack
	settled := map[Object]bool{}
	for _, object := range c.settled() {
		if settled[object] = true; strings.HasSuffix(object.Name, partialSuffix) {
			unneeded = append(unneeded, object.Name)
		}
	}
	for _, p := range listed.packs {
		switch used, once := listed.use(p, needed); {
		case !settled[p.Object] || p.blobs == nil:
		case used == 0:
			unneeded = append(unneeded, p.Name)
		case p.Size-once > p.Size/wasteShare:
			wasteful = append(wasteful, p)
		case p.Size < smallPack:
			small = append(small, p)
		}
	}
	if err := c.remove(c.ctx, unneeded...); err != nil {
		return nil, err
	}
	if len(small) >= manySmall {
		wasteful = append(wasteful, small...)
	}
	err = c.repack(wasteful, needed)
	return sizes, unless(isDamage(err) || errs.CodeOf(err) == errs.CodeDiskFull, err)
}

func unless(excused bool, err error) error {
	if excused {
		return nil
	}
	return err
}

// measure charges each blob to the oldest checkpoint that needs it.
func (c *collection) measure() (hashSet, map[fleet.CheckpointID]int64, error) {
	reached, sizes, recordSizes := newReach(), map[fleet.CheckpointID]int64{}, map[string]int64{}
	for _, object := range c.objects {
		recordSizes[object.Name] = object.Size
	}
	slices.SortStableFunc(c.kept, byAge)
	for _, checkpoint := range c.kept {
		size := recordSizes[string(checkpoint.ID)+recordSuffix]
		err := reached.add(c.reader, checkpoint, func(h hash) {
			if at, found := c.index.find(h); found {
				size += c.index.blob(at).size()
			}
		})
		if err != nil {
			return nil, nil, err
		}
		if !isZip(checkpoint) {
			sizes[checkpoint.ID] = size
		}
	}
	return reached.blobs, sizes, nil
}

// use returns the bytes of a pack that are needed, and those of them that no other pack has.
func (x *index) use(p *pack, needed hashSet) (used, once int64) {
	for _, blob := range p.blobs {
		if needed.has(blob.hash) {
			if used += blob.size(); x.others[blob.hash] == nil {
				once += blob.size()
			}
		}
	}
	return used, once
}

// repack leaves its own packs after a failure, as waste for the next collection.
func (c *collection) repack(packs []*pack, needed hashSet) error {
	w := c.packWriter(c.ctx, ident.New[fleet.CheckpointID](repackPrefix))
	defer w.storing.Wait() //nolint:errcheck // finish reports it.
	var names []string
	var data []byte
	for _, p := range packs {
		for _, blob := range p.blobs {
			if !needed.has(blob.hash) || w.has.has(blob.hash) {
				continue
			}
			var err error
			if data, err = c.blob(data, blob.hash, p.Name); err == nil {
				err = w.addPacked(blob.hash, c.packed)
			}
			if err != nil {
				return err
			}
		}
		names = append(names, p.Name)
	}
	if err := w.finish(); err != nil {
		return err
	}
	return c.remove(c.ctx, names...)
}
