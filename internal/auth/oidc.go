package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/sandboard/sandboard/internal/errs"
)

// OIDC configures sign-in through an OpenID Connect provider.
type OIDC struct {
	Issuer   string
	ClientID string
	// ClientSecret is empty for a public client, which PKCE alone protects.
	ClientSecret string
	// Scopes are asked for beside openid. Nil means profile and email, and groups
	// if the provider offers it.
	Scopes []string
	// GroupsClaim defaults to "groups".
	GroupsClaim string
	Groups      []GroupRule
}

type identityProvider struct {
	OIDC
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

func newIdentityProvider(config OIDC) (*identityProvider, error) {
	issuer, err := url.Parse(config.Issuer)
	if err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname())) {
		return nil, fmt.Errorf("access.oidc.issuer must be an https URL, not %q", config.Issuer)
	}
	if config.ClientID == "" {
		return nil, errors.New("access.oidc.client_id is required")
	}
	config.GroupsClaim = cmp.Or(config.GroupsClaim, "groups")
	return &identityProvider{OIDC: config, client: &http.Client{Timeout: 15 * time.Second}}, checkGroupRules(config.Groups)
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// Flow is one browser's trip to the identity provider. The browser keeps it in a
// cookie, so that any replica can finish what another began.
type Flow struct {
	State, Nonce, Verifier string
}

// Issuer returns the identity provider's address, or "" if there is none.
func (s *Service) Issuer() string {
	if idp := s.rules.Load().idp; idp != nil {
		return idp.Issuer
	}
	return ""
}

// BeginOIDC returns where to send the browser.
func (s *Service) BeginOIDC(ctx context.Context, callback string) (string, Flow, error) {
	_, config, err := s.rules.Load().idp.connect(ctx, callback)
	if err != nil {
		return "", Flow{}, s.unreachable(err)
	}
	flow := Flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return config.AuthCodeURL(flow.State, oidc.Nonce(flow.Nonce), oauth2.S256ChallengeOption(flow.Verifier)), flow, nil
}

// FinishOIDC signs in the person whom the identity provider's answer names, if
// a rule matches them.
func (s *Service) FinishOIDC(ctx context.Context, callback string, flow Flow, answer url.Values, from string) (SignIn, error) {
	if flow.State == "" || subtle.ConstantTimeCompare([]byte(flow.State), []byte(answer.Get("state"))) != 1 {
		return SignIn{}, s.countFailure(from, signInFailed("this sign-in took too long, or began in another browser"))
	}
	if refusal := answer.Get("error"); refusal != "" {
		return SignIn{}, s.countFailure(from, signInFailed("the identity provider answered %.100q", refusal))
	}
	idp := s.rules.Load().idp
	provider, config, err := idp.connect(ctx, callback)
	if err != nil {
		return SignIn{}, s.unreachable(err)
	}
	who, err := idp.identify(ctx, provider, config, flow, answer.Get("code"))
	if err != nil {
		s.log.Warn("verify the identity provider's answer", "error", err)
		return SignIn{}, s.countFailure(from, signInFailed("the identity provider's answer could not be verified"))
	}
	name, err := s.nameFor(ctx, who)
	if err != nil {
		return SignIn{}, err
	}
	grant, ok := grantFor(idp.Groups, who)
	if !ok {
		detail := fmt.Sprintf("no rule matches their groups: %.500s", fmt.Sprintf("%q", who.groups))
		refusal := errs.Errorf(errs.CodeForbidden, "the account %s is in no group that may use Sandboard", name).
			WithRemedy("Ask an admin to add you to one, then sign in again.")
		if why, remedy := who.whyUnknown(idp.Groups); why != "" {
			detail = "no rule matches, and " + why
			refusal = errs.Errorf(errs.CodeForbidden, "no rule lets the account %s in, and %s", name, why).WithRemedy(remedy)
		}
		return SignIn{}, cmp.Or[error](s.Record(ctx, Principal{Name: name, From: from}, Entry{Type: SignInRefused, Detail: detail}), refusal)
	}
	return s.signIn(ctx, Person{Name: name, Subject: who.subject, Grant: grant, Source: SourceOIDC}, "", from)
}

func signInFailed(format string, args ...any) error {
	return errs.Errorf(errs.CodeUnauthorized, format, args...).
		WithRemedy("Try again. If it goes on failing, an admin will find the cause in the server's log.")
}

// unreachable keeps the cause, which may name internal hosts, from a stranger.
func (s *Service) unreachable(err error) error {
	if errs.CodeOf(err) != errs.CodeInternal {
		return err
	}
	s.log.Error("reach the identity provider", "error", err)
	return errs.Errorf(errs.CodeProviderUnavailable, "the identity provider does not answer").
		WithRemedy("Try again shortly. An admin will find the cause in the server's log.")
}

func (p *identityProvider) connect(ctx context.Context, callback string) (*oidc.Provider, oauth2.Config, error) {
	if p == nil {
		return nil, oauth2.Config{}, errs.Errorf(errs.CodeNotFound, "no identity provider is configured").
			WithRemedy("Ask an admin for a one-time link.")
	}
	provider := p.discovered.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.Issuer); err != nil {
			return nil, oauth2.Config{}, err
		}
		p.discovered.Store(provider)
	}
	scopes := p.Scopes
	if scopes == nil {
		var offered struct {
			Scopes []string `json:"scopes_supported"`
		}
		scopes = []string{"profile", "email"}
		if provider.Claims(&offered) == nil && slices.Contains(offered.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, oidc.ScopeOpenID) {
		scopes = append([]string{oidc.ScopeOpenID}, scopes...)
	}
	return provider, oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: callback, Scopes: scopes,
	}, nil
}

// identify redeems a code, and returns what the provider says of the person.
func (p *identityProvider) identify(ctx context.Context, provider *oidc.Provider, config oauth2.Config, flow Flow, code string) (identity, error) {
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := config.Exchange(ctx, code, oauth2.VerifierOption(flow.Verifier))
	if err != nil {
		return identity{}, err
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil {
		return identity{}, err
	}
	if flow.Nonce == "" || id.Nonce != flow.Nonce {
		return identity{}, errors.New("the ID token has another sign-in's nonce")
	}
	var said claims
	if err := id.Claims(&said); err != nil {
		return identity{}, err
	}
	// The standard lets a provider keep these out of the ID token.
	needed := said[p.GroupsClaim] == nil || said["email"] == nil
	if (needed || said["email_verified"] == nil) && provider.UserInfoEndpoint() != "" {
		more, err := userInfo(ctx, provider, token, id.Subject)
		if err != nil && needed {
			return identity{}, err
		}
		// With no word on the address, it counts as unverified, and a rule by group still admits the person.
		said.fillFrom(more)
	}
	who := said.identity(id.Issuer, id.Subject, p.GroupsClaim)
	return who, checkName(who.name)
}

func userInfo(ctx context.Context, provider *oidc.Provider, token *oauth2.Token, subject string) (claims, error) {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject {
		return nil, errors.New("the user info is another person's")
	}
	var said claims
	if err := info.Claims(&said); err != nil {
		return nil, err
	}
	return said, nil
}
