package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

const (
	MarkEvery = 2 * time.Second
	// markPatience is how long a decision that protects files waits to be marked.
	markPatience = 10 * time.Second
	// longSilence is well above a restart or an upgrade.
	longSilence = 15 * time.Minute
)

// RollbackGuard notices a database that has gone back in time. The database counts
// steps, and a mark beside the checkpoints follows it. Since the database always
// moves first, one that is behind the mark has been restored.
type RollbackGuard struct {
	db              *DB
	settings        *settings.Current
	jobs            *background.Runner
	checkpointStore CheckpointStore
	deployment      fleet.Deployment
	log             *slog.Logger
	now             func() time.Time

	// step is the latest that this process has seen, and 0 before it has compared the two.
	step atomic.Int64
	// unwritten means that the store has not taken the latest mark.
	unwritten atomic.Bool
	doubted   atomic.Pointer[doubt]

	begun atomic.Bool
	// checked is closed once the check at the start has ended, well or not.
	checked chan struct{}
}

// doubt is how far the database may be behind the store.
type doubt struct {
	// unread means that any session may be behind. Otherwise only whole sessions are missing.
	unread bool
	since  time.Time
	read   sync.Map
}

func (d *doubt) isRead(key fleet.SessionKey) bool {
	_, read := d.read.Load(key)
	return read
}

func (d *doubt) markRead(key fleet.SessionKey) {
	if d.unread {
		d.read.Store(key, true)
	}
}

// Note keeps what the database says of itself at hand, for calls that must not wait for a query.
func (g *RollbackGuard) Note(in fleet.Installation) {
	old := g.doubted.Load()
	switch {
	case !in.StoreUnread && len(in.Missing) == 0:
		g.doubted.Store(nil)
	case old == nil || old.unread != in.StoreUnread || !old.since.Equal(in.Review.Since):
		g.doubted.Store(&doubt{unread: in.StoreUnread, since: in.Review.Since})
	}
}

// doubt returns nil if the database is taken to know all that the store does.
func (g *RollbackGuard) doubt(ctx context.Context) *doubt {
	select {
	case <-g.checked:
	default:
		ctx, cancel := context.WithTimeout(ctx, storeWait)
		defer cancel()
		_ = g.CheckAtStart(ctx) // A store that is down must not stop every session.
	}
	return g.doubted.Load()
}

