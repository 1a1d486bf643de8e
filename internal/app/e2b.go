package app

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// E2B is a caller's sessions as E2B's clients see them.
type E2B struct{ caller Caller }

// E2B refuses a caller who may not work in sessions.
func (c Caller) E2B() (E2B, error) { return E2B{c}, c.Require(auth.Work) }

// tenantFor returns the tenant of a new sandbox. The protocol has no place for one but the metadata.
func (e E2B) tenantFor(metadata sandbox.Labels) (fleet.Tenant, error) {
	only, single := e.caller.Scope.Single()
	named := fleet.Tenant(metadata[sandbox.LabelTenant])
	_, nested := metadata[sandbox.LabelDeployment] // Another Sandboard names a tenant of its own.
	switch {
	case single && (named == "" || nested):
		return only, nil
	case named == "":
		return "", errs.Invalid("this key has several tenants, and the request names none").
			WithRemedy("Add " + sandbox.LabelTenant + " to the sandbox's metadata.")
	case !e.caller.Scope.Has(named):
		return "", errs.Errorf(errs.CodeForbidden, "this key does not have the tenant %.100q", named)
	}
	return named, nil
}

// ErrNoE2BSandbox is also the answer for a sandbox that has ended, or that belongs to another tenant.
var ErrNoE2BSandbox = errs.Errorf(errs.CodeSessionNotFound, "The sandbox was not found")

func (a *App) e2bSession(ctx context.Context, id fleet.E2BID) (fleet.Session, error) {
	session, err := a.db.E2BSession(ctx, id.Stored())
	if errors.Is(err, fleet.ErrNoRecord) {
		return session, ErrNoE2BSandbox
	}
	return session, err
}

// Sandbox finds one of the caller's sandboxes.
func (e E2B) Sandbox(ctx context.Context, id fleet.E2BID) (E2BSandbox, error) {
	session, err := e.caller.app.e2bSession(ctx, id)
	if err == nil && !e.caller.Scope.Has(session.Key.Tenant) {
		err = outOfScope{ErrNoE2BSandbox}
	}
	if err != nil {
		return E2BSandbox{}, err
	}
	return e.wrap(session), nil
}

func (e E2B) wrap(session fleet.Session) E2BSandbox {
	return E2BSandbox{Session: session, session: Session{caller: e.caller, key: session.Key}}
}

// E2BByToken opens a sandbox to the holder of its access token, who acts as the key that the token came from.
func (a *App) E2BByToken(ctx context.Context, id fleet.E2BID, token auth.Secret, from string) (E2BSandbox, error) {
	session, err := a.e2bSession(ctx, id)
	if err != nil {
		return E2BSandbox{}, err
	}
	who, err := a.auth.AccessBearer(ctx, token, session.E2B.ID, session.Key.Tenant, from)
	if errors.Is(err, auth.ErrOtherTenant) {
		return E2BSandbox{}, ErrNoE2BSandbox
	}
	if err != nil {
		return E2BSandbox{}, err
	}
	tenant, err := a.As(who).E2B()
	return tenant.wrap(session), err
}

// E2BBySignature opens the sandbox with whose access token a URL was signed. The id may be empty.
func (a *App) E2BBySignature(
	ctx context.Context,
	id fleet.E2BID,
	from string,
	signed func(auth.Secret) bool,
) (E2BSandbox, error) {
	candidates := func() (map[fleet.E2BID]fleet.Tenant, error) {
		if id == "" {
			return a.db.E2BTenants(ctx)
		}
		session, err := a.e2bSession(ctx, id)
		return map[fleet.E2BID]fleet.Tenant{session.E2B.ID: session.Key.Tenant}, err
	}
	who, id, err := a.auth.Signer(ctx, from, candidates, signed)
	if err != nil {
		return E2BSandbox{}, err
	}
	tenant, err := a.As(who).E2B()
	if err != nil {
		return E2BSandbox{}, err
	}
	return tenant.Sandbox(ctx, id)
}

// E2BRuns refuses a sandbox that is paused or has ended. It needs no credential, and wakes nothing.
func (a *App) E2BRuns(ctx context.Context, id fleet.E2BID) error {
	session, err := a.e2bSession(ctx, id)
	if err == nil && session.E2B.Paused {
		return ErrNoE2BSandbox
	}
	return err
}

// E2BPort is a port that a visitor may reach.
type E2BPort struct {
	// Host replaces the visitor's, unless it is empty.
	Host string
	Dial func(context.Context) (net.Conn, error)
}

var errPrivatePort = errs.Errorf(errs.CodeForbidden, "the sandbox's ports need its traffic access token")

