package ui

import (
	"context"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

func storyView(ctx context.Context, in live.Input) (v templates.StoryView, err error) {
	if v.Filter, err = oneOf(in.Query, "kind", fleet.StoryKeyEvents, fleet.StoryTrouble); err != nil {
		return v, err
	}
	if path := in.Query.Get("path"); path != "" {
		if v.Path, err = workspace.ParsePath(path); err != nil {
			return v, err
		}
	}
	v.Focus = field[fleet.StepID](in.Query, "step")
	if v.Focus != "" {
		v.Filter = ""
		v.Story, err = in.Session.StoryAround(ctx, v.Focus)
	} else {
		v.Story, err = in.Session.Story(ctx, v.Filter, storyCursor(in.Query.Get("cursor")))
	}
	if err != nil {
		return v, err
	}
	if v.Index, err = in.Session.Index(ctx, v.Story); err != nil {
		return v, err
	}
	v.Plans, err = plansInScope(ctx, in, v.Events)
	return v, err
}

// storyCursor reads a time in nanoseconds. Anything else, such as the number of an event, is the present.
func storyCursor(cursor string) time.Time {
	nanos, err := strconv.ParseInt(cursor, 10, 64)
	if until := time.Unix(0, nanos); err == nil && until.Year() > 1970 {
		return until
	}
	return time.Time{}
}

// plansInScope tells which of the events' plans the caller may open. One that
// also touched other tenants is not theirs to see.
func plansInScope(ctx context.Context, in live.Input, events []fleet.Event) (map[fleet.PlanID]bool, error) {
	plans := map[fleet.PlanID]bool{"": false}
	for _, event := range events {
		if _, known := plans[event.Plan]; known {
			continue
		}
		_, err := in.Caller.Plans().Get(ctx, event.Plan)
		if err != nil && errs.CodeOf(err) != errs.CodePlanNotFound {
			return nil, err
		}
		plans[event.Plan] = err == nil
	}
	return plans, nil
}
