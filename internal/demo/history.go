package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// A pastEvent is something that happened before the demo started.
type pastEvent struct {
	ago time.Duration
	run func(context.Context) error
}

// replayHistory sets the core's clock back to the time of each event, and runs it.
func (d *Demo) replayHistory(ctx context.Context, profiles []fleet.Profile) error {
	events := slices.Concat(d.everydayEvents(), d.troubleEvents(), d.ruinEvents(), d.rolloutEvents(profiles), d.backgroundPasses())
	events = append(events, d.chatEvent(charted, charted.began-3*time.Minute, d.runCells))
	events = append(events, d.strangerEvents()...)
	slices.SortStableFunc(events, func(a, b pastEvent) int { return cmp.Compare(b.ago, a.ago) })
	for _, s := range events {
		d.clockOffset.Store(int64(s.ago))
		if err := s.run(ctx); err != nil {
			return fmt.Errorf("%s ago: %w", s.ago, err)
		}
	}
	return nil
}

func (d *Demo) chatEvent(c chat, ago time.Duration, step func(context.Context, chat) error) pastEvent {
	return pastEvent{ago, func(ctx context.Context) error {
		if err := step(ctx, c); err != nil {
			return err
		}
		return d.rest(ctx)
	}}
}

func (d *Demo) everydayEvents() []pastEvent {
	var events []pastEvent
	for i, c := range sampleChats {
		// Not everything happens on the hour.
		began := c.began + time.Duration(i*7%23)*c.began/2000
		events = append(events, d.chatEvent(c, began, d.startChat))
		switch c.pattern {
		case ends:
			events = append(events, d.chatEvent(c, began-40*time.Minute, d.followUp), d.chatEvent(c, began*4/5, d.end))
		case returns:
			events = append(events, d.chatEvent(c, began/2, d.followUp), d.chatEvent(c, began/9, d.followUp))
		case busy:
			events = append(events, d.chatEvent(c, began/3, d.followUp))
		}
	}
	return append(events,
		d.chatEvent(held, 5*day, d.hold),
		d.chatEvent(held, 100*time.Minute, d.wake),
		// By now policy has reaped it, so this restores its archive.
		d.chatEvent(cameBack, 200*time.Minute, d.followUp),
		pastEvent{290 * time.Minute, d.closeTrial},
	)
}

func (d *Demo) troubleEvents() []pastEvent {
	events := []pastEvent{
		{2*day + 10*time.Hour, d.otherPrograms},
		d.chatEvent(duplicated, 170*time.Minute, d.duplicate),
		d.chatEvent(cameBack, 130*time.Minute, d.duplicate),
		d.chatEvent(unbound, unbound.began, d.loseBinding),
		d.chatEvent(unrecorded, 55*time.Minute, d.addUnboundSandbox),
		d.chatEvent(vanished, 25*time.Minute, d.vanish),
	}
	for _, ago := range []time.Duration{39 * time.Hour, 20 * time.Hour, 14 * time.Hour, 215 * time.Minute} {
		events = append(events, d.chatEvent(d.newChat(), ago, d.orphan))
	}
	return events
}

// backgroundPasses stand in for the background work of the past week. Each also gives the
// chart a point, so they are closer together in the last day.
func (d *Demo) backgroundPasses() []pastEvent {
	pass := func(ctx context.Context) error {
		if err := d.core.Policy.Enforce(ctx); err != nil {
			return err
		}
		_, err := d.core.Scans.Run(ctx)
		return err
	}
	var events []pastEvent
	for ago := 7 * day; ago > day; ago -= 2 * time.Hour {
		events = append(events, pastEvent{ago, pass})
	}
	for ago := day; ago >= 0; ago -= 30 * time.Minute {
		events = append(events, pastEvent{ago, pass})
	}
	return events
}

func (d *Demo) hold(ctx context.Context, c chat) error {
	_, err := d.core.Sessions.Hold(ctx, c.key(), d.now().Add(30*day), fleet.Cause{Actor: admin, Reason: "Legal review, ticket SUP-0977"})
	return err
}

func (d *Demo) wake(ctx context.Context, c chat) error {
	if _, err := d.core.Sessions.Wake(ctx, c.key(), 15*time.Minute, fleet.Cause{Actor: support, Reason: "Ticket SUP-1051"}); err != nil {
		return err
	}
	d.clockOffset.Add(-int64(15 * time.Minute))
	return d.core.ResumeUnfinished(ctx)
}

// closeTrial reclaims a whole tenant, which leaves a plan to undo.
func (d *Demo) closeTrial(ctx context.Context) error {
	everyone := fleet.AllTenants()
	plan, err := d.core.Plans.Preview(ctx, everyone, fleet.ActionReclaim, fleet.Selection{Tenant: umbrella}, admin)
	if err != nil {
		return err
	}
	plan, err = d.core.Plans.Apply(ctx, everyone, plan.ID, true, fleet.Cause{Actor: admin, Reason: "Trial ended, ticket SUP-1042"})
	for err == nil && plan.State == fleet.PlanRunning {
		time.Sleep(5 * time.Millisecond)
		plan, err = d.core.Plans.Get(ctx, everyone, plan.ID)
	}
	return err
}

// otherPrograms adds sandboxes that are not ours: another deployment's, and some to watch.
func (d *Demo) otherPrograms(ctx context.Context) error {
	staging := fleet.Deployment("staging").Labels(fleet.Session{Key: showcase.key()}, ident.New[fleet.Attempt](""))
	if err := d.createAtProvider(ctx, standard, staging, nil); err != nil {
		return err
	}
	for _, c := range []chat{{globex, "erik", "Catalogue export", analysis, 0, idles}, {initech, "peter", "Ledger sync", triage, 0, idles}} {
		labels := sandbox.Labels{"app.tenant": string(c.tenant), "app.session": "legacy-" + string(c.key().ID), "app.user": c.email()}
		if err := d.createAtProvider(ctx, large, labels, c.work(d.now()).files); err != nil {
			return err
		}
	}
	return nil
}
