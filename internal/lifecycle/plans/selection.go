package plans

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

func (p *Plans) checkSelection(ctx context.Context, scope fleet.Scope, sel fleet.Selection) error {
	switch {
	case sel.SandboxIDs != nil && len(sel.SandboxIDs) == 0:
		return errs.Invalid("sandbox_ids is empty").WithRemedy("Name at least one sandbox, or leave the field out.")
	case sel.Sessions != nil && len(sel.Sessions) == 0:
		return errs.Invalid("no session is selected").WithRemedy("Tick at least one.")
	case len(sel.SandboxIDs) > fleet.MaxNamed || len(sel.Sessions) > fleet.MaxNamed:
		return errs.Errorf(errs.CodeTooLarge, "a plan may name at most %d sandboxes or sessions", fleet.MaxNamed)
	}
	for _, id := range sel.SandboxIDs {
		if id == "" {
			return errs.Invalid("sandbox_ids holds an empty id")
		}
		if err := fleet.CheckText("an id in sandbox_ids", string(id), fleet.MaxLabelLength); err != nil {
			return err
		}
	}
	if sel.Tenant != "" {
		if err := ident.Check("tenant", string(sel.Tenant)); err != nil {
			return err
		}
		if !scope.Has(sel.Tenant) {
			return errs.Errorf(errs.CodeNotFound, "no such tenant")
		}
	}
	if sel.Provider == "" {
		return nil
	}
	prov := p.settings.Configured(sel.Provider)
	hidden := prov != nil && !prov.Limit.VisibleTo(scope)
	err := p.scans.CheckKnown(ctx, sel.Provider)
	if !hidden && errs.CodeOf(err) != errs.CodeNotFound {
		return err
	}
	return errs.Invalid("provider %q is not configured", sel.Provider)
}

// selector tests sandboxes and sessions against every field of a selection.
type selector struct {
	fleet.Selection
	scope    fleet.Scope
	ids      map[sandbox.ID]bool
	sessions map[fleet.SessionKey]bool
	// keys are the selected sessions in order, and nil if any will do.
	keys []fleet.SessionKey
}

func (p *Plans) newSelector(ctx context.Context, scope fleet.Scope, sel fleet.Selection) (*selector, error) {
	picked := &selector{
		Selection: sel,
		scope:     scope,
		ids:       setOf(sel.SandboxIDs),
		sessions:  setOf(sel.Sessions),
		keys:      sel.Sessions,
	}
	if sel.Matching == nil {
		return picked, nil
	}
	picked.keys = []fleet.SessionKey{}
	for session, err := range p.db.MatchingSessions(ctx, scope, *sel.Matching) {
		if err != nil {
			return nil, err
		}
		if sel.Sessions == nil || picked.sessions[session.Key] {
			picked.keys = append(picked.keys, session.Key)
		}
		if len(picked.keys) > fleet.MaxPlanItems {
			return nil, planTooLarge()
		}
	}
	picked.sessions = setOf(picked.keys)
	return picked, nil
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func planTooLarge() error {
	return errs.Errorf(errs.CodeTooLarge, "a plan holds at most %d sandboxes", fleet.MaxPlanItems).
		WithRemedy("Narrow it by tenant or provider.")
}

func (s *selector) covers(row fleet.Sandbox) bool {
	ofTenantInScope := !row.Session.IsZero() && s.scope.Has(row.Session.Tenant)
	return (s.scope.All || ofTenantInScope) &&
		(s.Tenant == "" || row.Session.Tenant == s.Tenant) &&
		(s.Provider == "" || row.Ref.Provider == s.Provider) &&
		(s.Class == "" || row.Class == s.Class) &&
		(s.SandboxIDs == nil || s.ids[row.Ref.ID]) &&
		(s.keys == nil || s.sessions[row.Session])
}

// names reports whether a person picked the sandbox out. An unrecorded one has
// no session to be picked by.
func (s *selector) names(row fleet.Sandbox) bool {
	bySession := s.Sessions != nil && row.Class != fleet.ClassUnrecorded
	return s.ids[row.Ref.ID] || bySession
}

// rows yields the selected sandboxes by the narrowest way there is to find them.
func (s *selector) rows(ctx context.Context, db fleet.Reader) iter.Seq2[fleet.Sandbox, error] {
	return func(yield func(fleet.Sandbox, error) bool) {
		seen := map[sandbox.Ref]bool{}
		offer := func(row fleet.Sandbox, err error) bool {
			if err == nil && (seen[row.Ref] || !s.covers(row)) {
				return true
			}
			seen[row.Ref] = true
			return yield(row, err) && err == nil
		}
		filters := []fleet.SandboxFilter{{Tenant: s.Tenant, Provider: s.Provider, Class: s.Class}}
		if s.SandboxIDs != nil || s.keys != nil {
			filters = nil
		}
		for _, id := range s.SandboxIDs {
			filters = append(filters, fleet.SandboxFilter{ID: id})
		}
		for _, filter := range filters {
			for row, err := range db.MatchingSandboxes(ctx, fleet.AllTenants(), filter) {
				if !offer(row, err) {
					return
				}
			}
		}
		for _, key := range s.keys {
			rows, err := db.SandboxesOf(ctx, key)
			if err != nil {
				offer(fleet.Sandbox{}, err)
				return
			}
			for _, row := range rows {
				if !offer(row, nil) {
					return
				}
			}
		}
	}
}

// sessionsIn yields the selected sessions that are in any of the states.
func (s *selector) sessionsIn(
	ctx context.Context,
	db fleet.Reader,
	states ...fleet.SessionState,
) iter.Seq2[fleet.Session, error] {
	return func(yield func(fleet.Session, error) bool) {
		seen := map[fleet.SessionKey]bool{}
		offer := func(session fleet.Session, err error) bool {
			row := fleet.Sandbox{Ref: sandbox.Ref{Provider: session.Provider}, Session: session.Key}
			unwanted := seen[session.Key] || !s.covers(row) || !slices.Contains(states, session.State())
			if errors.Is(err, fleet.ErrNoRecord) || (err == nil && unwanted) {
				return true
			}
			seen[session.Key] = true
			return yield(session, err) && err == nil
		}
		if s.keys != nil {
			for _, key := range s.keys {
				if !offer(db.Session(ctx, key)) {
					return
				}
			}
			return
		}
		for _, state := range states {
			filter := fleet.SessionFilter{Tenant: s.Tenant, Provider: s.Provider, State: state}
			for session, err := range db.MatchingSessions(ctx, s.scope, filter) {
				if !offer(session, err) {
					return
				}
			}
		}
	}
}
