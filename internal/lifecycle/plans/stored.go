package plans

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// previewStoreWait bounds a preview's search of the store.
const previewStoreWait = 45 * time.Second

// addStored lets a recover rebuild the sessions that only the store remembers.
func (p *Plans) addStored(ctx context.Context, d *draft, picked *selector) error {
	ofOtherClass := picked.Class != "" && picked.Class != fleet.ClassUnrecorded
	if picked.SandboxIDs != nil || ofOtherClass {
		return nil
	}
	in, err := p.db.Installation(ctx)
	if err != nil {
		return err
	}
	// Recovering a session's sandbox takes in its checkpoints too.
	taken := map[fleet.SessionKey]bool{}
	for _, item := range d.items {
		taken[item.Session] = taken[item.Session] || !item.LeftOut
	}
	search, cancel := context.WithTimeout(ctx, previewStoreWait)
	defer cancel()
	for stored, err := range p.storedSessions(search, picked) {
		if err == nil && !taken[stored.Key] && picked.scope.Has(stored.Key.Tenant) {
			err = p.considerStored(search, d, picked, stored, in.Review.Open() || picked.keys != nil)
		}
		if err != nil {
			d.warn("The store of checkpoints was not searched to its end (" + err.Error() + "). " +
				"Recover again, or narrow it by tenant.")
			return ctx.Err()
		}
		if len(d.items) == fleet.MaxPlanItems {
			break
		}
	}
	if picked.scope.All && len(d.items) == 0 {
		p.warnOfOtherDeployments(search, d)
	}
	return nil
}

// storedSessions takes the narrowest way there is to the selected sessions.
func (p *Plans) storedSessions(ctx context.Context, picked *selector) iter.Seq2[fleet.StoredSession, error] {
	if picked.keys == nil {
		return p.checkpointStore.Sessions(ctx, p.deployment, picked.Tenant)
	}
	return func(yield func(fleet.StoredSession, error) bool) {
		for _, key := range picked.keys {
			ids, err := p.checkpointStore.Of(key).List(ctx)
			if !yield(fleet.StoredSession{Key: key, Checkpoints: ids}, err) {
				return
			}
		}
	}
}

// considerStored adds a session of which the store knows more than the database.
// Unless closely is set, it passes over a session that has no unknown checkpoint.
func (p *Plans) considerStored(
	ctx context.Context,
	d *draft,
	picked *selector,
	stored fleet.StoredSession,
	closely bool,
) error {
	rows, err := p.db.AllCheckpointsOf(ctx, stored.Key)
	if err != nil {
		return err
	}
	if !closely && len(lifecycle.UnknownAmong(stored.Checkpoints, rows)) == 0 {
		return nil
	}
	delta, err := p.imports.ReadDelta(ctx, stored.Key)
	if err != nil {
		return err
	}
	session, err := p.db.SessionIfAny(ctx, stored.Key)
	if err != nil {
		return err
	}
	nothingToRebuild := session.Key.IsZero() && len(delta.Found) == 0
	if len(delta.Owners) == 0 || !delta.AheadOf(session) || nothingToRebuild {
		return nil
	}
	owner := delta.Latest()
	row := fleet.Sandbox{
		Ref:     sandbox.Ref{Provider: owner.Provider},
		Session: stored.Key,
		Class:   fleet.ClassUnrecorded,
		User:    owner.User,
		Title:   owner.Title,
	}
	if owner.Watched || !picked.covers(row) {
		return nil
	}
	item := p.itemFor(row, session)
	why := "The store has later details, or a later hold, than the database."
	if delta.Erased.After(owner.At) {
		erased := phrase.Time(delta.Erased)
		d.add(item, leaveOut("It was erased on %s, and its files have been put back since. Erase it again.", erased))
		return nil
	}
	if len(delta.Found) > 0 {
		newest := delta.Found[len(delta.Found)-1]
		item.Archive = newest.ID
		item.LastActive = fleet.Later(session.LastActive, newest.Created)
		why = fmt.Sprintf(
			"The store has %s that the database does not know of, the newest from %s.",
			english.Plural(len(delta.Found), "checkpoint", ""),
			phrase.Time(newest.Created),
		)
	}
	if session.Key.IsZero() {
		why += " The session is rebuilt from them."
	}
	d.add(item, decision{take: true, why: why})
	return nil
}

func (p *Plans) warnOfOtherDeployments(ctx context.Context, d *draft) {
	all, _ := p.checkpointStore.Deployments(ctx) // It is only a hint.
	if slices.Contains(all, p.deployment) {
		return
	}
	for _, other := range all[:min(len(all), 5)] {
		d.warn(fmt.Sprintf("The store holds checkpoints of deployment %s. "+
			"If those are yours, start on a new database with --deployment %s.", other, other))
	}
}
