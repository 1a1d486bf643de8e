package plans

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
)

// erasedUsers returns the users whose names an erasure looks for. An item loses its user when it is done.
func erasedUsers(erasure fleet.Erasure, items []fleet.PlanItem) (users []string) {
	if erasure.KeepsNames {
		return nil
	}
	if erasure.User != "" {
		return []string{erasure.User}
	}
	for _, item := range items {
		if !item.LeftOut && item.User != "" {
			users = append(users, item.User)
		}
	}
	return users
}

// reachOf returns an erasure's reach. An earlier release stored none, so its plans reach their own tenants.
func reachOf(plan fleet.Plan) fleet.Reach {
	if reach := plan.Erasure.Reach; reach.All || len(reach.Tenants) > 0 {
		return reach
	}
	return fleet.Reach{Tenants: plan.Tenants, Shared: true}
}

// namesOf returns the names to look for. It also finds other users' names that contain them, which must stay whole.
func (p *Plans) namesOf(ctx context.Context, plan fleet.Plan, items []fleet.PlanItem) (fleet.Names, error) {
	users := erasedUsers(plan.Erasure, items)
	names := fleet.NewNames(users, nil)
	if !plan.Erasure.OfUser || len(users) == 0 {
		return names, nil
	}
	others := map[string]bool{}
	err := fleet.Each(p.sessionsOf(ctx, reachOf(plan).Scope(), "", users[0]), func(session fleet.Session) {
		if names.Count(session.User) > 0 && !names.Has(session.User) {
			others[session.User] = true
		}
	})
	return fleet.NewNames(users, slices.Collect(maps.Keys(others))), err
}

func (p *Plans) allItems(ctx context.Context, id fleet.PlanID) (items []fleet.PlanItem, err error) {
	err = fleet.Each(p.db.ItemsOf(ctx, id, ""), func(item fleet.PlanItem) { items = append(items, item) })
	return items, err
}

// mentionSearch looks for an erasure's names outside the sessions that it erases.
type mentionSearch struct {
	plans *Plans
	plan  fleet.Plan
	items []fleet.PlanItem
	names fleet.Names
	// replace is false in a preview, and after a cancel.
	replace bool
}

// run returns the mentions, and sentences on what could not be searched.
func (s mentionSearch) run(ctx context.Context) (_ fleet.Mentions, unchecked []string, _ error) {
	if len(s.names.All()) == 0 {
		return nil, nil, nil
	}
	skip, err := s.ownSessions(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, err := s.plans.erasures.FindMentions(ctx, fleet.MentionSearch{
		Names:   s.names,
		Reach:   reachOf(s.plan),
		Plan:    s.plan.ID,
		Skip:    skip,
		Replace: s.replace,
	})
	if err != nil {
		return nil, nil, err
	}
	// A fork's first checkpoint names its source's user, of whom its own rows may have no trace.
	for _, item := range s.items {
		if item.Result == fleet.ResultSkipped && !item.Erased() {
			found.Sessions[item.Session] = true
		}
	}
	maps.DeleteFunc(found.Sessions, func(key fleet.SessionKey, _ bool) bool { return skip[key] })

	patience, cancel := context.WithTimeout(ctx, previewStoreWait)
	defer cancel()
	byName := func(a, b fleet.SessionKey) int { return cmp.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(found.Sessions), byName) {
		stored, err := s.inStore(patience, key)
		if err != nil {
			s.plans.log.Warn("an erasure could not read the checkpoint store", "error", err)
			unchecked = append(unchecked, "The records of other sessions' checkpoints could not all be read.")
			break
		}
		found.Mentions.Add(stored...)
	}
	return found.Mentions, unchecked, ctx.Err()
}

// ownSessions returns the sessions that are about to be erased, and those that stay and are still the users'.
// The search skips them, because the plan lists each as a whole, and one on hold must not be changed.
func (s mentionSearch) ownSessions(ctx context.Context) (map[fleet.SessionKey]bool, error) {
	own := map[fleet.SessionKey]bool{}
	for _, item := range s.items {
		switch {
		case item.Result == fleet.ResultDone:
		case item.Result != fleet.ResultSkipped:
			own[item.Session] = true
		default:
			session, err := s.plans.db.SessionIfAny(ctx, item.Session)
			if err != nil {
				return nil, err
			}
			unrecordedOfUser := session.Key.IsZero() && s.names.Has(item.User)
			own[item.Session] = s.names.Has(session.User) || unrecordedOfUser
		}
	}
	return own, nil
}

// inStore finds the names in a session's checkpoints, each of which describes the session as it was then.
func (s mentionSearch) inStore(ctx context.Context, key fleet.SessionKey) (mentions fleet.Mentions, _ error) {
	if s.replace {
		if err := s.plans.checkpoints.WriteStore(ctx, key); err != nil {
			return nil, fmt.Errorf("write a session's details: %w", err)
		}
	}
	saved := s.plans.checkpointStore.Of(key)
	ids, err := saved.List(ctx)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	checkpoints, owners, err := saved.Read(ctx, ids)
	if err != nil {
		return nil, err
	}
	// The latest owner is kept apart from the checkpoints, and follows the database.
	records := slices.DeleteFunc(checkpoints, func(c fleet.Checkpoint) bool { return c.ID != c.ID.Record() })
	for _, owner := range owners[:min(len(owners), len(records))] {
		add := func(field string, count int) {
			mentions.Add(fleet.Mention{
				Place:   "checkpoints",
				Field:   field,
				Tenant:  key.Tenant,
				Session: key.ID,
				Fate:    fleet.FateStored,
				Count:   count,
			})
		}
		if s.names.Has(owner.User) {
			add("user", 1)
		}
		add("title", s.names.Count(owner.Title))
		add("hold", s.names.Count(owner.Hold.Reason))
		for name, value := range owner.Labels {
			add("labels", s.names.Count(name)+s.names.Count(value))
		}
	}
	return mentions, nil
}
