package config_test

import (
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/config"
)

func TestProfiles(t *testing.T) {
	const providers = "providers: [{name: local, type: local}, {name: box, type: docker, image: busybox}, {name: hosted, type: e2b, template: base, api_key: k}]\n"
	cfg, err := config.Parse([]byte(providers + `
profiles:
  - {name: python, provider: box, image: "python:3.13-slim", memory: 1GiB, env: {TZ: UTC, PORT: 80}, setup: "pip install pandas"}
  - {name: plain}
policy: {profile: plain, tenants: {acme: {profile: python}}}`))
	if err != nil {
		t.Fatal(err)
	}
	all, policy := cfg.ProfilesInForce(), cfg.Policy.InForce()
	if all[0].Memory != 1<<30 || all[0].Env["PORT"] != "80" || all[1].Provider != "local" || policy.For("acme").Profile != "python" || policy.For("globex").Profile != "plain" {
		t.Errorf("got %+v and %+v", all, policy)
	}
	for text, want := range map[string]string{
		"profiles: [{name: a}, {name: a}]":                 "used twice",
		"profiles: [{name: a, provider: cloud}]":           `no provider "cloud"`,
		"profiles: [{name: a, image: busybox}]":            "profiles[0].image is not a setting",
		"profiles: [{provider: box}]":                      "profiles[0].name",
		"profiles: [{name: a, env: {A=B: c}}]":             "setup or env",
		"profiles: [{name: a, setup_timeout: 7h}]":         "setup_timeout",
		"policy: {tenants: {acme: {profile: python}}}":     "policy.tenants.acme.profile",
		"profiles: [{name: a, ready_timeout: 7h}]":         "ready_timeout",
		"profiles: [{name: a, warm: -1}]":                  "warm must be between",
		"profiles: [{name: a, warm: 1001}]":                "warm must be between",
		"profiles: [{name: a, warm: 1, provider: hosted}]": `warm is not a setting of provider "hosted"`,
		"policy: {template_images: ['python:[']}":          "malformed pattern",
	} {
		if _, err := config.Parse([]byte(providers + text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
