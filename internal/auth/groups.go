package auth

import (
	"errors"
	"fmt"
	"slices"
)

// GroupRule gives the members of one of the identity provider's groups a role.
type GroupRule struct {
	Group string
	Role  Role
	// Tenants is required: [EveryTenant] alone means all.
	Tenants []string
}

// Describe is a phrase such as "support in acme, globex".
func (r GroupRule) Describe() string {
	grant, _ := NewGrant(r.Role, r.Tenants) // Rules are checked at the start.
	return grant.Describe()
}

// GroupRules returns who may enter through the identity provider, if there is one.
func (s *Service) GroupRules() []GroupRule {
	if s.idp == nil {
		return nil
	}
	return s.idp.Groups
}

func checkGroupRules(rules []GroupRule) error {
	if len(rules) == 0 {
		return errors.New("access.oidc.groups is empty, so nobody could sign in")
	}
	for i, rule := range rules {
		_, err := NewGrant(rule.Role, rule.Tenants)
		switch {
		case rule.Group == "":
			err = errors.New("group is required")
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
func grantFor(rules []GroupRule, groups []string) (Grant, bool) {
	for _, role := range []Role{Admin, Support, Viewer} {
		var tenants []string
		for _, rule := range rules {
			if rule.Role == role && slices.Contains(groups, rule.Group) {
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
