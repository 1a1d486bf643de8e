package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/config"
)

const twoProviders = "providers: [{name: all, type: local}, {name: own, type: local, tenants: [globex]}]\n"

func TestLimitsAndWebhooksThatCannotWorkAreRefused(t *testing.T) {
	const hook = "url: https://example.com/hidden, secret: whsec_aGlkZGVuLWhpZGRlbi1oaWRkZW4taGlk"
	const short = "aGlkZGVuLWhpZGRlbi1oaWRkZW4taGk="
	for text, want := range map[string]string{
		twoProviders + "default_provider: own":                                                  "is limited to some tenants",
		twoProviders + "policy: {tenants: {acme: {provider: own}}}":                             "limited to other tenants",
		twoProviders + "policy: {tenants: {acme: {provider: gone}}}":                            `no provider "gone"`,
		twoProviders + "policy: {provider: all}":                                                "set default_provider",
		twoProviders + "profiles: [{name: p, provider: own, tenants: [acme]}]":                  "is not for",
		twoProviders + "profiles: [{name: p, provider: own}]\npolicy: {profile: p}":             "everyone's default",
		"providers: [{name: a, type: local}, {name: b, type: local, tenants: []}]":              "tenants is empty",
		"profiles: [{name: p, cost_per_hour: -1}]":                                              "zero or more",
		"webhooks: [{url: example.com/hidden, secret: whsec_aGlkZGVuLWhpZGRlbi1oaWRkZW4taGlk}]": "must begin with https://",
		"webhooks: [{url: https://example.com, secret: hidden}]":                                "whsec_ and base64",
		"webhooks: [{" + hook + ", types: [provider.dwn]}]":                                     `no event is of type "provider.dwn"`,
		"webhooks: [{url: https://example.com, secret: whsec_" + short + "}]":                   "at least 24 bytes, and holds 23",
		"webhooks: [{" + hook + ", types: []}]":                                                 "types is empty",
		"webhooks: [{" + hook + ", tenants: ['*']}]":                                            "tenant",
		"webhooks: [{" + hook + "}, {" + hook + ", types: [Trouble, 'checkpoint.*']}]":          "a name of its own",
	} {
		if _, err := config.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s\ngave %v; want %q, and no secret", text, err, want)
		}
	}
}

func TestChangesNameEachSettingAndNoText(t *testing.T) {
	parse := func(text string) config.Config {
		parsed, err := config.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	got := config.Changes(parse(`
providers: [{name: a, type: e2b, api_key: hidden}, {name: b, type: local}]
profiles: [{name: p, env: {KEY: hidden}}]
policy: {pause_after: 5m}`), parse(`
providers: [{name: c, type: local}, {name: a, type: e2b, api_key: other, cost_per_hour: 2}]
profiles: [{name: p, env: {KEY: other}}]
policy: {pause_after: 10m, auto_reap: false, tenants: {acme: {max_live: 3}}}
access: {oidc: {client_secret: hidden}}
webhooks: [{name: chat, url: "https://example.com/hidden", secret: whsec_aGlkZGVuLWhpZGRlbi1oaWRkZW4taGlk}]`))
	want := []string{
		"access.oidc.client_secret changed", "policy.auto_reap: the default to false", "policy.pause_after: 5m0s to 10m0s", "policy.tenants.acme was added",
		"profiles.p.env.KEY changed", "providers.a.api_key changed", "providers.a.cost_per_hour: 0 to 2", "providers.b was removed", "providers.c was added", "webhooks.chat was added",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
