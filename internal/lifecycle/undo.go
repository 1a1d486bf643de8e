package lifecycle

import "context"

// UndoPlan saves a draft that restores what a finished plan deleted, to be
// previewed and applied like any other.
func (s *Service) UndoPlan(ctx context.Context, scope Scope, id PlanID, actor Actor) (Plan, error) {
	plan, err := s.Plan(ctx, scope, id)
	if err != nil {
		return Plan{}, err
	}
	if !plan.CanUndo() {
		return Plan{}, Errorf(CodeConflict, "plan %s has deleted nothing, or is not finished, so there is nothing to undo", id)
	}
	// A failed delete has already released its session, and will go through.
	var deleted []PlanItem
	for _, result := range []Result{ResultDone, ResultFailed} {
		for item, err := range s.store.ItemsOf(ctx, id, result) {
			if err != nil {
				return Plan{}, err
			}
			if !item.Sandbox.IsZero() && (result == ResultDone || item.Archive != "") {
				deleted = append(deleted, item)
			}
		}
	}
	d := s.newDraft(ActionRestore, "undo of "+string(plan.Action)+": "+plan.Summary, actor)
	d.Undoes = id
	for _, tenant := range plan.Tenants {
		d.involve(tenant)
	}
	restoring := map[SessionKey]bool{}
	for _, item := range deleted {
		session, err := s.sessionIfAny(ctx, item.Session)
		if err != nil {
			return Plan{}, err
		}
		_, err = s.readyArchive(ctx, item.Session, item.Archive)
		if err != nil && CodeOf(err) != CodeArchiveNotFound {
			return Plan{}, err
		}
		v := judgeUndo(item, session, err == nil, restoring[item.Session])
		restoring[item.Session] = restoring[item.Session] || v.take
		item.LastActive, item.Detail = session.LastActive, ""
		d.add(item, v)
	}
	return s.saveDraft(ctx, d, func(*change) error { return nil })
}

func judgeUndo(item PlanItem, session Session, archived, taken bool) verdict {
	switch {
	case item.Archive == "":
		return leave("It was deleted without an archive.")
	case !archived:
		return leave("Its archive has expired or was purged.")
	case session.IsEnded():
		return leave("Its session has ended for good. Its files can still be opened and downloaded there.")
	case session.Watched:
		return leave("Its session is another program's. Its files can still be opened and downloaded there.")
	case item.Class == ClassDuplicate || taken:
		return leave("It was not the sandbox that its session worked in. Its archive can be restored from the session's page.")
	case session.IsBound() && session.Comeback == item.Archive:
		return leave("Its session already has these files back.")
	case session.IsBound():
		return verdict{take: true, why: "Its session has a new sandbox, whose files are archived first and then replaced."}
	}
	return verdict{take: true, why: "Its session gets a new sandbox with the archived files."}
}
