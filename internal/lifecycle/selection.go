package lifecycle

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

func (s *Service) checkSelection(ctx context.Context, scope Scope, sel Selection) error {
	switch {
	case sel.SandboxIDs != nil && len(sel.SandboxIDs) == 0:
		return Invalid("sandbox_ids is empty").WithRemedy("Name at least one sandbox, or leave the field out.")
	case sel.Sessions != nil && len(sel.Sessions) == 0:
		return Invalid("no session is selected").WithRemedy("Tick at least one.")
	case len(sel.SandboxIDs) > MaxNamed || len(sel.Sessions) > MaxNamed:
		return Errorf(CodeTooLarge, "a plan may name at most %d sandboxes or sessions", MaxNamed)
	}
	for _, id := range sel.SandboxIDs {
		if id == "" {
			return Invalid("sandbox_ids holds an empty id")
		}
		if err := checkText("an id in sandbox_ids", string(id), MaxLabelLength); err != nil {
			return err
		}
	}
	if sel.Tenant != "" {
		if err := CheckID("tenant", string(sel.Tenant)); err != nil {
			return err
		}
		if !scope.Has(sel.Tenant) {
			return Errorf(CodeNotFound, "no such tenant")
		}
	}
	if sel.Provider == "" {
		return nil
	}
	healths, err := s.Healths(ctx)
	if err != nil || slices.ContainsFunc(healths, func(h Health) bool { return h.Provider == sel.Provider }) {
		return err
	}
	return Invalid("provider %q is not configured", sel.Provider)
}

func (sel Selection) summary() string {
	var parts []string
	add := func(set bool, text string) {
		if set {
			parts = append(parts, text)
		}
	}
	add(sel.SandboxIDs != nil, english.Plural(len(sel.SandboxIDs), "chosen sandbox", "chosen sandboxes"))
	add(sel.Sessions != nil, english.Plural(len(sel.Sessions), "chosen session", ""))
	add(sel.Class != "", "class "+string(sel.Class))
	add(sel.Tenant != "", "tenant "+string(sel.Tenant))
	add(sel.Provider != "", "provider "+string(sel.Provider))
	if m := sel.Matching; m != nil {
		add(m.State != "", string(m.State)+" sessions")
		add(m.Text != "", fmt.Sprintf("sessions matching %q", m.Text))
		add(m.Tenant != "", "tenant "+string(m.Tenant))
		add(m.Provider != "", "provider "+string(m.Provider))
	}
	add(len(parts) == 0, "all sandboxes")
	return strings.Join(parts, ", ")
}

// selector tests sandboxes and sessions against every field of a selection.
type selector struct {
	Selection
	scope    Scope
	ids      map[SandboxID]bool
	sessions map[SessionKey]bool
	// keys are the selected sessions in order, and nil if any will do.
	keys []SessionKey
}

func (s *Service) newSelector(ctx context.Context, scope Scope, sel Selection) (*selector, error) {
	picked := &selector{Selection: sel, scope: scope, ids: setOf(sel.SandboxIDs), sessions: setOf(sel.Sessions), keys: sel.Sessions}
	if sel.Matching == nil {
		return picked, nil
	}
	picked.keys = []SessionKey{}
	for session, err := range s.store.MatchingSessions(ctx, scope, *sel.Matching) {
		if err != nil {
			return nil, err
		}
		if sel.Sessions == nil || picked.sessions[session.Key] {
			picked.keys = append(picked.keys, session.Key)
		}
		if len(picked.keys) > MaxPlanItems {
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
	return Errorf(CodeTooLarge, "a plan holds at most %d sandboxes", MaxPlanItems).WithRemedy("Narrow it by tenant or provider.")
}

func (p *selector) covers(row Sandbox) bool {
	return (p.scope.All || !row.Session.IsZero() && p.scope.Has(row.Session.Tenant)) &&
		(p.Tenant == "" || row.Session.Tenant == p.Tenant) &&
		(p.Provider == "" || row.Ref.Provider == p.Provider) &&
		(p.Class == "" || row.Class == p.Class) &&
		(p.SandboxIDs == nil || p.ids[row.Ref.ID]) &&
		(p.keys == nil || p.sessions[row.Session])
}

// names reports whether a person picked the sandbox out. An unrecorded one has
// no session to be picked by.
func (p *selector) names(row Sandbox) bool {
	return p.ids[row.Ref.ID] || p.Sessions != nil && row.Class != ClassUnrecorded
}

// rows yields the selected sandboxes by the narrowest way there is to find them.
func (p *selector) rows(ctx context.Context, store Store) iter.Seq2[Sandbox, error] {
	return func(yield func(Sandbox, error) bool) {
		seen := map[SandboxRef]bool{}
		offer := func(row Sandbox, err error) bool {
			if err == nil && (seen[row.Ref] || !p.covers(row)) {
				return true
			}
			seen[row.Ref] = true
			return yield(row, err) && err == nil
		}
		filters := []SandboxFilter{{Tenant: p.Tenant, Provider: p.Provider, Class: p.Class}}
		if p.SandboxIDs != nil || p.keys != nil {
			filters = nil
		}
		for _, id := range p.SandboxIDs {
			filters = append(filters, SandboxFilter{ID: id})
		}
		for _, filter := range filters {
			for row, err := range store.MatchingSandboxes(ctx, AllTenants(), filter) {
				if !offer(row, err) {
					return
				}
			}
		}
		for _, key := range p.keys {
			rows, err := store.SandboxesOf(ctx, key)
			if err != nil {
				offer(Sandbox{}, err)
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
