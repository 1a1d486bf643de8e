package app

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Measure asks the running sandbox what it uses. It never wakes one, and is not activity.
func (s Session) Measure(ctx context.Context) (fleet.Usage, error) {
	return with(s, auth.Inspect, func() (fleet.Usage, error) {
		usage, err := s.engine().Monitor.Measure(ctx, s.key)
		return s.caller.redactUsage(usage), err
	})
}

// Usage returns the readings that are already known, so that a page waits for no slow sandbox.
func (s Session) Usage(ctx context.Context) (fleet.Usage, error) {
	session, err := s.Get(ctx)
	if err != nil {
		return fleet.Usage{}, err
	}
	return s.caller.redactUsage(s.engine().Monitor.Look(ctx, session)), nil
}

// redactUsage blanks the command lines for a caller who may not see those.
func (c Caller) redactUsage(usage fleet.Usage) fleet.Usage {
	if !c.Can(auth.SeeCommands) {
		usage.Processes = slices.Clone(usage.Processes)
		for i := range usage.Processes {
			usage.Processes[i].Command = ""
		}
	}
	return usage
}

// Usages returns the present readings of the caller's running sandboxes, without their processes.
func (f Fleet) Usages() map[fleet.SessionKey]fleet.Usage {
	usages := map[fleet.SessionKey]fleet.Usage{}
	if f.caller.Can(auth.See) {
		for _, usage := range f.caller.app.engine.Monitor.Current(f.caller.Scope) {
			usage.Processes = nil
			usages[usage.Session] = usage
		}
	}
	return usages
}

// UsagesOf is Usages for some sessions, at a cost that does not grow with the fleet.
func (f Fleet) UsagesOf(sessions []fleet.Session) map[fleet.SessionKey]fleet.Usage {
	usages := map[fleet.SessionKey]fleet.Usage{}
	for _, session := range sessions {
		if session.State() == fleet.SessionRunning && f.caller.Can(auth.See) && f.caller.Scope.Has(session.Key.Tenant) {
			usage := f.caller.app.engine.Monitor.Usage(session.Key)
			usage.Processes = nil
			usages[session.Key] = usage
		}
	}
	return usages
}

// Busiest lists the running sessions that match, by falling use of something. Readings
// are not stored, so its cursor counts rows, and paging can miss or repeat one.
func (f Fleet) Busiest(
	ctx context.Context,
	filter fleet.SessionFilter,
	use func(fleet.Reading) float64,
	paging db.Paging,
) (page db.Page[fleet.Session], err error) {
	if err := f.caller.Require(auth.See); err != nil {
		return page, err
	}
	skip, err := strconv.ParseUint(cmp.Or(paging.Cursor, "0"), 10, 30)
	if err != nil {
		return page, errs.Invalid("cursor is not one that this list gave").WithRemedy("Leave it out to start again.")
	}
	filter.State = fleet.SessionRunning
	var all []fleet.Session
	for session, err := range f.caller.app.db.MatchingSessions(ctx, f.caller.Scope, filter) {
		if err != nil {
			return page, err
		}
		all = append(all, session)
	}
	usages := f.Usages()
	slices.SortStableFunc(all, func(a, b fleet.Session) int {
		return cmp.Compare(use(usages[b.Key].Latest), use(usages[a.Key].Latest))
	})
	page.Items = all[min(int(skip), len(all)):]
	if len(page.Items) > paging.Limit {
		page.Items = page.Items[:paging.Limit]
		page.Next = strconv.Itoa(int(skip) + paging.Limit)
	}
	return page, nil
}
