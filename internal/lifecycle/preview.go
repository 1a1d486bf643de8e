package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// How long a preview waits for its scan, and for that of a provider that was
// already down. Each item is checked again before it is acted on.
const (
	previewScanWait = 15 * time.Second
	downScanWait    = 2 * time.Second
)

// NewPlan scans, and saves a draft of what an action would do. It changes no sandbox.
func (s *Service) NewPlan(ctx context.Context, scope Scope, action Action, sel Selection, actor Actor) (Plan, error) {
	if action != ActionRecover && !action.Deletes() {
		return Plan{}, Invalid("action must be recover, reap or reclaim, not %q", action)
	}
	if sel.Class != "" && !slices.Contains(Classes(), sel.Class) {
		return Plan{}, Invalid("class %q is not one of %v", sel.Class, Classes())
	}
	if err := s.checkSelection(ctx, scope, sel); err != nil {
		return Plan{}, err
	}
	warnings, err := s.scanForPreview(ctx, sel.Provider)
	if err != nil {
		return Plan{}, err
	}
	// Dated after the scan, from which a new orphan's grace counts.
	d := s.newDraft(action, sel.summary(), actor)
	d.Warnings = warnings
	picked, err := s.newSelector(ctx, scope, sel)
	if err != nil {
		return Plan{}, err
	}
	if err := s.addSelected(ctx, d, picked); err != nil {
		return Plan{}, err
	}
	if action == ActionReclaim {
		if err := s.addStuckCreates(ctx, d, picked); err != nil {
			return Plan{}, err
		}
	}
	d.involve(sel.Tenant)
	if len(d.Tenants) == 0 && !scope.All {
		d.Tenants = slices.Clone(scope.Tenants) // Else its own author could not see it.
	}
	return s.saveDraft(ctx, d, func(*change) error { return nil })
}

func (s *Service) scanForPreview(ctx context.Context, only ProviderName) ([]string, error) {
	before, err := s.Healths(ctx)
	if err != nil {
		return nil, err
	}
	scans := map[ProviderName]<-chan error{}
	for _, b := range s.backends {
		if only == "" || b.Name == only {
			scans[b.Name] = s.startScan(b)
		}
	}
	began, late := time.Now(), map[ProviderName]bool{}
	for _, health := range before {
		if done, ok := scans[health.Provider]; ok {
			wait := previewScanWait
			if health.Down {
				wait = downScanWait
			}
			patience, cancel := context.WithTimeout(ctx, max(wait-time.Since(began), time.Millisecond))
			late[health.Provider] = await(patience, done) != nil
			cancel()
		}
	}
	after, err := s.Healths(ctx)
	var warnings []string
	for _, health := range after {
		switch {
		case only != "" && health.Provider != only:
		case health.Down || late[health.Provider]:
			warnings = append(warnings, fmt.Sprintf("Provider %s did not answer, so what it holds is as last seen.", health.Provider))
		case health.Incomplete:
			warnings = append(warnings, fmt.Sprintf("Provider %s may not have listed all that it holds.", health.Provider))
		}
	}
	return warnings, err
}

// draft is a plan that is being put together.
type draft struct {
	Plan
	items   []PlanItem
	tenants map[Tenant]bool
}

func (s *Service) newDraft(action Action, summary string, actor Actor) *draft {
	return &draft{tenants: map[Tenant]bool{}, Plan: Plan{
		ID: NewID[PlanID]("p-"), Action: action, State: PlanDraft, Summary: summary,
		Created: s.now(), CreatedBy: actor.Name, Archive: true,
	}}
}

func (d *draft) involve(tenant Tenant) {
	if tenant != "" && !d.tenants[tenant] {
		d.tenants[tenant] = true
		d.Tenants = append(d.Tenants, tenant)
	}
}

func (d *draft) add(item PlanItem, v verdict) {
	item.Plan, item.N, item.Why, item.Result = d.ID, len(d.items)+1, v.why, ResultPending
	if !v.take {
		item.LeftOut, item.Result = true, ResultSkipped
	} else if d.Action.Deletes() {
		d.SavesPerHour += item.CostPerHour
	}
	d.involve(item.Session.Tenant)
	d.items = append(d.items, item)
}

