package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// NewToken issues a bearer token. A zero expiry means never.
func (s *Service) NewToken(ctx context.Context, name string, grant Grant, expires time.Time, by fleet.Actor) (Credential, Secret, error) {
	return s.issueToken(ctx, name, grant, expires, by, newSecret(KindToken))
}

func (s *Service) issueToken(ctx context.Context, name string, grant Grant, expires time.Time, by fleet.Actor, secret Secret) (Credential, Secret, error) {
	name = strings.TrimSpace(name)
	if err := checkName(name); err != nil {
		return Credential{}, "", err
	}
	token := Credential{Kind: KindToken, Name: name, Grant: grant, CreatedBy: by.Name, Expires: expires}.withSecret(secret, s.now())
	if token.Expired(token.Created) {
		return Credential{}, "", errs.Invalid("expires must be in the future")
	}
	err := s.store.Issue(ctx, Issue{Credential: token, Entry: s.entry(by, TokenCreated, token.describe())})
	return token, secret, err
}

// Credentials lists those of some kinds, newest first. An expired token stays
// listed until it is revoked, to explain why its program is refused.
func (s *Service) Credentials(ctx context.Context, kinds ...Kind) ([]Credential, error) {
	all, err := s.store.Credentials(ctx, s.now())
	return slices.DeleteFunc(all, func(c Credential) bool { return !slices.Contains(kinds, c.Kind) }), err
}

// Revoke ends a token, a link or a sign-in at once, on open sockets too.
func (s *Service) Revoke(ctx context.Context, kind Kind, id ID, by fleet.Actor) error {
	action, ok := map[Kind]Action{KindToken: TokenRevoked, KindLink: LinkWithdrawn, KindSignIn: SignInRevoked}[kind]
	if !ok {
		return errs.Invalid("kind must be token, link or signin, not %.50q", kind)
	}
	err := fleet.ErrNoRecord
	if ident.Check("id", string(id)) == nil {
		err = s.store.Revoke(ctx, id, func(c Credential) (Entry, error) {
			if c.Kind != kind {
				return Entry{}, fleet.ErrNoRecord
			}
			return s.entry(by, action, c.describe()), nil
		})
	}
	if errors.Is(err, fleet.ErrNoRecord) {
		return errs.Errorf(errs.CodeNotFound, "no such %s", kind).WithRemedy("It may have been revoked already.")
	}
	return s.settle(ctx, err)
}

func (c Credential) describe() string {
	return fmt.Sprintf("%s, %s (%s)", c.Name, c.Describe(), c.ID)
}
