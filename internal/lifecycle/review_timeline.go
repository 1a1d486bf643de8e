package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

const (
	markEvery = 2 * time.Second
	// longSilence is well above a restart or an upgrade.
	longSilence = 15 * time.Minute
)

// timeline notices a database that has gone back in time. The database counts
// steps, and a mark beside the archives follows it. Since the database always
// moves first, one that is behind the mark has been restored.
type timeline struct {
	*core
	// marked is the latest step that this process has seen in the mark, and 0 before it has looked.
	marked  atomic.Int64
	started atomic.Bool
}

// goneBack says why the database cannot be the latest, or "".
func goneBack(in fleet.Installation, mark fleet.Mark) string {
	switch {
	case in.Created.After(mark.Created) && in.Step == 0:
		return "" // A new database has decided nothing that it could regret.
	case mark.Copied:
		return "The data folder was put back from a copy, or moved."
	case in.Step < mark.Step:
		return "The database is older than the one that last used this archive storage."
	}
	return ""
}

// advance compares the database with the mark, and then moves both on.
func (t *timeline) advance(ctx context.Context, suspicion string) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	return withLease(ctx, t.store.Lease, "mark", func(ctx context.Context, lease fleet.Lease) error {
		mark, err := t.archiver.ReadMark(ctx, t.deployment)
		if err != nil {
			return fmt.Errorf("check that the database is the latest: %w", err)
		}
		mark.Step = max(mark.Step, t.marked.Load())
		seq, err := t.store.LastSeq(ctx)
		if err != nil {
			return err
		}
		in, err := t.store.Installation(ctx)
		if err != nil {
			return err
		}
		if why := goneBack(in, mark); why != "" {
			suspicion = why
			// Before the step moves on, so that a crash in between does not skip this.
			if err := t.settleAfterRestore(ctx); err != nil {
				return err
			}
		}
		_, err = t.commit(ctx, lease, fleet.SessionKey{}, bySystem(), func(c *change) error {
			in = c.installation()
			if why := goneBack(in, mark); why != "" {
				suspicion = why
			}
			if suspicion != "" {
				in.Review, in.CheckErasures = fleet.Review{Since: c.now, Why: suspicion}, true
				c.emit(fleet.Event{Type: fleet.EventReviewOpened, Detail: lowerFirst(suspicion)})
			}
			in.Step, in.MarkedSeq = max(in.Step, mark.Step)+1, seq
			return c.tx.PutInstallation(in)
		})
		if err != nil {
			return err
		}
		if suspicion != "" {
			t.log.Warn("deletions are held until an admin releases them on the overview", "why", suspicion)
		}
		t.marked.Store(in.Step)
		// Storage that takes no writes must not stop the deletions that would free it.
		if err := t.archiver.WriteMark(ctx, t.deployment, fleet.Mark{Created: in.Created, Step: in.Step}); err != nil && ctx.Err() == nil {
			t.log.Warn("could not write the mark by which a restored database is noticed", "error", err)
		}
		return nil
	})
}

// follow advances if anything has happened since the last mark.
func (t *timeline) follow(ctx context.Context) error {
	seq, seqErr := t.store.LastSeq(ctx)
	in, err := t.store.Installation(ctx)
	if err := errors.Join(seqErr, err); err != nil {
		return err
	}
	if marked := t.marked.Load(); marked > 0 && in.Step >= marked && in.MarkedSeq == seq {
		t.marked.CompareAndSwap(marked, in.Step)
		return nil
	}
	return t.advance(ctx, "")
}

// protect marks a decision that saves files, such as a cancel, before it is
// answered. If that is slow or fails, follow catches up.
func (t *timeline) protect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, markEvery)
	defer cancel()
	_ = t.detached(ctx, func(ctx context.Context) error { return t.advance(ctx, "") })
}

// checkAtStart also covers a snapshot of the whole disk, which takes the mark back
// unseen. That looks like a server that was off for long.
func (t *timeline) checkAtStart(ctx context.Context) error {
	if t.started.Swap(true) {
		return nil
	}
	healths, err := t.store.Healths(ctx)
	if err != nil {
		return err
	}
	silent := len(healths) > 0 && !slices.ContainsFunc(healths, func(h fleet.Health) bool {
		return t.now().Sub(h.Checked) < longSilence+t.policy().ScanEvery
	})
	suspicion := ""
	err = each(t.store.UnfinishedPlans(ctx), func(plan fleet.Plan) {
		if silent && plan.Action.NeedsTrust() {
			suspicion = "The server was off for long, or its disk was restored, in the middle of a plan."
		}
	})
	if err != nil {
		return err
	}
	return t.advance(ctx, suspicion)
}

// review returns the review in force. Every path that deletes asks for it first.
func (t *timeline) review(ctx context.Context) (fleet.Review, error) {
	marked := t.marked.Load()
	in, err := t.store.Installation(ctx)
	if err == nil && (marked == 0 || in.Step < marked) {
		if err = t.advance(ctx, ""); err == nil {
			in, err = t.store.Installation(ctx)
		}
	}
	return in.Review, err
}

// allowDeleting returns errUnderReview while a review is open.
func (t *timeline) allowDeleting(ctx context.Context) error {
	review, err := t.review(ctx)
	if err == nil && review.Open() {
		return errUnderReview
	}
	return err
}
