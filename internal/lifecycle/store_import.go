package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

const (
	asStoreSays = "as the store of checkpoints says"
	// recoveredFor is the least timeout of a recovered E2B sandbox. The store does not hear of each renewal.
	recoveredFor = time.Hour
)

// undated stands for a change whose date is not known, and so loses to any other.
var undated = time.Unix(1, 0).UTC()

// importDelta takes each fact about the session from whichever side knows of the later
// change. It asks no provider: the next scan or use checks the binding by id, as ever.
func (c *change) importDelta(d StoreDelta, rule rebuildRule) {
	// With no owner, only its sandbox's labels say whose a rebuilt session is, and an adoption reads those.
	mustAdopt := !c.known && len(d.Owners) == 0
	switch {
	case !c.known && d.rebuilds(rule, c.now):
		c.rebuildFromStore(d)
	case !c.known || !d.AheadOf(c.session):
		return
	}
	c.importPurge(d.decisions)
	c.importHold(d.decisions)
	c.importReopening(d.decisions)
	c.recallGeneration(d.decisions.Generation)
	if !c.session.Purged {
		d.forgetUpTo(purgeUnderWay(c.Checkpoints()))
		c.importDetails(d.Owners)
		c.importBinding(d, c.importCheckpoints(d), mustAdopt)
		c.importRewind(d)
	}
	c.importEnd(d)
}

func (c *change) rebuildFromStore(d StoreDelta) {
	provider := d.decisions.Provider
	if len(d.Owners) > 0 {
		provider = d.Latest().Provider
	}
	if !c.settings.Admits(provider, d.decisions.Tenant) {
		provider = c.settings.DefaultFor(d.decisions.Tenant) // Its checkpoints suit any.
	}
	c.createSession(provider)
	c.session.Created = cmp.Or(d.decisions.Created, c.session.Created)
	for _, row := range c.sandboxes() {
		c.takeLabels(row)
	}
	c.session.Saving.DetailsAt = undated
	if len(d.Owners) > 0 {
		c.takeDetails(d.Latest())
	}
	c.Emit(fleet.Event{Type: fleet.EventSessionRebuilt, Detail: "from the store of checkpoints"})
}

// takeLabels fills in what a rebuilt session lacks. Labels are as old as their sandbox,
// so anything that the store says is newer.
func (c *change) takeLabels(row fleet.Sandbox) {
	c.session.User = cmp.Or(c.session.User, row.User)
	c.session.Title = cmp.Or(c.session.Title, row.Title)
}

func (c *change) importPurge(d fleet.Decisions) {
	if !d.PurgedAt.After(c.session.Saving.PurgedAt) {
		return
	}
	c.purgeUpTo(d.PurgedAt)
	if d.Purged {
		c.session.Purged = true
		c.forgetSecrets()
	}
}

func (c *change) importHold(d fleet.Decisions) {
	s := &c.session
	before := c.session.Hold
	if !d.HoldAt.After(s.Decisions().HoldAt) {
		return
	}
	s.Hold = d.Hold
	s.Saving.HoldAt = d.HoldAt
	switch {
	case s.Hold.Active(c.now) && !sameHold(before, s.Hold):
		detail := "until " + phrase.Time(s.Hold.Until) + ", " + asStoreSays
		c.Emit(fleet.Event{Type: fleet.EventSessionHeld, Reason: s.Hold.Reason, Detail: detail})
	case before.Active(c.now) && !s.Hold.Active(c.now):
		c.Emit(fleet.Event{Type: fleet.EventSessionHoldEnded, Detail: asStoreSays})
	}
}

func (c *change) importReopening(d fleet.Decisions) {
	if c.session.IsEnded() && d.Ended.IsZero() && d.EndAt.After(c.session.Decisions().EndAt) {
		c.reopen(asStoreSays)
	}
}

func (c *change) importEnd(d StoreDelta) {
	s := &c.session
	if d.erases(s.Created) && !s.Purged {
		// A draft erases the rest. Until then the session takes no work, and offers no files.
		if !s.IsEnded() {
			c.end(c.now, "it was erased on "+phrase.Time(d.Erased)+", "+asStoreSays)
		}
		s.E2B.MayReopen = false
		c.endKeepingNothing()
		return
	}
	if !d.decisions.EndAt.After(s.Decisions().EndAt) {
		return
	}
	if ended := d.decisions.Ended; !ended.IsZero() && !s.IsEnded() {
		c.end(ended, "on "+phrase.Time(ended)+", "+asStoreSays)
	}
	s.E2B.MayReopen = d.decisions.MayReopen
	s.Saving.EndAt = d.decisions.EndAt
}

