package ui

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

// ticketEvents is how much history "Copy for ticket" holds.
const ticketEvents = 15

func sessionRoutes(rt router) {
	rt.livePage("", auth.See, sessionPage)
	rt.get("/ticket", auth.See, ticketText)

	action := func(name string, right auth.Right, do func(r request, reason string) error) {
		rt.post("/"+name, right, func(r request) error {
			if err := do(r, r.FormValue("reason")); err != nil {
				return err
			}
			return r.done(name, templates.SessionPath(r.Session.Key()))
		})
	}
	action("pause", auth.Work, func(r request, reason string) error {
		return errorOf(r.Session.Pause(r.Ctx(), reason))
	})
	action("resume", auth.Repair, func(r request, reason string) error {
		return errorOf(r.Session.Resume(r.Ctx(), reason))
	})
	action("wake", auth.Wake, func(r request, reason string) error {
		d, err := period(r.form(), "minutes", time.Minute, fleet.MaxWake)
		if err != nil {
			return err
		}
		return errorOf(r.Session.Wake(r.Ctx(), d, reason))
	})
	action("end", auth.Work, func(r request, reason string) error {
		return errorOf(r.Session.End(r.Ctx(), r.FormValue("purge") == "true", reason))
	})
	action("hold", auth.Repair, func(r request, reason string) error {
		d, err := period(r.form(), "days", 24*time.Hour, fleet.MaxHold)
		if err != nil {
			return err
		}
		return errorOf(r.Session.Hold(r.Ctx(), r.Caller.Now().Add(d), reason))
	})
	action("lift-hold", auth.Repair, func(r request, reason string) error {
		return errorOf(r.Session.LiftHold(r.Ctx(), reason))
	})
	action("restore", auth.Repair, func(r request, reason string) error {
		skipSave := r.FormValue("skip_save") == "true"
		return errorOf(r.Session.Restore(r.Ctx(), field[fleet.CheckpointID](r.form(), "archive"), skipSave, reason))
	})
	action("purge", auth.Repair, func(r request, reason string) error {
		return r.Session.Purge(r.Ctx(), reason)
	})
}

func errorOf[T any](_ T, err error) error { return err }

// sessionView gathers all but the story and who has looked.
func sessionView(ctx context.Context, in live.Input) (v templates.SessionView, err error) {
	if v.Session, err = in.Session.Get(ctx); err != nil {
		return v, err
	}
	v.Next, v.Host, v.URL = in.Caller.Fleet().Next(v.Session), in.Caller.Fleet().Provider(v.Provider), in.Site.URL()+templates.SessionPath(in.Session.Key())
	healths, err := in.Caller.Fleet().Healths(ctx)
	if err != nil {
		return v, err
	}
	v.Outdated = in.Caller.Fleet().IsOutdated(v.Session)
	v.HostDown = slices.ContainsFunc(healths, func(h fleet.Health) bool { return h.Provider == v.Provider && h.Down })
	if v.Sandboxes, err = in.Session.Sandboxes(ctx); err != nil {
		return v, err
	}
	v.Can, v.Allowed = in.Session.Actions(v.Session, v.Sandboxes), in.Session.Allowed(v.Session)
	v.Rules = in.Caller.Fleet().Policy().For(v.Key.Tenant)
	if v.Milestones, err = in.Session.KeyEvents(ctx, ticketEvents); err != nil {
		return v, err
	}
	if v.Newest, err = in.Session.LatestCheckpoint(ctx, v.Session); err != nil {
		return v, err
	}
	if v.Newest.ID != "" {
		v.LatestExpires = in.Caller.Fleet().Policy().Expiry(v.Newest, v.Session)
	}
	if v.Failure, err = in.Session.LastFailure(ctx); err != nil {
		return v, err
	}
	if v.Failure.ID != "" {
		if v.FailureIndex, err = in.Session.Index(ctx, fleet.Story{Steps: []fleet.Step{v.Failure}}); err != nil {
			return v, err
		}
	}
	if v.IsSuspended() {
		// One that has just been lifted is left out.
		if v.Suspended, err = in.Caller.Suspensions().Get(ctx, v.Suspension); errs.CodeOf(err) != errs.CodeNotFound && err != nil {
			return v, err
		}
	}
	if v.Contacts, err = contactsFor(ctx, in); err != nil {
		return v, err
	}
	v.Usage, err = in.Session.Usage(ctx)
	return v, err
}

// contactsFor returns none to a caller who may not see them.
func contactsFor(ctx context.Context, in live.Input) (fleet.Contacts, error) {
	if !in.Caller.Can(auth.SeeCommands) {
		return nil, nil
	}
	return in.Session.Contacts(ctx)
}

func sessionPage(ctx context.Context, in live.Input) (templ.Component, error) {
	if err := in.Caller.Require(auth.See); err != nil {
		return nil, err
	}
	v, err := sessionView(ctx, in)
	if err != nil {
		return nil, err
	}
	if v.Story, err = storyView(ctx, in); err != nil {
		return nil, err
	}
	v.Story.Usage = v.Usage
	v.Story.Contacts = v.Contacts
	if v.Destinations, err = destinations(ctx, in.Caller); err != nil {
		return nil, err
	}
	if in.Caller.Can(auth.ReadAudit) {
		if v.Lookers, err = in.Session.Lookers(ctx); err != nil {
			return nil, err
		}
	}
	if v.State() == fleet.SessionRunning && !v.Watched {
		return live.Measured{Component: templates.SessionPage(v)}, nil
	}
	return templates.SessionPage(v), nil
}

func ticketText(r request) error {
	text, err := Ticket(r.Ctx(), r.input())
	if err != nil {
		return err
	}
	return r.String(http.StatusOK, text)
}

// Ticket returns what "Copy for ticket" copies.
func Ticket(ctx context.Context, in live.Input) (string, error) {
	v, err := sessionView(ctx, in)
	if err != nil {
		return "", err
	}
	return v.Ticket(in.Caller.Now()), nil
}
