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
	RequireReason  bool      `yaml:"require_reason"`
	SignInFor      Duration  `yaml:"sign_in_for"`
	TrustedProxies []Network `yaml:"trusted_proxies"`
	OIDC           *OIDC     `yaml:"oidc"`
}

// OIDC names an OpenID Connect provider, and says who may enter through it.
type OIDC struct {
	Issuer       string   `yaml:"issuer"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	GroupsClaim  string   `yaml:"groups_claim"`
	Groups       []Group  `yaml:"groups"`
}

// Group gives the members of a group, one address or a whole domain a role in some tenants.
type Group struct {
	Group   string   `yaml:"group"`
	Email   string   `yaml:"email"`
	Domain  string   `yaml:"domain"`
	Role    string   `yaml:"role"`
	Tenants []string `yaml:"tenants"`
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
