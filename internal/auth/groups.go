package auth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// GroupRule gives a role to the members of one of the identity provider's groups,
// or else to one verified email address, or else to all those of a domain.
type GroupRule struct {
	Group, Email, Domain string
	Role                 Role
	// Tenants is required: [EveryTenant] alone means all.
	Tenants []string
}

// Who names those whom the rule lets in.
func (r GroupRule) Who() string { return cmp.Or(r.Group, r.Email, "*@"+r.domain()) }

func (r GroupRule) domain() string { return strings.TrimPrefix(r.Domain, "@") }

func (r GroupRule) matches(who identity) bool {
	switch {
	case r.Group != "":
		return slices.Contains(who.groups, r.Group)
	case r.Email != "":
		return sameAddress(r.Email, who.email)
	}
	return sameAddress(r.domain(), who.domain)
}

// sameAddress ignores the case of ASCII only: other letters fold into lookalikes.
func sameAddress(rule, theirs string) bool {
	return theirs != "" && len(rule) == len(theirs) && strings.EqualFold(rule, theirs)
}

// Describe is a phrase such as "support in acme, globex".
func (r GroupRule) Describe() string {
	grant, _ := NewGrant(r.Role, r.Tenants) // Rules are checked at the start.
	return grant.Describe()
}

// GroupRules returns who may enter through the identity provider, if there is one.
func (s *Service) GroupRules() []GroupRule {
	if idp := s.rules.Load().idp; idp != nil {
		return idp.Groups
	}
	return nil
}

func checkGroupRules(rules []GroupRule) error {
	if len(rules) == 0 {
		return errors.New("access.oidc.groups is empty, so nobody could sign in")
	}
	for i, rule := range rules {
		_, err := NewGrant(rule.Role, rule.Tenants)
		switch {
		case rule.Group+rule.Email+rule.Domain == "":
			err = errors.New("group is required, or else email or domain")
		case rule.Group+rule.Email+rule.Domain != cmp.Or(rule.Group, rule.Email, rule.Domain):
			err = errors.New("give only one of group, email and domain")
		case rule.Email != "" && !strings.Contains(rule.Email, "@") || strings.ContainsAny(rule.domain(), "@*/"):
			err = errors.New("write email like lee@example.com, and domain like example.com")
		case rule.Role == App:
			err = errors.New("role app is for tokens: use viewer, support or admin")
		case len(rule.Tenants) == 0:
			err = errors.New(`tenants is required: name some, or ["*"] for all`)
		}
		if err != nil {
			return fmt.Errorf("access.oidc.groups[%d]: %w", i, err)
		}
	}
	return nil
}

// grantFor gives the strongest role that matches, in the tenants of that role's
// rules only: an admin of one tenant who may view all is not an admin of all.
func grantFor(rules []GroupRule, who identity) (Grant, bool) {
	for _, role := range []Role{Admin, Support, Viewer} {
		var tenants []string
		for _, rule := range rules {
			if rule.Role == role && rule.matches(who) {
				tenants = append(tenants, rule.Tenants...)
			}
		}
		if slices.Contains(tenants, EveryTenant) {
			tenants = []string{EveryTenant}
		}
		if len(tenants) > 0 {
			grant, err := NewGrant(role, slices.Compact(slices.Sorted(slices.Values(tenants))))
			return grant, err == nil
		}
	}
	return Grant{}, false
}
