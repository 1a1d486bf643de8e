package archive

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Verify reads every byte of some of a session's checkpoints, and what they share
// only once. It reports each with its damage, or nil. One that is deleted meanwhile
// is passed over. An error means that the storage could not be read.
func (a *Archiver) Verify(ctx context.Context, deployment fleet.Deployment, stored fleet.StoredSession, report func(fleet.CheckpointID, error)) error {
	s := a.session(deployment, stored.Key)
	s.ownHeaders = true
	r, good := s.reader(ctx), hashSet{}
	defer r.Close()
	for _, id := range slices.Sorted(slices.Values(stored.Checkpoints)) {
		found, err := s.readRecord(ctx, id)
		for _, checkpoint := range found.checkpoints() {
			if err == nil {
				err = r.verifyEither(checkpoint, good)
			}
		}
		if isDamage(err) {
			if _, again := s.readRecord(ctx, id); errors.Is(again, ErrMissing) {
				continue
			}
		} else if err != nil && !errors.Is(err, errTooNew) {
			return err
		}
		report(id, err)
	}
	return nil
}

// VerifyRow reads every byte of a checkpoint as the database has it.
func (a *Archiver) VerifyRow(ctx context.Context, deployment fleet.Deployment, row fleet.Checkpoint) error {
	r := a.session(deployment, row.Session).reader(ctx)
	defer r.Close()
	if _, err := r.readRecord(ctx, row.ID.Record()); err != nil && !row.Ownerless {
		return err
	}
	return r.verifyEither(row, hashSet{})
}

func (r *reader) verifyEither(checkpoint fleet.Checkpoint, good hashSet) error {
	if !isZip(checkpoint) {
		return r.verify(checkpoint, good)
	}
	return r.zipTree(r.ctx, checkpoint)(func(_ workspace.Entry, content io.Reader) (err error) {
		if content != nil {
			_, err = io.Copy(io.Discard, content)
		}
		return err
	})
}
