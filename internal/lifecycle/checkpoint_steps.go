package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A sandbox's journal sets each step's changes aside as a cut. This file saves the cuts as checkpoints,
// each built on the one before. checkpoint_steps_record.go commits them, and checkpoint_steps_prompt.go says when.

const (
	// stepsPatience is how long a pause or an end waits for steps to be saved. A save of the whole follows anyway.
	stepsPatience = 10 * time.Second
	// maxListings bounds one run, since a sandbox may claim to have more for ever.
	maxListings = 64
	// tick keeps the checkpoints of a journal in order, whatever the clocks say.
	tick = time.Microsecond
)

// errBlind asks for a save of the whole, which also reads what the sandbox's user may not.
var errBlind = errors.New("the journal cannot read all of the workspace")

// stepSave is one listing of a journal on its way into the store.
type stepSave struct {
	// session is as it was before the listing, which was asked for at a time.
	session fleet.Session
	asked   time.Time
	query   journal.Query
	listing journal.Listing

	// intent is the row that becomes the last checkpoint. It is zero if there are no cuts.
	intent fleet.Checkpoint
	base   fleet.Checkpoint
	// made dates the cuts, by number.
	made  map[int64]time.Time
	saved fleet.SavedCuts
}

func (sv stepSave) sandbox() sandbox.Ref {
	return sandbox.Ref{Provider: sv.session.Provider, ID: sv.session.LastSandbox}
}

// journalOf returns the journal of a session's latest sandbox, or nil if none is to be kept.
func (s *Checkpoints) journalOf(session fleet.Session) sandbox.Journal {
	prov := s.settings.Configured(session.Provider)
	off := s.settings.Policy().For(session.Key.Tenant).CheckpointAfter == 0
	if off || session.Watched || session.Purged || session.LastSandbox == "" || prov == nil || prov.CanHost() != nil {
		return nil
	}
	return prov.Hosts.Host(session.LastSandbox).Journal()
}

// SaveSteps saves what the session's sandbox has set aside, and what has changed since. It does
// nothing for a sandbox that keeps no journal, or is out of reach.
func (s *Checkpoints) SaveSteps(ctx context.Context, key fleet.SessionKey) error {
	session, err := s.db.SessionIfAny(ctx, key)
	if err != nil || !session.Journaling().InUse() {
		return err
	}
	err = withLease(ctx, s.db.store.Lease, checkpointLease(key), func(ctx context.Context, lease fleet.Lease) error {
		return s.saveSteps(ctx, lease, key, true)
	})
	for _, expected := range []error{journal.ErrNotKept, errBlind, sandbox.ErrPaused, sandbox.ErrGone} {
		if errors.Is(err, expected) {
			return nil
		}
	}
	return err
}

// saveStepsBriefly comes before a save of the whole, or before a sandbox goes out of reach. It holds up neither for long.
func (s *Checkpoints) saveStepsBriefly(ctx context.Context, key fleet.SessionKey) {
	ctx, cancel := context.WithTimeout(ctx, stepsPatience)
	defer cancel()
	if err := s.SaveSteps(ctx, key); err != nil {
		s.log.Debug("some steps were not saved one by one", "session", key.String(), "error", err)
	}
}

// saveSteps needs the checkpoint lease. With cutNow it saves all that has changed so far.
func (s *Checkpoints) saveSteps(ctx context.Context, lease fleet.Lease, key fleet.SessionKey, cutNow bool) error {
	ctx, cancel := context.WithTimeout(ctx, settings.TransferTimeout)
	defer cancel()
	for range maxListings {
		session, err := s.db.Get(ctx, key)
		if err != nil {
			return err
		}
		kept := s.journalOf(session)
		if kept == nil {
			return journal.ErrNotKept
		}
		sv := stepSave{session: session}
		failure := s.saveListing(ctx, lease, kept, &sv, cutNow)
		// The row of the save must be settled even if time has run out.
		if err := s.finishSteps(context.WithoutCancel(ctx), lease, &sv, failure); err != nil {
			return err
		}
		if count := len(sv.listing.Cuts); count > 0 && (failure == nil || isLasting(failure) && ctx.Err() == nil) {
			// If this is lost, the next listing says the same.
			_ = kept.Forget(ctx, journal.Position{Journal: sv.listing.Journal, Cut: sv.listing.Cuts[count-1].Number})
		}
		switch {
		case failure != nil:
			return failure
		case sv.listing.More:
			continue
		}
		s.follow(session)
		if sv.listing.Blind {
			return errBlind
		}
		return nil
	}
	return journal.ErrNotKept
}

// isLasting reports whether the same cuts would fail again. They are then given up, and the journal starts afresh.
func isLasting(failure error) bool {
	code := errs.CodeOf(failure)
	return errors.Is(failure, journal.ErrNotKept) || code == errs.CodeTooLarge || code == errs.CodeArchiveDamaged
}

