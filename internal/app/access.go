package app

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Access manages people and tokens. Only an admin of all tenants gets one.
type Access struct{ caller Caller }

// Access refuses anyone but an admin of all tenants.
func (c Caller) Access() (Access, error) {
	return with(c, auth.Manage, func() (Access, error) { return Access{c}, nil })
}

// SignInSettings are the ways in that the configuration sets.
type SignInSettings struct {
	Issuer     string
	Groups     []auth.GroupRule
	AdminToken bool
}

// Settings returns the configured ways in.
func (a Access) Settings() SignInSettings {
	service := a.caller.app.auth
	return SignInSettings{
		Issuer:     service.Issuer(),
		Groups:     service.GroupRules(),
		AdminToken: service.HasAdminToken(),
	}
}

// People lists everyone who was invited or has signed in.
func (a Access) People(ctx context.Context) ([]auth.Person, error) {
	return a.caller.app.auth.People(ctx)
}

// Invite returns a one-time link that signs a person in.
func (a Access) Invite(ctx context.Context, publicURL, name string, grant auth.Grant) (string, error) {
	isCaller := a.caller.IsPerson() && strings.EqualFold(strings.TrimSpace(name), a.caller.Name)
	if keepsAll := grant.Role == auth.Admin && grant.Scope.All; isCaller && !keepsAll {
		return "", errs.Invalid("you are signed in as %s, and this would sign you out and take your access away", a.caller.Name).
			WithRemedy("Invite another name, or ask another admin.").At("name")
	}
	return a.caller.app.auth.Invite(ctx, publicURL, name, grant, a.caller.Actor())
}

// KnownAs returns a name as the person who has it spells it.
func (a Access) KnownAs(ctx context.Context, name string) (string, error) {
	return a.caller.app.auth.KnownAs(ctx, name)
}

// UnknownTenant is a tenant with no session and no sandbox. Meant is its name in lower case, if that tenant is known.
type UnknownTenant struct{ Name, Meant fleet.Tenant }

// UnknownTenants returns the tenants of a grant that may be typing mistakes.
func (a Access) UnknownTenants(ctx context.Context, grant auth.Grant) (unknown []UnknownTenant, err error) {
	known := func(name fleet.Tenant) bool {
		page, failed := a.caller.app.db.Tenants(ctx, fleet.Scope{Tenants: []fleet.Tenant{name}}, db.Paging{Limit: 1})
		err = cmp.Or(err, failed)
		return len(page.Items) > 0
	}
	for _, name := range grant.Scope.Tenants {
		if known(name) {
			continue
		}
		tenant := UnknownTenant{Name: name}
		if lower := fleet.Tenant(strings.ToLower(string(name))); known(lower) {
			tenant.Meant = lower
		}
		unknown = append(unknown, tenant)
	}
	return unknown, err
}

// RemovePerson ends a person's sign-ins and links.
func (a Access) RemovePerson(ctx context.Context, name string) error {
	return a.caller.app.auth.RemovePerson(ctx, name, a.caller.Actor())
}

// Credentials lists the credentials of some kinds, newest first.
func (a Access) Credentials(ctx context.Context, kinds ...auth.Kind) ([]auth.Credential, error) {
	return a.caller.app.auth.Credentials(ctx, kinds...)
}

// NewToken issues a bearer token, which with forE2B is a key for E2B's clients too. A zero expiry means never.
func (a Access) NewToken(
	ctx context.Context,
	name string,
	grant auth.Grant,
	expires time.Time,
	forE2B bool,
) (auth.Credential, auth.Secret, error) {
	if forE2B {
		return a.caller.app.auth.NewE2BKey(ctx, name, grant, expires, a.caller.Actor())
	}
	return a.caller.app.auth.NewToken(ctx, name, grant, expires, a.caller.Actor())
}

// Revoke ends a token, a link or a sign-in at once.
func (a Access) Revoke(ctx context.Context, kind auth.Kind, id auth.ID) error {
	return a.caller.app.auth.Revoke(ctx, kind, id, a.caller.Actor())
}