// neverCompared reports whether the database is new, and the store has not yet said if it had another.
func (g *RollbackGuard) neverCompared(ctx context.Context) bool {
	if g.step.Load() > 0 {
		return false
	}
	in, err := g.db.Installation(ctx)
	return err != nil || in.Step == 0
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

// errMarkRefused wraps the failure of a step that the database has taken, and the store has not.
var errMarkRefused = errors.New("write the mark by which a restored database is noticed")

// advance compares the database with the mark, and then moves both on. Callers who
// queue share one write: it does nothing if a step that began after the call is marked.
func (g *RollbackGuard) advance(ctx context.Context, suspicion string) error {
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	asked, err := g.db.Installation(ctx)
	if err != nil {
		return err
	}
	return withLease(ctx, g.db.store.Lease, "mark", func(ctx context.Context, lease fleet.Lease) error {
		mark, err := g.checkpointStore.ReadMark(ctx, g.deployment)
		if err != nil {
			return fmt.Errorf("check that the database is the latest: %w", err)
		}
		stored := mark.Step
		mark.Step = max(mark.Step, g.step.Load())
		in, err := g.db.Installation(ctx)
		if err != nil {
			return err
		}
		why := goneBack(in, mark)
		if why == "" && suspicion == "" && stored == in.Step && stored > asked.Step && in.UnsharedSuspensions == 0 {
			g.step.Store(in.Step)
			g.Note(in)
			return nil
		}
		if why != "" {
			// This comes before the step moves on, so that a crash in between does not skip it.
			if err := g.settleAfterRestore(ctx); err != nil {
				return err
			}
		}
		if why != "" || in.Step == 0 || in.UnsharedSuspensions > 0 {
			if err := g.takeInSuspensions(ctx, lease); err != nil {
				return err
			}
		}
		if why != "" || in.Step == 0 || in.UnsharedTemplates > 0 {
			if err := g.takeInTemplates(ctx, lease); err != nil {
				return err
			}
		}
		var unshared error
		if in.UnsharedTemplates > 0 {
			unshared = g.shareTemplates(ctx, lease, in.UnsharedTemplates)
		}
		if in.UnsharedSuspensions > 0 {
			unshared = cmp.Or(g.shareSuspensions(ctx, lease, in.UnsharedSuspensions), unshared)
		}
		if in, err = g.takeStep(ctx, lease, in, mark, suspicion); err != nil {
			return err
		}
		err = cmp.Or(g.checkpointStore.WriteMark(ctx, g.deployment, fleet.Mark{Created: in.Created, Step: in.Step}), unshared)
		g.unwritten.Store(err != nil)
		if err != nil {
			return fmt.Errorf("%w: %w", errMarkRefused, err)
		}
		return nil
	})
}

func (g *RollbackGuard) takeStep(
	ctx context.Context,
	lease fleet.Lease,
	in fleet.Installation,
	mark fleet.Mark,
	suspicion string,
) (fleet.Installation, error) {
	seq, err := g.db.LastSeq(ctx)
	if err != nil {
		return in, err
	}
	succeeds := false
	if in.Step == 0 {
		if succeeds, err = g.storeWasUsed(ctx, mark); err != nil {
			return in, err
		}
	}
	_, err = g.db.commitUnder(ctx, lease, fleet.SessionKey{}, fleet.BySystem(), func(c *change) error {
		in = c.Installation()
		if why := goneBack(in, mark); why != "" {
			suspicion = why
		}
		if suspicion != "" {
			in.Review = fleet.Review{Since: c.now, Why: suspicion}
			c.Emit(fleet.Event{Type: fleet.EventReviewOpened, Detail: phrase.LowerFirst(suspicion)})
		}
		in.StoreUnread = in.StoreUnread || suspicion != "" || succeeds
		in.Step = max(in.Step, mark.Step) + 1
		in.MarkedSeq = seq
		return c.tx.PutInstallation(in)
	})
	if err != nil {
		return in, err
	}
	if suspicion != "" {
		g.log.Warn("deletions are held until an admin releases them on the overview", "why", suspicion)
	}
	g.Note(in)
	g.step.Store(in.Step)
	return in, nil
}

// storeWasUsed reports whether a new database takes over from another. The mark may not have been copied with the store.
func (g *RollbackGuard) storeWasUsed(ctx context.Context, mark fleet.Mark) (bool, error) {
	if mark.Step > 0 {
		return true, nil
	}
	for _, err := range g.checkpointStore.Sessions(ctx, g.deployment, "") {
		return err == nil, err
	}
	return false, nil
}

// Compare is advance for a caller who only needs to know. Storage that takes no writes
// must not stop the deletions that would free it.
func (g *RollbackGuard) Compare(ctx context.Context, suspicion string) error {
	if err := g.advance(ctx, suspicion); !errors.Is(err, errMarkRefused) {
		return err
	}
	return nil
}

// Follow advances if anything has happened since the last mark, or the store refused that.
func (g *RollbackGuard) Follow(ctx context.Context) error {
	seq, err := g.db.LastSeq(ctx)
	if err != nil {
		return err
	}
	in, err := g.db.Installation(ctx)
	if err != nil {
		return err
	}
	step := g.step.Load()
	if step == 0 || in.Step < step || in.MarkedSeq != seq || g.unwritten.Load() || in.UnsharedSuspensions+in.UnsharedTemplates > 0 {
		return g.advance(ctx, "")
	}
	g.step.CompareAndSwap(step, in.Step)
	g.Note(in)
	return nil
}

// WriteMark makes every backup from before now known to be old. If it fails, Follow keeps trying.
func (g *RollbackGuard) WriteMark(ctx context.Context) error {
	return g.insist(ctx, func(ctx context.Context) error { return g.advance(ctx, "") })
}

// insist tries a write to the store again for a while, since a bucket may refuse one that comes too soon.
func (g *RollbackGuard) insist(ctx context.Context, write func(context.Context) error) (failure error) {
	ctx, cancel := context.WithTimeout(ctx, markPatience)
	defer cancel()
	for try := range 3 {
		if try > 0 && background.Sleep(ctx, time.Duration(try)*time.Second) != nil {
			break
		}
		failure = g.jobs.Detached(ctx, write)
		if failure == nil {
			break
		}
	}
	return failure
}

// NotMarked tells a caller that a decision is in force, but would not survive a restore of the database.
func NotMarked(what string, cause error) error {
	return errs.Errorf(errs.CodeProviderUnavailable, "%s is in force, but the checkpoint store has not recorded it: %w", what, cause).
		WithRemedy("Sandboard keeps trying. Until the store answers, a restored database would forget it.")
}

// CheckAtStart also covers a snapshot of the whole disk, which takes the mark back
// unseen. That looks like a server that was off for long.
func (g *RollbackGuard) CheckAtStart(ctx context.Context) error {
	if g.begun.Swap(true) {
		select {
		case <-g.checked:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer close(g.checked)
	in, err := g.db.Installation(ctx)
	if err != nil {
		return err
	}
	g.Note(in)
	healths, err := g.db.Healths(ctx)
	if err != nil {
		return err
	}
	silent := len(healths) > 0 && !slices.ContainsFunc(healths, func(h fleet.Health) bool {
		return g.now().Sub(h.Checked) < longSilence+g.settings.Policy().ScanEvery
	})
	suspicion := ""
	err = fleet.Each(g.db.UnfinishedPlans(ctx), func(plan fleet.Plan) {
		if silent && plan.Action.NeedsTrust() {
			suspicion = "The server was off for long, or its disk was restored, in the middle of a plan."
		}
	})
	if err != nil {
		return err
	}
	return g.Compare(ctx, suspicion)
}

// Review returns the review in force. Every path that deletes asks for it first.
func (g *RollbackGuard) Review(ctx context.Context) (fleet.Review, error) {
	step := g.step.Load()
	in, err := g.db.Installation(ctx)
	if err != nil || step > 0 && in.Step >= step {
		return in.Review, err
	}
	if err := g.Compare(ctx, ""); err != nil {
		return in.Review, err
	}
	in, err = g.db.Installation(ctx)
	return in.Review, err
}

// AllowDeleting returns [fleet.ErrUnderReview] while a review is open.
func (g *RollbackGuard) AllowDeleting(ctx context.Context) error {
	review, err := g.Review(ctx)
	if err == nil && review.Open() {
		return fleet.ErrUnderReview
	}
	return err
}