func (c *change) importDetails(owners []fleet.Owner) {
	s := &c.session
	before := c.session
	for _, o := range owners {
		blank := s.Saving.DetailsAt.IsZero() && sameDetails(*s, fleet.Session{})
		if blank || o.DetailsAt.After(s.Saving.DetailsAt) {
			c.takeDetails(o)
		}
		c.recallGeneration(o.Generation)
		s.ForkedFrom = cmp.Or(s.ForkedFrom, o.ForkedFrom)
	}
	if !sameDetails(before, *s) {
		c.Emit(fleet.Event{Type: fleet.EventSessionUpdated, Detail: "the store of checkpoints had later ones"})
	}
}

func (c *change) takeDetails(o fleet.Owner) {
	s := &c.session
	s.User = o.User
	s.Title = o.Title
	s.Labels = o.Labels
	s.Profile = o.Profile
	s.Env = o.Env
	s.Outbound = o.Outbound
	s.E2B = o.E2B
	s.Saving.DetailsAt = fleet.Later(o.DetailsAt, undated)
	if !s.Expires().IsZero() {
		s.E2B.Ends = fleet.Later(s.E2B.Ends, c.now.Add(recoveredFor))
	}
}

// importCheckpoints returns the session's newest own checkpoint, if that is one of those found.
func (c *change) importCheckpoints(d StoreDelta) (newest fleet.Checkpoint) {
	rows := c.Checkpoints()
	found := slices.DeleteFunc(slices.Clone(d.Found), func(k fleet.Checkpoint) bool {
		return slices.ContainsFunc(rows, HasID(k.ID))
	})
	for _, checkpoint := range found {
		c.check(c.tx.PutCheckpoint(checkpoint))
		if checkpoint.Own() {
			newest = checkpoint
		}
	}
	if len(found) > 0 {
		c.session.Saving.Stored = true
		count := english.Plural(len(found), "checkpoint", "")
		c.Emit(fleet.Event{Type: fleet.EventCheckpointsFound, Archive: newest.ID, Detail: count})
	}
	// The database is behind, so those that the store lacks were deleted since.
	if len(d.listed) > 0 && !slices.ContainsFunc(rows, fleet.Checkpoint.Saving) {
		deleted := slices.DeleteFunc(rows, func(row fleet.Checkpoint) bool {
			settled := slices.ContainsFunc(d.rows, func(was fleet.Checkpoint) bool {
				return was.ID == row.ID && was.Ready
			})
			return !settled || !row.Ready || row.Ownerless || slices.Contains(d.listed, row.ID.Record()) ||
				inUse(c.session, row.ID)
		})
		c.tellDeleted(deleted, "was no longer in the store", "no longer in the store")
		c.drop(deleted)
	}
	isNewer := func(row fleet.Checkpoint) bool { return row.Ready && row.Own() && row.Created.After(newest.Created) }
	if newest.ID == "" || slices.ContainsFunc(c.Checkpoints(), isNewer) {
		return fleet.Checkpoint{}
	}
	c.session.RestoreFrom = fleet.CurrentAmong([]fleet.Checkpoint{newest}, d.bindings())
	c.session.Saving.Saved = newest.Created
	if newest.Created.After(c.session.Saving.LastWork) {
		c.session.Saving.UnsavedSince = time.Time{}
	}
	c.session.LastActive = fleet.Later(c.session.LastActive, newest.Created)
	return newest
}

// importBinding gives the session the sandbox that the store last knew of, or the loss of that.
func (c *change) importBinding(d StoreDelta, newest fleet.Checkpoint, mustAdopt bool) {
	s := &c.session
	word, ok := d.laterBinding(*s, newest)
	if !ok || s.Watched {
		return
	}
	if s.ForkedFrom != "" && newest.ID == "" && word.BindingAt.Before(s.Created) {
		return // The fork has taken the id of a session that was forgotten, and starts from its own files.
	}
	if s.IsBound() && s.Saving.LastWork.After(fleet.Later(word.At, newest.Created)) {
		s.BindingAt = fleet.Later(c.now, word.BindingAt) // It has worked on since, and those files count.
		return
	}
	last := sandbox.Ref{Provider: word.Provider, ID: word.Sandbox}
	if s.Binding() != last || word.Loss != "" || !word.Ended.IsZero() {
		c.leaveSandbox(last, word)
		if c.settings.Admits(word.Provider, s.Key.Tenant) {
			c.relocate(word.Provider)
			s.MovedFrom = word.MovedFrom
		}
		c.recallSandbox(word.Sandbox, word.Loss)
		if newest.ID == "" {
			s.RestoreFrom = word.RestoreFrom
		}
		if word.Sandbox != "" && word.Loss == "" && word.Ended.IsZero() && !s.IsEnded() && !mustAdopt {
			c.bindAsLastSeen(last, word.Shape)
		}
		if word.Loss == fleet.LossRolledBack {
			c.removeRolledBack(last)
		}
	}
	if !word.BindingAt.IsZero() {
		s.BindingAt = word.BindingAt
	}
}

