package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// e2bPrefix, and then only hex digits, is all that some of E2B's clients accept as a key.
const e2bPrefix = "e2b_"

// NewE2BKey issues a token that E2B's clients accept.
func (s *Service) NewE2BKey(ctx context.Context, name string, grant Grant, expires time.Time, by fleet.Actor) (Credential, Secret, error) {
	if grant.Role != App {
		return Credential{}, "", errs.Invalid("a key for E2B's clients must have the role app").At("format")
	}
	var random [20]byte
	_, _ = rand.Read(random[:]) // Documented never to fail.
	return s.issueToken(ctx, name, grant, expires, by, Secret(e2bPrefix+hex.EncodeToString(random[:])))
}

// e2bKey is a token from which others are derived.
type e2bKey struct {
	Credential
	salts [][]byte
}

func (k e2bKey) derive(salt []byte, purpose, from string) string {
	mac := hmac.New(sha256.New, append([]byte(k.Digest), salt...))
	mac.Write([]byte(purpose + "\x00" + from))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// accessTokens open one sandbox, and the first is the one that is given out. They are not stored, and stand for as long as the key does.
func (k e2bKey) accessTokens(id fleet.E2BID) (tokens []Secret) {
	for _, salt := range k.salts {
		tokens = append(tokens, Secret(string(k.ID)+"."+k.derive(salt, "access", string(id))))
	}
	return tokens
}

func (s *Service) e2bKey(ctx context.Context, id ID) (key e2bKey, err error) {
	if ident.Check("id", string(id)) != nil {
		return key, errBadAccessToken
	}
	key.Credential, err = s.store.CredentialByID(ctx, id)
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && (key.Kind != KindToken || key.Expired(s.now())) {
		return e2bKey{}, errBadAccessToken
	} else if err == nil {
		key.salts, err = s.salts()
	}
	return key, err
}

var (
	errBadAccessToken = errs.Errorf(errs.CodeUnauthorized, "the sandbox's access token is missing or wrong, or its key was revoked").
				WithRemedy("Connect to the sandbox again, with a valid key.")
	errBadSignature = errs.Errorf(errs.CodeUnauthorized, "the signature is wrong, or its sandbox or its key is gone").WithRemedy("Make a new URL.")
	// ErrOtherTenant is an access token shown to a sandbox that its holder must not learn of.
	ErrOtherTenant = errors.New("the sandbox is another tenant's")
)

// AccessToken returns the token with which p's programs reach one sandbox.
func (s *Service) AccessToken(ctx context.Context, p Principal, id fleet.E2BID) (Secret, error) {
	c, err := s.e2bKey(ctx, p.Credential)
	if err != nil {
		return "", err
	}
	return c.accessTokens(id)[0], nil
}

// NewE2BID is random, or the same for each call with the same credential and idempotency key.
func (s *Service) NewE2BID(ctx context.Context, p Principal, idempotencyKey string) (fleet.E2BID, error) {
	if idempotencyKey == "" {
		return fleet.E2BID(strings.ToLower(rand.Text())[:fleet.E2BIDLength]), nil
	}
	c, err := s.e2bKey(ctx, p.Credential)
	// An id is no secret, and a retry must get the same one after a rotation.
	return fleet.E2BID(c.derive(nil, "id", idempotencyKey)[:fleet.E2BIDLength]), err
}

// AccessBearer returns the principal whose key an access token to a sandbox came from.
func (s *Service) AccessBearer(ctx context.Context, token Secret, id fleet.E2BID, tenant fleet.Tenant, from string) (Principal, error) {
	credential, _, _ := strings.Cut(string(token), ".")
	c, err := s.e2bKey(ctx, ID(credential))
	isShown := func(own Secret) bool { return hmac.Equal([]byte(token), []byte(own)) }
	if err == nil && !c.Scope.Has(tenant) {
		return Principal{}, ErrOtherTenant
	} else if err == nil && !slices.ContainsFunc(c.accessTokens(id), isShown) {
		err = errBadAccessToken
	}
	if err != nil {
		return Principal{}, s.countFailure(from, err)
	}
	return c.principal(from), nil
}

// Signer finds the sandbox, and the key, whose access token made a signature. A signed
// URL names neither, so an address that keeps failing is refused before the search.
func (s *Service) Signer(ctx context.Context, from string, sandboxes func() (map[fleet.E2BID]fleet.Tenant, error), signed func(Secret) bool) (Principal, fleet.E2BID, error) {
	if s.attempts.exhausted(from, s.now()) {
		return Principal{}, "", errTooManyFailures
	}
	salts, saltErr := s.salts()
	tokens, err := s.Credentials(ctx, KindToken)
	if err := cmp.Or(saltErr, err); err != nil {
		return Principal{}, "", err
	}
	keys := map[fleet.Tenant][]e2bKey{}
	var ofAllTenants []e2bKey
	for _, c := range tokens {
		if c.Expired(s.now()) {
			continue
		}
		if c.Scope.All {
			ofAllTenants = append(ofAllTenants, e2bKey{c, salts})
		}
		for _, tenant := range c.Scope.Tenants {
			keys[tenant] = append(keys[tenant], e2bKey{c, salts})
		}
	}
	candidates, err := sandboxes()
	if err != nil {
		return Principal{}, "", err
	}
	for id, tenant := range candidates {
		for _, c := range slices.Concat(keys[tenant], ofAllTenants) {
			if slices.ContainsFunc(c.accessTokens(id), signed) {
				return c.principal(from), id, nil
			}
		}
	}
	return Principal{}, "", s.countFailure(from, errBadSignature)
}
