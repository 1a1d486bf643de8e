// Package auth knows who is asking and what they may do, and keeps the audit of
// what they saw. It speaks no HTTP to callers and holds no SQL.
package auth

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// Role is a named set of rights.
type Role string

// The roles.
const (
	Viewer  Role = "viewer"
	Support Role = "support"
	Admin   Role = "admin"
	App     Role = "app"
)

// Roles lists every role, in the order that pages show them.
func Roles() []Role { return []Role{Viewer, Support, Admin, App} }

// Right is something that a caller may be allowed to do. Its text completes
// the sentence "you may not ...".
type Right string

// The rights.
const (
	// Anyone needs no sign-in.
	Anyone   Right = "use a public page"
	SignedIn Right = "sign in"
	// See covers the dashboard, lists, counts and history.
	See Right = "see the dashboard and its lists"
	// Inspect covers one session, asked for by id, and the names of its files.
	Inspect      Right = "inspect a session"
	ReadFiles    Right = "read the contents of files"
	ListSessions Right = "list sessions"
	// FollowEvents covers the history of the caller's tenants, which holds no contents.
	FollowEvents Right = "follow events"
	SeeCommands  Right = "see command lines"
	Signal       Right = "stop commands"
	Mute         Right = "mute failures"
	// Terminal covers opening one, and all about those that were opened.
	Terminal Right = "use a terminal"
	Wake     Right = "wake a sandbox"
	Work     Right = "create, use, pause or end sessions"
	// BringBack covers single files from a checkpoint, and with Work any rewind.
	BringBack Right = "bring back files"
	// Repair covers scans, plans, holds, resuming, restoring and purging.
	Repair    Right = "repair or reclaim sandboxes"
	ReadAudit Right = "read the audit"
	// Manage is held only by an admin of all tenants.
	Manage Right = "manage providers and access"
)

var rights = map[Role][]Right{
	Viewer:  {SignedIn, See, ListSessions, FollowEvents, Inspect},
	Support: {SignedIn, See, ListSessions, FollowEvents, Inspect, ReadFiles, SeeCommands, Signal, BringBack, Wake, Mute},
	Admin:   {SignedIn, See, ListSessions, FollowEvents, Inspect, ReadFiles, SeeCommands, Signal, BringBack, Wake, Mute, Work, Terminal, Repair, ReadAudit},
	App:     {SignedIn, ListSessions, FollowEvents, Inspect, ReadFiles, SeeCommands, Signal, BringBack, Work},
}

// EveryTenant stands for all tenants in a list of them.
const EveryTenant = "*"

// MaxTenants bounds the tenants that one grant names.
const MaxTenants = 1000

// Grant is a role within some tenants, or within all.
type Grant struct {
	Role  Role
	Scope fleet.Scope
}

// NewGrant checks a role and its tenants. No list at all means every tenant. An
// empty one is refused, lest a list that came out empty grant everything.
func NewGrant(role Role, tenants []string) (Grant, error) {
	switch {
	case !slices.Contains(Roles(), role):
		return Grant{}, errs.Invalid("role must be viewer, support, admin or app, not %q", role).At("role")
	case tenants == nil || slices.Equal(tenants, []string{EveryTenant}):
		return Grant{role, fleet.Scope{All: true, NoForeign: role != Admin}}, nil
	case len(tenants) == 0:
		return Grant{}, errs.Invalid("tenants is empty").WithRemedy("Name at least one tenant, or * for all.").At("tenants")
	case len(tenants) > MaxTenants:
		return Grant{}, errs.Invalid("tenants has %d entries; the limit is %d", len(tenants), MaxTenants).At("tenants")
	case slices.Contains(tenants, EveryTenant):
		return Grant{}, errs.Invalid("tenants holds both * and names").WithRemedy("Give either * alone, or names.").At("tenants")
	}
	grant := Grant{Role: role}
	for _, tenant := range slices.Compact(slices.Sorted(slices.Values(tenants))) {
		if err := ident.Check("a name in tenants", tenant); err != nil {
			return Grant{}, errs.Invalid("%w", err).At("tenants")
		}
		grant.Scope.Tenants = append(grant.Scope.Tenants, fleet.Tenant(tenant))
	}
	return grant, nil
}

// Owner is the grant of an admin of all tenants.
func Owner() Grant { return Grant{Admin, fleet.AllTenants()} }

// Can reports whether the grant holds a right, within its tenants.
func (g Grant) Can(right Right) bool {
	if right == Manage {
		return g.Role == Admin && g.Scope.All
	}
	return right == Anyone || slices.Contains(rights[g.Role], right)
}

// Tenants returns the list that [NewGrant] takes.
func (g Grant) Tenants() []string {
	if g.Scope.All {
		return []string{EveryTenant}
	}
	names := make([]string, len(g.Scope.Tenants))
	for i, tenant := range g.Scope.Tenants {
		names[i] = string(tenant)
	}
	return names
}

// Reach names the grant's tenants for a person.
func (g Grant) Reach() string {
	if g.Scope.All {
		return "all tenants"
	}
	return strings.Join(g.Tenants(), ", ")
}

// Describe is a phrase such as "support in acme, globex".
func (g Grant) Describe() string { return string(g.Role) + " in " + g.Reach() }

// Principal is who is asking. The zero Principal is nobody, and has no rights.
type Principal struct {
	Name string
	Grant
	// Kind is [KindSignIn] for a person and [KindToken] for a program.
	Kind Kind
	// Credential is empty for the token that the environment sets.
	Credential ID
	Expires    time.Time
	// Assistant marks a program that looks for a person, and so needs a reason where they would.
	Assistant bool
	// From is the caller's address.
	From string
}

// IsZero reports whether p is nobody.
func (p Principal) IsZero() bool { return p.Role == "" }

// IsPerson reports whether p signed in with a browser.
func (p Principal) IsPerson() bool { return p.Kind == KindSignIn }

// Actor is p as history and the audit name it.
func (p Principal) Actor() fleet.Actor { return fleet.Actor{Name: p.Name, From: p.From} }

type principalKey struct{}

// With returns a context that carries p.
func With(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// From returns the principal in ctx, or nobody.
func From(ctx context.Context) Principal {
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p
}