// importRewind has the session go on from a rewind's checkpoint, unless something was saved after that.
func (c *change) importRewind(d StoreDelta) {
	s := &c.session
	if len(d.Owners) == 0 || !d.Latest().RewoundAt.After(s.Saving.RewoundAt) {
		return
	}
	word := d.Latest()
	s.Saving.RewoundAt = word.RewoundAt
	savedSince := func(k fleet.Checkpoint) bool { return k.Ready && k.Own() && !k.Created.Before(word.At) }
	if word.Sandbox == s.LastSandbox && word.Loss == s.Loss && !slices.ContainsFunc(c.Checkpoints(), savedSince) {
		s.RestoreFrom = word.RestoreFrom
	}
}

// laterBinding returns the store's latest word on the session's sandbox, if the database's is older.
func (d StoreDelta) laterBinding(session fleet.Session, newest fleet.Checkpoint) (word fleet.Owner, ok bool) {
	for _, o := range d.bindings() {
		if !o.BindingAt.Before(word.BindingAt) {
			word = o
		}
	}
	if !word.BindingAt.IsZero() {
		return word, word.BindingAt.After(session.BindingAt)
	}
	// Earlier releases name the sandbox only in its checkpoints.
	word.Sandbox = cmp.Or(word.Sandbox, newest.Sandbox.ID)
	return word, newest.Sandbox.ID != "" && newest.Created.After(session.BindingAt)
}

// leaveSandbox lets go of the sandbox that an old database has bound. If the store shows that
// Sandboard removed it, history says so. Should it still exist, a scan finds it again.
func (c *change) leaveSandbox(last sandbox.Ref, word fleet.Owner) {
	if !c.session.IsBound() {
		return
	}
	row := c.bound()
	c.dropAttempt()
	c.unbind("")
	c.endTransition()

	var loss fleet.Loss
	if row.Ref == last {
		loss = word.Loss
	}
	removed := loss == fleet.LossIdle || loss == fleet.LossReclaimed
	event := fleet.Event{Type: fleet.EventSandboxDeleted, Sandbox: row.Ref, Detail: "no archive was kept"}
	rows := c.Checkpoints()
	if i := slices.IndexFunc(rows, func(k fleet.Checkpoint) bool {
		return k.Ready && k.Sandbox == row.Ref
	}); i >= 0 && rows[i].IsArchive() {
		removed = removed || loss == ""
		event.Archive = rows[i].ID
		event.Detail = "its files were archived " + rows[i].Why + ", by " + rows[i].Actor + " on " + phrase.Time(
			rows[i].Created,
		)
	}
	if !removed {
		c.put(row)
		return
	}
	c.takeOver(row.Removal)
	row.Removal = fleet.Removal{Cause: c.cause, Loss: loss}
	row.Problem = fleet.Problem{}
	c.putState(row, sandbox.StateGone)
	event.Detail += ", " + asStoreSays
	c.Emit(event)
}

// rowAsLastSeen returns the row of a sandbox that the store names, or a new one in the state given.
func (c *change) rowAsLastSeen(ref sandbox.Ref, state sandbox.State) fleet.Sandbox {
	if row, found := c.Sandbox(ref); found {
		return row
	}
	return c.rowFor(ref.Provider, sandbox.Remote{ID: ref.ID, State: state})
}

// removeRolledBack gives up again a sandbox that was taken back to older files. Its removal may
// not have finished, and an old database would adopt it, or save those files as the latest.
func (c *change) removeRolledBack(ref sandbox.Ref) {
	row := c.rowAsLastSeen(ref, sandbox.StatePaused)
	ours := row.Session == c.session.Key && row.Class != fleet.ClassForeign
	if ours && row.State != sandbox.StateGone && row.Removal.Phase != fleet.PhaseDeleting {
		c.removeUnasked(row, fleet.LossRolledBack, whyRolledBack)
	}
}

// bindAsLastSeen binds a sandbox on the store's word. Unknown is not gone: the session
// is lost only once the provider says so.
func (c *change) bindAsLastSeen(ref sandbox.Ref, shape fleet.Made) {
	s := &c.session
	row := c.rowAsLastSeen(ref, sandbox.StateRunning)
	usable := row.State.Usable() && (row.Removal.Phase == "" || row.Removal.Phase == fleet.PhaseFilling)
	if !usable || s.Provider != ref.Provider || row.Session != s.Key || row.Class == fleet.ClassForeign {
		c.explainLoss(fleet.LossVanished)
		return
	}
	row.Shape = cmp.Or(row.Shape, shape)
	c.bind(row, row.State)
	s.Shape = cmp.Or(shape, row.Shape)
	c.takeWorkspace() // A resolve that is searching for its sandbox must start over.
	s.Snapshot = fleet.Snapshot{}
	s.Setup = fleet.Setup{}
	if c.cause.Plan == "" {
		s.PendingOutcome = cmp.Or(s.PendingOutcome, fleet.Recovered)
	}
	c.Touch(fleet.ActivityRecover)
	c.Emit(fleet.Event{
		Type:    fleet.EventSandboxRecovered,
		Sandbox: ref,
		Detail:  "it was the session's latest, " + asStoreSays,
	})
}