func (s *Checkpoints) saveListing(
	ctx context.Context,
	lease fleet.Lease,
	kept sandbox.Journal,
	sv *stepSave,
	cutNow bool,
) error {
	prov, err := s.settings.Provider(sv.session.Provider)
	if err != nil {
		return err
	}
	if err := s.checkReachable(ctx, prov, sv); err != nil {
		return err
	}
	if err := s.list(ctx, kept, sv, cutNow); err != nil || len(sv.listing.Cuts) == 0 {
		return err
	}
	if _, err = s.db.commitUnder(ctx, lease, sv.session.Key, fleet.BySystem(), sv.begin); err != nil {
		sv.intent = fleet.Checkpoint{}
		return err
	}
	// An owner that is later than its checkpoints would read as a rewind away from them.
	firstMade := sv.made[sv.listing.Cuts[0].Number]
	sv.saved, err = s.checkpointStore.Of(sv.session.Key).SaveCuts(ctx, fleet.CutsRequest{
		Last:     sv.intent,
		Owner:    sv.session.Owner(firstMade),
		Describe: sv.describe,
		Base:     sv.base,
		Journal:  kept,
		Listing:  sv.listing,
		Live:     prov.Source(ctx, sv.session.LastSandbox, true),
		Ahead:    sv.session.Journaling().AheadPaths(),
	})
	return err
}

// checkReachable wakes nothing, and keeps a rolled-back sandbox from being saved as its session's latest work.
func (s *Checkpoints) checkReachable(ctx context.Context, prov *settings.Provider, sv *stepSave) error {
	if prov.Caps.ReadsWhilePaused {
		if sv.session.IsBound() && sv.session.SandboxState.Asleep() {
			return sandbox.ErrPaused
		}
		return nil
	}
	remote, err := s.getForSave(ctx, prov, fleet.Checkpoint{Session: sv.session.Key, Sandbox: sv.sandbox()})
	switch {
	case err != nil:
		return err
	case remote.State == sandbox.StateGone:
		return sandbox.ErrGone
	case remote.State != sandbox.StateRunning:
		return sandbox.ErrPaused
	}
	return nil
}

func (s *Checkpoints) list(ctx context.Context, kept sandbox.Journal, sv *stepSave, cutNow bool) (err error) {
	state := sv.session.Journaling()
	sv.query = journal.Query{After: state.Position, CutNow: cutNow, Whole: state.Recheck}
	if state.Base != "" {
		_, err := s.Ready(ctx, sv.session.Key, state.Base)
		if errs.CodeOf(err) == errs.CodeArchiveNotFound {
			sv.query.After = journal.Position{}
		} else if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, settings.ChangeTimeout)
	defer cancel()
	sv.asked = s.now()
	if sv.listing, err = kept.List(ctx, sv.query); err != nil {
		return err
	}
	// The ages count from the answer, which a cut may have kept waiting.
	answered := s.now()
	sv.made = map[int64]time.Time{}
	for _, cut := range sv.listing.Cuts {
		sv.made[cut.Number] = answered.Add(-cut.Age)
	}
	return nil
}

// startsAfresh reports whether the first cut does not lead on from the position that was saved.
func (sv stepSave) startsAfresh() bool {
	cuts := sv.listing.Cuts
	return len(cuts) > 0 && sv.query.After != journal.Position{Journal: sv.listing.Journal, Cut: cuts[0].Number - 1}
}

// begin commits the intent, which keeps the base from being dropped.
func (sv *stepSave) begin(c *change) error {
	row, found := c.Sandbox(sv.sandbox())
	if !found || c.session.LastSandbox != row.Ref.ID || c.session.Purged {
		return fleet.ErrInterrupted
	}
	state := c.session.Journaling()
	baseID := state.Base
	if sv.startsAfresh() {
		baseID = c.session.RestoreFrom
	}
	if baseID != "" {
		stored, err := c.tx.Checkpoint(baseID)
		if sv.base, err = readyIn(c.session.Key, baseID, stored, err); err != nil {
			return fleet.ErrInterrupted
		}
	}
	sv.intent = c.beginSave(row, fleet.CauseAutomatic, whyTaken[fleet.CauseAutomatic]).Checkpoint

	// The sandbox's word on times is kept within what can be so. An archive under way must stay the newest.
	latest := c.now
	if archive, err := c.tx.Checkpoint(row.Removal.Archive); c.found(err) {
		latest = archive.Created.Add(-tick)
	}
	earliest := fleet.Later(state.At, c.session.Created)
	if sv.base.Created.Before(latest) {
		earliest = fleet.Later(earliest, sv.base.Created)
	}
	for i, cut := range sv.listing.Cuts {
		room := latest.Add(-tick * time.Duration(len(sv.listing.Cuts)-1-i))
		earliest = fleet.Later(earliest.Add(tick), slices.MinFunc([]time.Time{sv.made[cut.Number], room}, time.Time.Compare))
		sv.made[cut.Number] = earliest
	}
	return nil
}

// describe returns the checkpoint of a cut, but for what the store adds.
func (sv *stepSave) describe(cut journal.Cut) fleet.Checkpoint {
	checkpoint := sv.intent
	checkpoint.Created = sv.made[cut.Number]
	switch {
	case cut.Gap, cut.Whole && sv.base.ID != "":
		checkpoint.Doubt = fleet.DoubtGap
	case cut.Overlap:
		checkpoint.Doubt = fleet.DoubtOverlap
	}
	for _, id := range stepsOf(cut) {
		checkpoint.Step = cmp.Or(checkpoint.Step, id)
		if command, ok := id.Command(); ok {
			checkpoint.Commands = append(checkpoint.Commands, command)
		}
	}
	return checkpoint
}

func stepsOf(cut journal.Cut) (ids []fleet.StepID) {
	for _, named := range cut.Steps {
		if id := fleet.StepID(named); id.WellFormed() {
			ids = append(ids, id)
		}
	}
	return ids
}
