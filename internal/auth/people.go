package auth

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// How long a one-time link waits to be used.
const (
	// AdminLinkFor is short, because the link is printed where logs collect.
	AdminLinkFor  = time.Hour
	InvitationFor = 3 * 24 * time.Hour
)

// SignInPath is the page, below the public URL, that takes a one-time link.
const SignInPath = "/signin"

// SignIn is what a browser keeps in its cookie.
type SignIn struct {
	Secret Secret
	Lasts  time.Duration
}

// AdminLink returns a one-time link that signs in an admin of all tenants. It is
// for the console: whoever can open the database can have one.
func (s *Service) AdminLink(ctx context.Context, publicURL string) (string, error) {
	admin := Person{Name: AdminName, Grant: Owner(), Source: SourceConsole}
	return s.newLink(ctx, publicURL, admin, AdminLinkFor, fleet.Actor{Name: fleet.ActorSystem})
}

// Invite returns a one-time link for a person, new or known. If it changes their
// grant, their sign-ins end.
func (s *Service) Invite(ctx context.Context, publicURL, name string, grant Grant, by fleet.Actor) (string, error) {
	name = strings.TrimSpace(name)
	if err := checkName(name); err != nil {
		return "", err
	}
	if grant.Role == App {
		return "", errs.Invalid("role app is for programs").WithRemedy("Create a token instead.").At("role")
	}
	return s.newLink(ctx, publicURL, Person{Name: name, Grant: grant, Source: SourceInvitation}, InvitationFor, by)
}

func (s *Service) newLink(ctx context.Context, publicURL string, person Person, lasts time.Duration, by fleet.Actor) (string, error) {
	link, secret := s.credentialOf(person, KindLink, lasts)
	link.CreatedBy = by.Name
	err := s.store.Issue(ctx, Issue{Credential: link, Person: &person, Entry: s.entry(by, LinkCreated, link.describe())})
	if err := s.settle(ctx, err); err != nil {
		return "", err
	}
	return strings.TrimSuffix(publicURL, "/") + SignInPath + "?token=" + string(secret), nil
}

func (s *Service) credentialOf(person Person, kind Kind, lasts time.Duration) (Credential, Secret) {
	now := s.now()
	return Credential{Kind: kind, Name: person.Name, Grant: person.Grant, Source: person.Source, Expires: now.Add(lasts)}.mint(now)
}

// Link describes a one-time link without using it up.
func (s *Service) Link(ctx context.Context, secret Secret, from string) (Credential, error) {
	link, err := s.find(ctx, KindLink, secret)
	return link, s.countFailure(from, err)
}

// Redeem exchanges a link for a sign-in. Of any number who race, one gets it.
func (s *Service) Redeem(ctx context.Context, link Credential, from string) (SignIn, error) {
	in, err := s.signIn(ctx, Person{Name: link.Name, Grant: link.Grant, Source: link.Source}, link.ID, from)
	if errors.Is(err, fleet.ErrNoRecord) {
		return SignIn{}, notValid(KindLink)
	}
	return in, err
}

// Impersonate signs in a sample person with no proof. Only the demo may call it.
func (s *Service) Impersonate(ctx context.Context, name string, grant Grant, from string) (SignIn, error) {
	return s.signIn(ctx, Person{Name: name, Grant: grant, Source: SourceDemo}, "", from)
}

func (s *Service) signIn(ctx context.Context, person Person, spends ID, from string) (SignIn, error) {
	lasts := 7 * 24 * time.Hour
	if person.Source == SourceOIDC {
		lasts = 12 * time.Hour
	}
	c, secret := s.credentialOf(person, KindSignIn, cmp.Or(s.rules.Load().SignInFor, lasts))
	c.LastUsed, c.LastFrom, person.SignedIn = c.Created, from, c.Created
	entry := s.entry(c.principal(from).Actor(), SignedInAction, "as "+c.Describe()+", by "+string(person.Source))
	err := s.store.Issue(ctx, Issue{Credential: c, Spends: spends, Person: &person, Entry: entry})
	if err := s.settle(ctx, err); err != nil {
		return SignIn{}, err
	}
	return SignIn{secret, c.Expires.Sub(c.Created)}, nil
}

// SignOut ends a person's sign-in. It does nothing to a token.
func (s *Service) SignOut(ctx context.Context, p Principal) error {
	if !p.IsPerson() {
		return nil
	}
	err := s.store.Revoke(ctx, p.Credential, func(Credential) (Entry, error) { return s.entry(p.Actor(), SignedOut, ""), nil })
	if errors.Is(err, fleet.ErrNoRecord) {
		return nil
	}
	return s.settle(ctx, err)
}

// People lists everyone who was invited or has signed in, by name.
func (s *Service) People(ctx context.Context) ([]Person, error) { return s.store.People(ctx) }

// RemovePerson ends a person's sign-ins and links. It does not keep out someone
// whom the identity provider still admits.
func (s *Service) RemovePerson(ctx context.Context, name string, by fleet.Actor) error {
	if err := checkName(name); err != nil {
		return err
	}
	err := s.store.RemovePerson(ctx, name, s.entry(by, PersonRemoved, name))
	if errors.Is(err, fleet.ErrNoRecord) {
		return errs.Errorf(errs.CodeNotFound, "no person named %q", name).WithRemedy("They may have been removed already.")
	}
	return s.settle(ctx, err)
}
