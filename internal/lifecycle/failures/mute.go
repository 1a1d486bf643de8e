package failures

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// mutedFor returns the tenants whose mutes are a scope's own.
func mutedFor(scope fleet.Scope) []fleet.Tenant {
	if scope.All {
		return []fleet.Tenant{""}
	}
	return scope.Tenants
}

// Mute keeps a group out of the lists and alarms of a scope. It is still counted.
func (f *Failures) Mute(ctx context.Context, scope fleet.Scope, id fleet.GroupID, cause fleet.Cause) error {
	if err := cause.RequireReason(); err != nil {
		return err
	}
	return f.db.RecordFailures(ctx, fleet.SessionKey{}, cause, func(rec lifecycle.FailureRecord) error {
		for _, tenant := range mutedFor(scope) {
			mute := fleet.Mute{Group: id, Tenant: tenant, By: cause.Actor.Name, Reason: cause.Reason, Since: rec.Now()}
			if err := rec.Failures().PutMute(mute); err != nil {
				return err
			}
			rec.EmitFor(tenant, fleet.EventFailureMuted, id)
		}
		return nil
	})
}

// Unmute takes back a scope's own mutes of a group.
func (f *Failures) Unmute(ctx context.Context, scope fleet.Scope, id fleet.GroupID, cause fleet.Cause) error {
	if err := cause.Check(); err != nil {
		return err
	}
	return f.db.RecordFailures(ctx, fleet.SessionKey{}, cause, func(rec lifecycle.FailureRecord) error {
		for _, tenant := range mutedFor(scope) {
			found, err := rec.Failures().DeleteMute(id, tenant)
			if err != nil {
				return err
			}
			if found {
				rec.EmitFor(tenant, fleet.EventFailureUnmuted, id)
			}
		}
		return nil
	})
}
