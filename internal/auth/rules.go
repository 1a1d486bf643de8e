package auth

import (
	"errors"
	"time"
)

// Rules are the settings of a [Service] that a reload may replace.
type Rules struct {
	// SignInFor is how long a sign-in lasts. Zero means 12 hours through an
	// identity provider and 7 days through a link, which is harder to come by again.
	SignInFor time.Duration
	// RequireReason makes a person say why before opening a session's files.
	RequireReason bool
	OIDC          *OIDC
}

// CheckedRules are ready to be put in force.
type CheckedRules struct {
	Rules
	idp *identityProvider
}

// Check does not call the identity provider, so one that is down stops nothing.
func (r Rules) Check() (_ *CheckedRules, err error) {
	if r.SignInFor < 0 {
		return nil, errors.New("access.sign_in_for must be positive")
	}
	checked := &CheckedRules{Rules: r}
	if r.OIDC != nil {
		checked.idp, err = newIdentityProvider(*r.OIDC)
	}
	return checked, err
}

// SetRules applies to every later request. Whoever is signed in keeps their role until that ends.
func (s *Service) SetRules(rules *CheckedRules) { s.rules.Store(rules) }