func (s *Service) itemFor(row Sandbox, session Session) PlanItem {
	return PlanItem{
		Sandbox: row.Ref, Session: row.Session, Class: row.Class, State: row.State,
		User: cmp.Or(session.User, row.User), Title: cmp.Or(session.Title, row.Title),
		LastActive: session.LastActive, CostPerHour: s.CostPerHour(row.Ref.Provider, row.State),
	}
}

// sessionIfAny returns a zero session for a sandbox that has none.
func (s *Service) sessionIfAny(ctx context.Context, key SessionKey) (Session, error) {
	if key.IsZero() {
		return Session{}, nil
	}
	session, err := s.store.Session(ctx, key)
	return session, unless(errors.Is(err, ErrNoRecord), err)
}

func (s *Service) addSelected(ctx context.Context, d *draft, picked *selector) error {
	found := map[SandboxID]bool{}
	for row, err := range picked.rows(ctx, s.store) {
		if err != nil {
			return err
		}
		found[row.Ref.ID] = true
		session, err := s.sessionIfAny(ctx, row.Session)
		if err != nil {
			return err
		}
		named := picked.names(row)
		if v := s.judge(d.Action, row, session, named, d.Created); v.take || v.relevant || named {
			d.add(s.itemFor(row, session), v)
		}
		if len(d.items) > MaxPlanItems {
			return planTooLarge()
		}
	}
	for _, id := range picked.SandboxIDs {
		if !found[id] {
			found[id] = true
			d.add(PlanItem{Sandbox: SandboxRef{ID: id}}, leave("No such sandbox is known within this selection."))
		}
	}
	return nil
}

// addStuckCreates lets a reclaim free a session that is still waiting for its sandbox.
func (s *Service) addStuckCreates(ctx context.Context, d *draft, picked *selector) error {
	for session, err := range s.store.UnfinishedSessions(ctx) {
		if err != nil {
			return err
		}
		row := Sandbox{Ref: SandboxRef{Provider: session.Provider}, Session: session.Key, Class: ClassBound}
		if session.State() == SessionStarting && picked.covers(row) {
			d.add(s.itemFor(row, session), judgeStuckCreate(session, d.Created))
		}
	}
	return nil
}

func judgeStuckCreate(session Session, now time.Time) verdict {
	switch {
	case session.State() != SessionStarting:
		return leave("Its create has finished since the preview.")
	case session.Hold.Active(now):
		return leave("Its session is on hold until %s.", stamp(session.Hold.Until))
	}
	return verdict{take: true, why: "Its create, begun " + stamp(session.AttemptAt) + ", has not finished."}
}

// saveDraft writes the items in batches, so that a large plan holds up no other
// write for long. Until the last, the plan stands as cancelled, so that a crash
// cannot leave half a draft to apply.
func (s *Service) saveDraft(ctx context.Context, d *draft, also func(*change) error) (Plan, error) {
	slices.Sort(d.Tenants)
	unannounced := d.Plan
	unannounced.State, unannounced.Braked = PlanCancelled, false
	unannounced.Finished = d.Created
	err := s.store.Update(ctx, func(tx Tx) error { return tx.PutPlan(unannounced) })
	for batch := range slices.Chunk(d.items, 10*recordBatch) {
		if err != nil {
			break
		}
		err = s.store.Update(ctx, func(tx Tx) (err error) {
			for _, item := range batch {
				err = cmp.Or(err, tx.PutPlanItem(item))
			}
			return err
		})
	}
	if err != nil {
		return Plan{}, err
	}
	_, err = s.commit(ctx, s.store, SessionKey{}, Cause{Actor: Actor{Name: d.CreatedBy}}, func(c *change) error {
		c.note(c.tx.PutPlan(d.Plan))
		return also(c)
	})
	if err != nil {
		return Plan{}, err
	}
	return s.store.Plan(ctx, d.ID)
}
