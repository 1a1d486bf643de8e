package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// AdminName is the name of the environment's token, and of whoever follows the
// link that the console prints.
const AdminName = "admin"

// touchEvery spares a busy token a write for each request.
const touchEvery = time.Minute

// Options configure a [Service].
type Options struct {
	Store Store
	// AdminToken, if set, is the bearer token of an admin of all tenants.
	AdminToken string
	// These are the first [Rules].
	SignInFor     time.Duration
	RequireReason bool
	OIDC          *OIDC
	// Salts, if set, keep whoever has only the database from working out E2B access tokens.
	Salts  func() ([][]byte, error)
	Logger *slog.Logger
	// Now dates records and decides what has expired. Nil means time.Now.
	Now func() time.Time
}

// Service checks credentials, issues and revokes them, and writes the audit.
type Service struct {
	store      Store
	adminToken Digest
	rules      atomic.Pointer[CheckedRules]
	salts      func() ([][]byte, error)
	log        *slog.Logger
	now        func() time.Time

	attempts attempts
	watches  watches
	sittings sittings
}

// New checks the options. It does not call the identity provider, so one that
// is down does not stop the start.
func New(opts Options) (*Service, error) {
	rules, err := Rules{opts.SignInFor, opts.RequireReason, opts.OIDC}.Check()
	if err != nil {
		return nil, err
	}
	s := &Service{
		store: opts.Store,
		salts: opts.Salts,
		log:   cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		now:   opts.Now,
	}
	if s.now == nil {
		s.now = time.Now
	}
	if s.salts == nil {
		s.salts = func() ([][]byte, error) { return [][]byte{nil}, nil }
	}
	if opts.AdminToken != "" {
		s.adminToken = Secret(opts.AdminToken).Digest()
	}
	s.SetRules(rules)
	return s, nil
}

// HasAdminToken reports whether [Options.AdminToken] is set.
func (s *Service) HasAdminToken() bool { return s.adminToken != "" }

// Bearer returns the principal behind a token.
func (s *Service) Bearer(ctx context.Context, token Secret, from string) (Principal, error) {
	// This token alone may be weak enough to guess, so an address that is being
	// limited learns nothing of it, unless it has shown the token before.
	if subtle.ConstantTimeCompare([]byte(token.Digest()), []byte(s.adminToken)) == 1 && s.attempts.pass(from, s.now()) {
		return Principal{Name: AdminName, Grant: Owner(), Kind: KindToken, From: from}, nil
	}
	p, err := s.present(ctx, KindToken, token, from)
	return p, s.countFailure(from, err)
}

// Cookie returns the person behind a sign-in. A stale cookie is no failed attempt.
func (s *Service) Cookie(ctx context.Context, cookie Secret, from string) (Principal, error) {
	return s.present(ctx, KindSignIn, cookie, from)
}

func (s *Service) present(ctx context.Context, kind Kind, secret Secret, from string) (Principal, error) {
	c, err := s.find(ctx, kind, secret)
	if err != nil {
		return Principal{}, err
	}
	if now := s.now(); now.Sub(c.LastUsed) >= touchEvery {
		if err := s.store.TouchCredential(ctx, c.ID, now, from); err != nil && ctx.Err() == nil {
			s.log.Warn("record the use of a credential", "credential", c.ID, "error", err)
		}
	}
	return c.principal(from), nil
}

func (s *Service) find(ctx context.Context, kind Kind, secret Secret) (Credential, error) {
	c, err := s.store.Credential(ctx, secret.Digest())
	if errors.Is(err, fleet.ErrNoRecord) || err == nil && (c.Kind != kind || c.Expired(s.now())) {
		return Credential{}, notValid(kind)
	}
	return c, err
}

func notValid(kind Kind) error {
	switch kind {
	case KindToken:
		return errs.Errorf(errs.CodeUnauthorized, "the token is wrong, expired or revoked").
			WithRemedy("Ask an admin for a new one.")
	case KindLink:
		return errs.Errorf(errs.CodeUnauthorized, "this link has been used, has expired or was withdrawn").
			WithRemedy("Ask an admin for a new one.")
	default:
		return errs.Errorf(errs.CodeUnauthorized, "your sign-in has ended").WithRemedy("Sign in again.")
	}
}

var errTooManyFailures = errs.Errorf(errs.CodeRateLimited, "too many failed attempts from this address").
	WithRemedy("Check the token or the link, and try again in a minute.")

// countFailure turns a refusal into a rate limit once an address has had too many.
func (s *Service) countFailure(from string, err error) error {
	if errs.CodeOf(err) != errs.CodeUnauthorized {
		return err
	}
	if !s.attempts.fail(from, s.now()) {
		return errTooManyFailures
	}
	s.log.Warn("failed attempt to sign in", "from", from, "error", err)
	return err
}
