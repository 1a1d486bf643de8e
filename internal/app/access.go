package app

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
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
	return SignInSettings{service.Issuer(), service.GroupRules(), service.HasAdminToken()}
}

// People lists everyone who was invited or has signed in.
func (a Access) People(ctx context.Context) ([]auth.Person, error) {
	return a.caller.app.auth.People(ctx)
}

// Invite returns a one-time link that signs a person in.
func (a Access) Invite(ctx context.Context, publicURL, name string, grant auth.Grant) (string, error) {
	return a.caller.app.auth.Invite(ctx, publicURL, name, grant, a.caller.Actor())
}

// RemovePerson ends a person's sign-ins and links.
func (a Access) RemovePerson(ctx context.Context, name string) error {
	return a.caller.app.auth.RemovePerson(ctx, name, a.caller.Actor())
}

// Credentials lists those of some kinds, newest first.
func (a Access) Credentials(ctx context.Context, kinds ...auth.Kind) ([]auth.Credential, error) {
	return a.caller.app.auth.Credentials(ctx, kinds...)
}

// NewToken issues a bearer token, which with forE2B is a key for E2B's clients too. A zero expiry means never.
func (a Access) NewToken(ctx context.Context, name string, grant auth.Grant, expires time.Time, forE2B bool) (auth.Credential, auth.Secret, error) {
	if forE2B {
		return a.caller.app.auth.NewE2BKey(ctx, name, grant, expires, a.caller.Actor())
	}
	return a.caller.app.auth.NewToken(ctx, name, grant, expires, a.caller.Actor())
}

// Revoke ends a token, a link or a sign-in at once.
func (a Access) Revoke(ctx context.Context, kind auth.Kind, id auth.ID) error {
	return a.caller.app.auth.Revoke(ctx, kind, id, a.caller.Actor())
}
