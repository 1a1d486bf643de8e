package config

import (
	"fmt"
	"net/netip"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sandboard/sandboard/internal/auth"
)

// Access is the access block.
type Access struct {
	RequireReason  bool      `yaml:"require_reason" doc:"Whether a person must give a reason before a session's content opens."`
	SignInFor      Duration  `yaml:"sign_in_for" doc:"How long a sign-in lasts. Default: 12h through single sign-on, and 168h through a link."`
	TrustedProxies []Network `yaml:"trusted_proxies" doc:"The addresses or ranges whose X-Forwarded-For is believed."`
	OIDC           *OIDC     `yaml:"oidc" doc:"Single sign-on through an OpenID Connect provider."`
}

// OIDC names an OpenID Connect provider, and says who may enter through it.
type OIDC struct {
	Issuer       string   `yaml:"issuer" doc:"Exactly as the provider writes it. Required."`
	ClientID     string   `yaml:"client_id" doc:"Required."`
	ClientSecret string   `yaml:"client_secret" doc:"Leave it out for a public client."`
	Scopes       []string `yaml:"scopes" doc:"Asked for beside openid. Default: profile, email, and groups if the provider offers it."`
	GroupsClaim  string   `yaml:"groups_claim" doc:"A top-level claim of the ID token or the user info. Default: groups."`
	Groups       []Group  `yaml:"groups" doc:"The rules that admit people. Required."`
}

// Group gives the members of a group, one address or a whole domain a role in some tenants.
type Group struct {
	Group   string   `yaml:"group" doc:"A group's name. Letter case counts."`
	Email   string   `yaml:"email" doc:"One verified address, in place of group."`
	Domain  string   `yaml:"domain" doc:"Every verified address at a domain, in place of group."`
	Role    string   `yaml:"role" doc:"viewer, support or admin."`
	Tenants []string `yaml:"tenants" doc:"Names, or * for all."`
}

// Network is a range of addresses, or a single one.
type Network netip.Prefix

// UnmarshalYAML reads an address, with or without a prefix length.
func (n *Network) UnmarshalYAML(node *yaml.Node) error {
	prefix, err := netip.ParsePrefix(node.Value)
	if addr, addrErr := netip.ParseAddr(node.Value); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is not an address or a range; write it like 127.0.0.1 or 192.0.2.0/24", node.Value)
	}
	*n = Network(prefix)
	return nil
}

// Proxies returns the ranges whose forwarding headers are believed.
func (a Access) Proxies() []netip.Prefix {
	prefixes := make([]netip.Prefix, len(a.TrustedProxies))
	for i, network := range a.TrustedProxies {
		prefixes[i] = netip.Prefix(network)
	}
	return prefixes
}

// InForce returns the rules that a reload may replace.
func (a Access) InForce() auth.Rules {
	rules := auth.Rules{SignInFor: time.Duration(a.SignInFor), RequireReason: a.RequireReason}
	if oidc := a.OIDC; oidc != nil {
		rules.OIDC = &auth.OIDC{Issuer: oidc.Issuer, ClientID: oidc.ClientID, ClientSecret: oidc.ClientSecret, Scopes: oidc.Scopes, GroupsClaim: oidc.GroupsClaim}
		for _, group := range oidc.Groups {
			rules.OIDC.Groups = append(rules.OIDC.Groups, auth.GroupRule{
				Group: group.Group, Email: group.Email, Domain: group.Domain, Role: auth.Role(group.Role), Tenants: group.Tenants,
			})
		}
	}
	return rules
}
