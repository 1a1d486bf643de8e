package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/config"
)

func TestOutboundRulesThatCouldBeGotAroundAreRefused(t *testing.T) {
	const file = "providers: [{name: a, %s}]\nprofiles: [{name: base, outbound: {allow: [pypi.org]}}]"
	for provider, advice := range map[string]string{
		"type: local, internet: true":      "set its internet to false",
		"type: kubernetes, internet: true": "set its internet to false",
		"type: e2b, api_key: k":            "set its internet to false",
		"type: docker, network: bridge":    "remove its network setting",
	} {
		_, err := config.Parse(fmt.Appendf(nil, file, provider))
		if err == nil || !strings.Contains(err.Error(), "profiles[0].outbound cannot be enforced") || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: got %v, want %q", provider, err, advice)
		}
	}
	for _, provider := range []string{"type: local", "type: kubernetes", "type: docker, network: none"} {
		if !parse(t, fmt.Sprintf(file, provider)).ProfilesInForce()[0].Outbound.On() {
			t.Errorf("%s: the rules were dropped", provider)
		}
	}
}

func TestATenantsOwnProviderMustEnforceItsRules(t *testing.T) {
	const file = `
providers: [{name: closed, type: local}, {name: open, type: docker, network: bridge}]
profiles: [{name: base, outbound: {allow: [pypi.org]}}]
policy: {tenants: {acme: {provider: open}}}`
	if _, err := config.Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), "policy.tenants.acme.provider") {
		t.Errorf("got %v", err)
	}
}

func TestACredentialForAHostThatIsNotAllowedIsRefusedUnshown(t *testing.T) {
	const file = "profiles: [{name: base, outbound: {allow: [pypi.org], credentials: [{host: example.com, header: X-Key, value: hunter2}]}}]"
	_, err := config.Parse([]byte(file))
	if err == nil || !strings.Contains(err.Error(), "credentials[0]: example.com is not in allow") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
