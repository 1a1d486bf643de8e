package plans

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// erasurePreview decides what an erasure would do to each session.
type erasurePreview struct {
	plans *Plans
	*draft
	seen map[fleet.SessionKey]bool
}

func (p *Plans) newErasurePreview(d *draft) *erasurePreview {
	return &erasurePreview{plans: p, draft: d, seen: map[fleet.SessionKey]bool{}}
}

func (p *Plans) previewErasure(
	ctx context.Context,
	scope fleet.Scope,
	sel fleet.Selection,
	actor fleet.Actor,
) (fleet.Plan, error) {
	sel.User = strings.TrimSpace(sel.User)
	switch {
	case sel.Provider != "" || sel.Class != "" || sel.SandboxIDs != nil || sel.Matching != nil:
		return fleet.Plan{}, errs.Invalid("an erasure selects by user, session or tenant only")
	case sel.User == "" && sel.Tenant == "" && sel.Sessions == nil:
		return fleet.Plan{}, errs.Invalid("an erasure needs a user, a session or a tenant").
			WithRemedy("It never selects everything.")
	}
	if err := fleet.CheckText("user", sel.User, fleet.MaxUserLength); err != nil {
		return fleet.Plan{}, err
	}
	return p.preview(ctx, scope, fleet.ActionErase, sel, actor, func(d *draft, picked *selector) error {
		d.Archive = false
		d.Erasure = fleet.Erasure{
			OfUser: sel.User != "",
			User:   sel.User,
			Open:   sel.Sessions == nil,
			Reach:  fleet.Reach{All: scope.All, Tenants: scope.Tenants, Shared: scope.All},
		}
		e := p.newErasurePreview(d)
		steps := []func(context.Context, *selector) error{
			e.addRecorded, e.addUnrecorded, e.addForks, e.checkNames, e.addMentions,
		}
		for _, step := range steps {
			if err := step(ctx, picked); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *erasurePreview) wants(picked *selector, key fleet.SessionKey, user string) bool {
	ofUser := picked.User == "" || fleet.SameUser(user, picked.User)
	return ofUser && !e.seen[key] && picked.covers(fleet.Sandbox{Session: key})
}

// sessionsOf yields a user's sessions, and perhaps others. A name that is too short is not
// searched for, because a search for a short text looks at only the newest sessions.
func (p *Plans) sessionsOf(
	ctx context.Context,
	scope fleet.Scope,
	tenant fleet.Tenant,
	user string,
) iter.Seq2[fleet.Session, error] {
	if utf8.RuneCountInString(user) < 3 {
		user = ""
	}
	return p.db.MatchingSessions(ctx, scope, fleet.SessionFilter{Tenant: tenant, Text: user})
}

func (e *erasurePreview) addRecorded(ctx context.Context, picked *selector) error {
	sessions := picked.sessionsIn(ctx, e.plans.db, fleet.SessionStates()...)
	if picked.keys == nil {
		sessions = e.plans.sessionsOf(ctx, picked.scope, picked.Tenant, picked.User)
	}
	for session, err := range sessions {
		if err == nil && e.wants(picked, session.Key, session.User) {
			err = e.addSession(ctx, session, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addUnrecorded finds the sessions that only a sandbox's labels or the store remember.
func (e *erasurePreview) addUnrecorded(ctx context.Context, picked *selector) error {
	unrecorded := fleet.SandboxFilter{Tenant: picked.Tenant, Class: fleet.ClassUnrecorded}
	for row, err := range e.plans.db.MatchingSandboxes(ctx, picked.scope, unrecorded) {
		if err == nil && e.wants(picked, row.Session, row.User) {
			err = e.addSession(ctx, fleet.Session{
				Key:      row.Session,
				User:     row.User,
				Title:    row.Title,
				Provider: row.Ref.Provider,
			}, "Only its sandbox's labels know of it. ")
		}
		if err != nil {
			return err
		}
	}
	search, cancel := context.WithTimeout(ctx, previewStoreWait)
	defer cancel()
	for stored, err := range e.plans.storedSessions(search, picked) {
		if err == nil && !e.seen[stored.Key] && len(stored.Checkpoints) > 0 {
			err = e.considerStored(search, picked, stored)
		}
		if errs.CodeOf(err) == errs.CodeTooLarge {
			return err
		}
		if err != nil {
			e.warn("The store of checkpoints was not searched to its end (" + err.Error() + "). " +
				"Sessions that the database has lost may be missing here.")
			break
		}
	}
	return ctx.Err()
}

func (e *erasurePreview) considerStored(ctx context.Context, picked *selector, stored fleet.StoredSession) error {
	if known, err := e.plans.db.SessionIfAny(ctx, stored.Key); err != nil || !known.Key.IsZero() {
		return err
	}
	_, owners, err := e.plans.checkpointStore.Of(stored.Key).Read(ctx, stored.Checkpoints)
	var owner fleet.Owner
	if len(owners) > 0 {
		owner = owners[len(owners)-1]
	}
	if err != nil || !e.wants(picked, stored.Key, owner.User) {
		return err
	}
	session := fleet.Session{
		Key:      stored.Key,
		User:     owner.User,
		Title:    owner.Title,
		Provider: owner.Provider,
		Hold:     owner.Hold,
	}
	note := "Only the store knows of it, and has " + english.Plural(len(stored.Checkpoints), "checkpoint", "") + ". "
	return e.addSession(ctx, session, note)
}

func (e *erasurePreview) itemOf(session fleet.Session) fleet.PlanItem {
	e.seen[session.Key] = true
	row := fleet.Sandbox{
		Ref:     sandbox.Ref{Provider: session.Provider, ID: session.Sandbox},
		Session: session.Key,
		Class:   fleet.ClassBound,
		State:   session.SandboxState,
	}
	if session.Created.IsZero() {
		row.Class = fleet.ClassUnrecorded
	}
	return e.plans.itemFor(row, session)
}

func (e *erasurePreview) addSession(ctx context.Context, session fleet.Session, note string) error {
	if len(e.items) == fleet.MaxPlanItems {
		return errs.Errorf(errs.CodeTooLarge, "an erasure holds at most %d sessions", fleet.MaxPlanItems).
			WithRemedy("Erase by user, or set keep_ended for the tenant.")
	}
	held, err := e.plans.db.Holdings(ctx, session.Key)
	if session.ForkedFrom != "" {
		note += "It is a fork. "
	}
	decided := decideErasure(session, held, e.Created)
	if decided.take {
		decided.why = note + "It goes with " + held.String() + "."
		e.Erasure.Found = e.Erasure.Found.Plus(held)
	}
	e.add(e.itemOf(session), decided)
	return err
}

func decideErasure(session fleet.Session, held fleet.Holdings, now time.Time) decision {
	switch {
	case session.IsSuspended():
		return leaveOut("It is suspended. Lift that first.")
	case session.Hold.Active(now):
		return leaveOut("It is on hold until %s.", phrase.Time(session.Hold.Until))
	case session.Watched && held.Sandboxes > 0:
		return leaveOut("It is another program's, and a scan would find it again. Remove its sandbox there first.")
	}
	return decision{take: true}
}

// addForks lists the forks that the selection does not take, and their forks in turn.
func (e *erasurePreview) addForks(ctx context.Context, _ *selector) error {
	for i := 0; i < len(e.items); i++ {
		if err := e.addForksOf(ctx, e.items[i].Session); err != nil {
			return err
		}
	}
	return nil
}

func (e *erasurePreview) addForksOf(ctx context.Context, key fleet.SessionKey) error {
	forks, err := e.plans.db.Forks(ctx, key)
	for _, fork := range forks {
		if !e.seen[fork.Key] {
			decided := leaveOut("It is a fork of a session in this plan, and began with a copy of its files. " +
				"It is not selected: erase it by itself if it must go too.")
			e.add(e.itemOf(fork), decided)
		}
	}
	return err
}

// checkNames makes the erasure keep the name of a user who is losing only some of their sessions.
func (e *erasurePreview) checkNames(ctx context.Context, picked *selector) error {
	if picked.keys == nil {
		return nil
	}
	taken := map[fleet.SessionKey]bool{}
	for _, item := range e.items {
		taken[item.Session] = !item.LeftOut
	}
	for _, item := range e.items {
		if item.LeftOut || item.User == "" {
			continue
		}
		for other, err := range e.plans.sessionsOf(ctx, picked.scope, item.Session.Tenant, item.User) {
			e.Erasure.KeepsNames = !taken[other.Key] && fleet.SameUser(other.User, item.User)
			if err != nil || e.Erasure.KeepsNames {
				e.warn("The same user has other sessions, which stay. To remove their name too, erase by user.")
				return err
			}
		}
	}
	return nil
}

// addMentions lists where the names stand outside the sessions that go. It changes nothing.
func (e *erasurePreview) addMentions(ctx context.Context, picked *selector) error {
	// Another tenant's user of the same name is another person.
	switch erasure := &e.Erasure; {
	case picked.Tenant != "":
		erasure.Reach = fleet.Reach{Tenants: []fleet.Tenant{picked.Tenant}, Shared: picked.scope.All}
	case !erasure.Open:
		erasure.Reach = fleet.Reach{Tenants: slices.Clone(e.Tenants), Shared: picked.scope.All}
	}
	if e.Erasure.KeepsNames {
		e.Erasure.User = ""
	}
	names, err := e.plans.namesOf(ctx, e.Plan, e.items)
	if err != nil {
		return err
	}
	search := mentionSearch{plans: e.plans, plan: e.Plan, items: e.items, names: names}
	mentions, unchecked, err := search.run(ctx)
	for _, mention := range mentions {
		e.involve(mention.Tenant)
	}
	e.Erasure.Expected = mentions
	e.Warnings = append(e.Warnings, unchecked...)
	return err
}
