package plans

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// How long a preview waits for its scan, and for that of a provider that was
// already down. Each item is checked again before it is acted on.
const (
	previewScanWait = 15 * time.Second
	downScanWait    = 2 * time.Second
)

// Preview scans, and saves a draft of what an action would do. It changes no sandbox.
func (p *Plans) Preview(
	ctx context.Context,
	scope fleet.Scope,
	action fleet.Action,
	sel fleet.Selection,
	actor fleet.Actor,
) (fleet.Plan, error) {
	if action == fleet.ActionErase {
		return p.previewErasure(ctx, scope, sel, actor)
	}
	if action != fleet.ActionRecover && !action.Deletes() {
		return fleet.Plan{}, errs.Invalid("action must be recover, reap, reclaim, move or erase, not %q", action)
	}
	return p.preview(ctx, scope, action, sel, actor, func(d *draft, picked *selector) error {
		if err := p.addSelected(ctx, d, picked); err != nil {
			return err
		}
		switch action {
		case fleet.ActionReap:
			return nil
		case fleet.ActionReclaim:
			return p.addStuckCreates(ctx, d, picked)
		default:
			err := p.addStored(ctx, d, picked)
			d.Sessions = countSessions(d.items)
			return err
		}
	})
}

func countSessions(items []fleet.PlanItem) int {
	sessions := map[fleet.SessionKey]bool{}
	for _, item := range items {
		if !item.LeftOut {
			sessions[item.Session] = true
		}
	}
	return len(sessions)
}

func (p *Plans) preview(
	ctx context.Context,
	scope fleet.Scope,
	action fleet.Action,
	sel fleet.Selection,
	actor fleet.Actor,
	fill func(*draft, *selector) error,
) (fleet.Plan, error) {
	if sel.Class != "" && !slices.Contains(fleet.Classes(), sel.Class) {
		return fleet.Plan{}, errs.Invalid("class %q is not one of %v", sel.Class, fleet.Classes())
	}
	if sel.User != "" && action != fleet.ActionErase {
		return fleet.Plan{}, errs.Invalid("user is only for an erasure")
	}
	if err := p.checkSelection(ctx, scope, sel); err != nil {
		return fleet.Plan{}, err
	}
	warnings, err := p.scanForPreview(ctx, sel.Provider)
	if err != nil {
		return fleet.Plan{}, err
	}
	// The draft is dated after the scan, because a new orphan's grace period counts from the scan.
	d := p.newDraft(action, sel.Summary(), actor)
	picked, err := p.newSelector(ctx, scope, sel)
	if err != nil {
		return fleet.Plan{}, err
	}
	if err := fill(d, picked); err != nil {
		return fleet.Plan{}, err
	}
	d.involve(sel.Tenant)
	if len(d.Tenants) == 0 && !scope.All {
		d.Tenants = slices.Clone(scope.Tenants) // Otherwise its own author could not see it.
	}
	// Whoever has the plan's tenants may read it, so it names no provider that is not theirs.
	readers := fleet.Scope{All: len(d.Tenants) == 0, Tenants: d.Tenants}
	for _, prov := range slices.Backward(p.settings.Providers()) {
		if warning := warnings[prov.Name]; warning != "" && prov.Limit.VisibleTo(readers) {
			d.Warnings = slices.Insert(d.Warnings, 0, warning)
		}
	}
	for name, warning := range warnings {
		onProvider := func(item fleet.PlanItem) bool { return item.Sandbox.Provider == name }
		if p.settings.Configured(name) == nil && slices.ContainsFunc(d.items, onProvider) {
			d.Warnings = slices.Insert(d.Warnings, 0, warning)
		}
	}
	return p.saveDraft(ctx, d, fleet.Cause{Actor: actor}, func(lifecycle.PlanRecord) error { return nil })
}

// scanForPreview scans one provider, or all, and returns a warning for each whose list may be stale or incomplete.
func (p *Plans) scanForPreview(
	ctx context.Context,
	only sandbox.ProviderName,
) (map[sandbox.ProviderName]string, error) {
	before, err := p.scans.Healths(ctx)
	if err != nil {
		return nil, err
	}
	scans := map[sandbox.ProviderName]<-chan error{}
	for _, prov := range p.settings.Providers() {
		if only == "" || prov.Name == only {
			scans[prov.Name] = p.scans.Start(prov)
		}
	}
	began := time.Now()
	late := map[sandbox.ProviderName]bool{}
	for _, health := range before {
		if done, ok := scans[health.Provider]; ok {
			wait := previewScanWait
			if health.Down {
				wait = downScanWait
			}
			patience, cancel := context.WithTimeout(ctx, max(wait-time.Since(began), time.Millisecond))
			late[health.Provider] = background.Await(patience, done) != nil
			cancel()
		}
	}
	after, err := p.scans.Healths(ctx)
	warnings := map[sandbox.ProviderName]string{}
	for _, health := range after {
		name := health.Provider
		switch {
		case only != "" && name != only:
		case health.Down || late[name]:
			warnings[name] = fmt.Sprintf("Provider %s did not answer, so what it holds is as last seen.", name)
		case health.Incomplete:
			warnings[name] = fmt.Sprintf("Provider %s may not have listed all that it holds.", name)
		}
	}
	return warnings, err
}

func (p *Plans) addSelected(ctx context.Context, d *draft, picked *selector) error {
	found := map[sandbox.ID]bool{}
	for row, err := range picked.rows(ctx, p.db) {
		if err != nil {
			return err
		}
		found[row.Ref.ID] = true
		session, err := p.db.SessionIfAny(ctx, row.Session)
		if err != nil {
			return err
		}
		named := picked.names(row)
		decided := p.decide(d.Action, row, session, named, d.Created)
		if decided.take || decided.relevant || named {
			d.add(p.itemFor(row, session), decided)
		}
		if len(d.items) > fleet.MaxPlanItems {
			return planTooLarge()
		}
	}
	for _, id := range picked.SandboxIDs {
		if !found[id] {
			found[id] = true
			item := fleet.PlanItem{Sandbox: sandbox.Ref{ID: id}}
			d.add(item, leaveOut("No such sandbox is known within this selection."))
		}
	}
	return nil
}

// addStuckCreates lets a reclaim free a session that is still waiting for its sandbox.
func (p *Plans) addStuckCreates(ctx context.Context, d *draft, picked *selector) error {
	for session, err := range p.db.UnfinishedSessions(ctx) {
		if err != nil {
			return err
		}
		row := fleet.Sandbox{
			Ref:     sandbox.Ref{Provider: session.Provider},
			Session: session.Key,
			Class:   fleet.ClassBound,
		}
		if session.State() == fleet.SessionStarting && picked.covers(row) {
			d.add(p.itemFor(row, session), decideStuckCreate(session, d.Created))
		}
	}
	return nil
}

func decideStuckCreate(session fleet.Session, now time.Time) decision {
	switch {
	case session.State() != fleet.SessionStarting:
		return leaveOut("Its create has finished since the preview.")
	case session.Hold.Active(now):
		return leaveOut("Its session is on hold until %s.", phrase.Time(session.Hold.Until))
	}
	return decision{take: true, why: "Its create, begun " + phrase.Time(session.AttemptAt) + ", has not finished."}
}