// E2BPort opens a port to whoever knows a sandbox's id, with its key. Private ports also need its token.
func (a *App) E2BPort(ctx context.Context, id fleet.E2BID, port uint16, token auth.Secret, from string) (E2BPort, error) {
	if !a.auth.HasPortKey(id) {
		return E2BPort{}, ErrNoE2BSandbox
	}
	session, err := a.e2bSession(ctx, id)
	if err != nil {
		return E2BPort{}, err
	}
	if session.E2B.Ports.Private {
		if token == "" {
			return E2BPort{}, errPrivatePort
		}
		if _, err := a.E2BByToken(ctx, id, token, from); err != nil {
			return E2BPort{}, errPrivatePort
		}
	}
	return E2BPort{
		Host: session.E2B.Ports.HostFor(port),
		Dial: func(ctx context.Context) (net.Conn, error) { return a.engine.E2B.Dial(ctx, session, port) },
	}, nil
}

// Create returns a running sandbox. With [sandbox.LabelSession] in the metadata, it is that session's.
func (e E2B) Create(ctx context.Context, req fleet.E2BRequest, idempotencyKey string) (E2BSandbox, error) {
	a := e.caller.app
	name, named := req.Metadata[sandbox.LabelSession]
	// Another Sandboard, which uses this one as its provider, labels several sandboxes with one session.
	_, nested := req.Metadata[sandbox.LabelDeployment]
	named = named && !nested
	if named {
		idempotencyKey = ""
	}
	tenant, err := e.tenantFor(req.Metadata)
	if err != nil {
		return E2BSandbox{}, err
	}
	req.ID, err = a.auth.NewE2BID(ctx, e.caller.Principal, idempotencyKey)
	if err != nil {
		return E2BSandbox{}, err
	}
	req.Session = fleet.SessionID(req.ID)
	if named {
		req.Session = fleet.SessionID(name)
	}
	session, err := a.engine.E2B.Create(ctx, tenant, req, e.caller.Actor())
	if err != nil && !named && idempotencyKey == "" {
		// Nobody can ask for this sandbox again. If it cannot be ended now, its timeout does that.
		key := fleet.SessionKey{Tenant: tenant, ID: req.Session}
		ctx := context.WithoutCancel(ctx)
		if _, missing := a.engine.Sessions.Get(ctx, key); missing == nil {
			_, _ = a.engine.Sessions.End(ctx, key, false, e.caller.cause("its create failed"))
		}
	}
	return e.wrap(session), err
}

// List returns the caller's sandboxes that have not ended.
func (e E2B) List(ctx context.Context, query db.E2BQuery) (db.Page[E2BSandbox], error) {
	page, err := e.caller.app.db.E2BSessions(ctx, e.caller.Scope, query)
	wrapped := db.Page[E2BSandbox]{Next: page.Next}
	for _, session := range page.Items {
		wrapped.Items = append(wrapped.Items, e.wrap(session))
	}
	return wrapped, err
}

// Templates lists the default profile under the name base, and then the others that some tenant of the caller may use.
func (e E2B) Templates(ctx context.Context) ([]fleet.ProfileSummary, error) {
	a := e.caller.app
	if err := a.engine.LoadTemplates(ctx); err != nil {
		return nil, err
	}
	scope := e.caller.Scope
	only, _ := scope.Single()
	usual := a.engine.DefaultProfile(only)
	usual.Name = fleet.BaseProfile
	all := []fleet.ProfileSummary{a.summarize(usual)}
	for _, profile := range a.engine.Profiles() {
		if profile.Name == fleet.BaseProfile || !scope.All && !slices.ContainsFunc(scope.Tenants, profile.Tenants.Admits) {
			continue
		}
		// A template is listed once, by its own name.
		if ref, err := fleet.ParseTemplateRef(only, string(profile.Name)); err == nil {
			profile.Name = fleet.ProfileName(ref.Name)
		}
		if profile.Name != all[len(all)-1].Name {
			all = append(all, a.summarize(profile))
		}
	}
	return all, nil
}

// Snapshot finds a snapshot by its id or its name.
func (e E2B) Snapshot(ctx context.Context, name string) (fleet.Checkpoint, error) {
	return e.caller.app.engine.E2B.Snapshot(ctx, e.caller.Scope, name)
}

// Snapshots lists the caller's snapshots, or those of one sandbox or name.
func (e E2B) Snapshots(
	ctx context.Context,
	of fleet.E2BID,
	name string,
	paging db.Paging,
) (db.Page[fleet.Checkpoint], error) {
	// A sandbox that has ended is still found if its session is named after it.
	live, err := e.Sandbox(ctx, of)
	if err != nil && errs.CodeOf(err) != errs.CodeSessionNotFound {
		return db.Page[fleet.Checkpoint]{}, err
	}
	session := cmp.Or(live.Key.ID, fleet.SessionID(of.Stored()))
	scope := e.caller.Scope
	if err == nil {
		scope = fleet.OneTenant(live.Key.Tenant)
	}
	return e.caller.app.db.Snapshots(ctx, scope, session, name, paging)
}

// DeleteSnapshot deletes a snapshot by its id or its name.
func (e E2B) DeleteSnapshot(ctx context.Context, name string) error {
	return e.caller.app.engine.E2B.DeleteSnapshot(ctx, e.caller.Scope, name, e.caller.Actor())
}
