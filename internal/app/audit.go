package app

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Audit is the record of what was done in the caller's tenants.
type Audit struct{ caller Caller }

// Audit returns the caller's part of the audit.
func (c Caller) Audit() Audit { return Audit{c} }

// List returns a page of entries, newest first.
func (a Audit) List(ctx context.Context, filter auth.Filter, paging db.Paging) (db.Page[auth.Entry], error) {
	c := a.caller
	return with(c, auth.ReadAudit, func() (db.Page[auth.Entry], error) {
		return c.app.db.Audit(ctx, c.Scope, filter, paging)
	})
}

// Export returns every entry that matches. The export is itself audited, with the query as it was asked.
func (a Audit) Export(ctx context.Context, filter auth.Filter, query string) (iter.Seq2[auth.Entry, error], error) {
	c := a.caller
	return with(c, auth.ReadAudit, func() (iter.Seq2[auth.Entry, error], error) {
		entry := auth.Entry{Type: auth.AuditExported, Detail: fmt.Sprintf("%.1000s", query)}
		if err := c.app.auth.Record(ctx, c.Principal, entry); err != nil {
			return nil, err
		}
		return c.app.db.WholeAudit(ctx, c.Scope, filter), nil
	})
}

// outOfScope looks to the caller like any other not-found, and is audited as a refusal.
type outOfScope struct{ error }

func (e outOfScope) Unwrap() error { return e.error }

// Attempt describes a request that failed.
type Attempt struct {
	// What names the request, such as "GET /sessions".
	What    string
	Session fleet.SessionKey
	Path    workspace.Path
}

// RecordRefusal audits err if it turned a signed-in caller away for who they are.
func (a Audit) RecordRefusal(ctx context.Context, attempt Attempt, err error) {
	c := a.caller
	code := errs.CodeOf(err)
	why := err.Error()
	_, hidden := errors.AsType[outOfScope](err)
	forbidden := code == errs.CodeForbidden || code == auth.CodeReasonRequired
	maybeOthersPlan := code == errs.CodePlanNotFound && !c.Scope.All
	refused := hidden || forbidden || maybeOthersPlan
	if c.IsZero() || !refused {
		return
	}
	if hidden {
		why = "outside their tenants"
	}
	entry := auth.Entry{
		Type:    auth.Refused,
		Session: attempt.Session,
		Path:    attempt.Path,
		Detail:  attempt.What + ": " + why,
	}
	if err := c.app.auth.Record(ctx, c.Principal, entry); err != nil {
		c.app.log.Error("audit a refusal", "actor", c.Name, "refused", entry.Detail, "error", err)
	}
}
