package app

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Failures are the groups of failures, as the caller's tenants have met them. An error's
// text is content, so it is blank unless the caller has been admitted to it.
type Failures struct{ caller Caller }

// Failures returns the caller's part of them.
func (c Caller) Failures() Failures { return Failures{c} }

// SeesErrors reports whether the caller has been admitted to the texts of failures.
func (c Caller) SeesErrors() bool { return c.seesErrors }

// OpenList returns the caller, admitted to the texts if its role may read them and the query finds any.
func (f Failures) OpenList(ctx context.Context, query db.FailureQuery, reason string) (Caller, error) {
	c := f.caller
	if !c.Can(auth.ReadFiles) {
		return c, nil
	}
	c.app.sortFailures(ctx)
	found, err := c.app.db.HasFailures(ctx, c.Scope, query, c.Now())
	if err != nil {
		return c, err
	}
	// Whether a text is found says something too.
	needsReason, err := c.app.auth.NeedsReason(ctx, c.Principal, fleet.SessionKey{})
	if mustAsk := needsReason && query.Text != ""; err != nil || !found && !mustAsk {
		return c, err
	}
	return f.admit(ctx, auth.ErrorsLook{Scope: db.Narrow(c.Scope, query.Tenant), Reason: reason})
}

// OpenGroup is [Failures.OpenList] for one group.
func (f Failures) OpenGroup(ctx context.Context, id fleet.GroupID, reason string) (Caller, error) {
	group, err := f.Get(ctx, id)
	if err != nil || !f.caller.Can(auth.ReadFiles) {
		return f.caller, err
	}
	return f.admit(ctx, auth.ErrorsLook{Scope: fleet.Scope{Tenants: slices.Sorted(slices.Values(group.Tenants))}, Group: id, Reason: reason})
}

func (f Failures) admit(ctx context.Context, look auth.ErrorsLook) (Caller, error) {
	c := f.caller
	if c.IsPerson() {
		look.Reason = "" // A link must not put words in their mouth.
	}
	err := c.app.auth.AdmitToErrors(ctx, c.Principal, look)
	c.seesErrors = err == nil
	return c, err
}

// GiveReason opens the texts of failures to a person for the rest of their sign-in.
func (f Failures) GiveReason(ctx context.Context, reason string) error {
	if err := f.caller.Require(auth.ReadFiles); err != nil {
		return err
	}
	return f.caller.app.auth.GiveReason(ctx, f.caller.Principal, fleet.SessionKey{}, reason)
}

// sortFailures lets a reader see what has only just failed. If it cannot, the next pass does.
func (a *App) sortFailures(ctx context.Context) {
	if _, err := a.engine.Failures.SortSome(ctx); err != nil && ctx.Err() == nil {
		a.log.Warn("sort failures", "error", errs.ForLog(err))
	}
}

func (f Failures) visible(fault fleet.Fault) fleet.Fault {
	if f.caller.seesErrors {
		return fault
	}
	return fault.WithoutContent()
}

// List returns groups, those with the most users first.
func (f Failures) List(ctx context.Context, query db.FailureQuery) (page db.Page[fleet.FailureGroup], err error) {
	c := f.caller
	if err := c.Require(auth.See); err != nil {
		return page, err
	}
	if query.Text != "" && !c.seesErrors {
		return page, c.Require(auth.ReadFiles)
	}
	c.app.sortFailures(ctx)
	page, err = c.app.db.FailureGroups(ctx, c.Scope, query, c.Now())
	for i, group := range page.Items {
		page.Items[i].Fault = f.visible(group.Fault)
	}
	return page, err
}

// Get sums up all that is kept of a group.
func (f Failures) Get(ctx context.Context, id fleet.GroupID) (fleet.FailureGroup, error) {
	c := f.caller
	return with(c, auth.See, func() (fleet.FailureGroup, error) {
		c.app.sortFailures(ctx)
		group, err := c.app.db.FailureGroup(ctx, c.Scope, id, c.Now())
		group.Fault = f.visible(group.Fault)
		return group, err
	})
}

// Steps lists a group's commands, newest first.
func (f Failures) Steps(ctx context.Context, id fleet.GroupID, paging db.Paging) (db.Page[fleet.FoundCommand], error) {
	c := f.caller
	return with(c, auth.See, func() (db.Page[fleet.FoundCommand], error) {
		page, err := c.app.db.SearchCommands(ctx, c.Scope, db.CommandQuery{Group: id, Paging: paging})
		f.hideContent(page.Items)
		return page, err
	})
}

// Search finds commands of any session by the words of their lines, and by their failures' texts if the caller sees those.
func (f Failures) Search(ctx context.Context, query db.CommandQuery) (db.Page[fleet.FoundCommand], error) {
	c := f.caller
	return with(c, auth.SeeCommands, func() (db.Page[fleet.FoundCommand], error) {
		c.app.sortFailures(ctx)
		behind, indexErr := c.app.db.IndexCommands(ctx)
		query.InErrors = c.seesErrors
		page, err := c.app.db.SearchCommands(ctx, c.Scope, query)
		page.Partial = query.Text != "" && (behind || indexErr != nil)
		f.hideContent(page.Items)
		return page, err
	})
}

// Slow returns the commands that users have waited for the longest.
func (f Failures) Slow(ctx context.Context, limit int) ([]fleet.FoundCommand, error) {
	c := f.caller
	return with(c, auth.See, func() ([]fleet.FoundCommand, error) {
		found, err := c.app.db.SlowCommands(ctx, c.Scope, c.Now().Add(-fleet.SlowAfter), limit)
		f.hideContent(found)
		return found, err
	})
}

func (f Failures) hideContent(found []fleet.FoundCommand) {
	for i, one := range found {
		found[i].Fault = f.visible(one.Fault)
		found[i].CommandRun = f.caller.visibleRun(one.CommandRun)
	}
}

// Mute keeps a group out of the lists and alarms of the caller's tenants.
func (f Failures) Mute(ctx context.Context, id fleet.GroupID, reason string) error {
	c := f.caller
	_, err := f.Get(ctx, id)
	if err := cmp.Or(c.Require(auth.Mute), err); err != nil {
		return err
	}
	return c.app.engine.Failures.Mute(ctx, c.Scope, id, c.cause(reason))
}

// Unmute brings a group back.
func (f Failures) Unmute(ctx context.Context, id fleet.GroupID, reason string) error {
	c := f.caller
	group, err := f.Get(ctx, id)
	if err := cmp.Or(c.Require(auth.Mute), err); err != nil {
		return err
	}
	if group.Mute.Group != "" && !c.Scope.Has(group.Mute.Tenant) {
		return errs.Errorf(errs.CodeForbidden, "this group is muted for every tenant").WithRemedy("Ask someone who has them all.")
	}
	return c.app.engine.Failures.Unmute(ctx, c.Scope, id, c.cause(reason))
}

// companies says who else has met the faults of some steps.
func (s Session) companies(ctx context.Context, steps map[fleet.StepID]fleet.Step) (map[fleet.StepID]fleet.Company, error) {
	var failed []fleet.StepID
	for id, step := range steps {
		if step.Failed {
			failed = append(failed, id)
		}
	}
	if len(failed) > 0 {
		s.caller.app.sortFailures(ctx)
	}
	return s.caller.app.db.Companies(ctx, s.caller.Scope, s.key, failed, s.caller.Now())
}
