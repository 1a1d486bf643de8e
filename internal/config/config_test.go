package config_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/fleet"
)

func parse(t *testing.T, text string) config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestNothingConfiguredIsOneLocalProvider(t *testing.T) {
	for _, text := range []string{"", "# a comment\n", "---\n", "policy:\narchives:\n", "policy: {}\n---\n"} {
		cfg := parse(t, text)
		if want := []config.Provider{{Name: "local", Type: config.TypeLocal}}; !reflect.DeepEqual(cfg.Providers, want) {
			t.Errorf("%q: providers = %+v", text, cfg.Providers)
		}
		if got := cfg.Policy.InForce(); !reflect.DeepEqual(got, fleet.DefaultPolicy()) {
			t.Errorf("%q: policy = %+v", text, got)
		}
	}
}

func TestAnEmptyFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandboard.yaml")
	if err := os.WriteFile(path, []byte("\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := config.Load(path); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("got %v", err)
	}
}

func TestSizesReadAsInDocker(t *testing.T) {
	for text, want := range map[string]config.Size{"512m": 512 << 20, "1G": 1 << 30, "1.5 GiB": 3 << 29, "10GB": 10e9, "4096": 4096} {
		if got := parse(t, "archives: {max_size: "+text+"}").Archives.MaxSize; got != want {
			t.Errorf("%s is %d bytes, want %d", text, got, want)
		}
	}
}

func TestTenantsInheritWhatTheyDoNotOverride(t *testing.T) {
	policy := parse(t, `
policy:
  tenants:
    acme: {pause_after: 0s, max_live: 5}
    1042: {auto_reap: false}
  reap_after: 48h
  brake: {share: 0.5}
`).Policy.InForce()
	want := fleet.DefaultPolicy().Rules
	want.ReapAfter = 48 * time.Hour
	if got := policy.For("globex"); !reflect.DeepEqual(got, want) {
		t.Errorf("globex = %+v", got)
	}
	if policy.For("1042").AutoReap {
		t.Error("a tenant named by digits lost its override")
	}
	want.PauseAfter, want.MaxLive = 0, 5
	if got := policy.For("acme"); !reflect.DeepEqual(got, want) {
		t.Errorf("acme = %+v", got)
	}
	if policy.Brake != (fleet.Brake{Floor: fleet.DefaultPolicy().Brake.Floor, Share: 0.5}) {
		t.Errorf("brake = %+v", policy.Brake)
	}
}

func TestVariablesAreValuesAndNeverYAML(t *testing.T) {
	for _, secret := range []string{"a: b\n# ${OTHER} \"}", "null", "007", "", "$$"} {
		t.Setenv("KEY", secret)
		t.Setenv("N", "32")
		t.Setenv("IDLE", "5m")
		cfg := parse(t, `
# ${NOT_SET} in a comment is no variable.
providers:
  - &first {name: a, type: e2b, api_key: "${KEY}", concurrency: "${N}", template: "$${N}-${N}-$N"}
  - {<<: *first, name: b}
policy:
  pause_after: ${IDLE}
`)
		for _, p := range cfg.Providers {
			if p.APIKey != secret || p.Concurrency != 32 || p.Template != "${N}-32-$N" {
				t.Errorf("with KEY=%q, provider = %+v", secret, p)
			}
		}
		if got := cfg.Policy.InForce().PauseAfter; got != 5*time.Minute {
			t.Errorf("pause_after = %s", got)
		}
	}
}

func TestSizesAndNetworks(t *testing.T) {
	cfg := parse(t, `
providers: [{name: box, type: docker, image: x, memory: 512 MiB, user: 1000, cpus: "0.5"}]
archives: {max_size: 1.5gb}
access: {trusted_proxies: [127.0.0.1, "::1", 192.0.2.0/24]}
`)
	if p := cfg.Providers[0]; p.Memory != 512<<20 || p.User != "1000" || p.CPUs != 0.5 || cfg.Archives.MaxSize != 1_500_000_000 {
		t.Errorf("got %+v", cfg)
	}
	want := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128"), netip.MustParsePrefix("192.0.2.0/24")}
	if got := cfg.Access.Proxies(); !slices.Equal(got, want) {
		t.Errorf("proxies = %v", got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"polcy: {}":                                                   `line 1: unknown key "polcy"; the keys here are access, archives,`,
		"policy:\n  Scan_Every: 1s":                                   `line 2: policy: unknown key "Scan_Every"`,
		"policy: {tenants: {a: {scan_every: 1s}}}":                    `policy.tenants.a: unknown key "scan_every"`,
		"policy: {<<: [{x: 1}]}":                                      `unknown key "x"`,
		"policy: {pause_after: 15}":                                   `policy.pause_after: "15" is not a duration`,
		"policy: {reap_after: 7d}":                                    `policy.reap_after: "7d" is not a duration`,
		"policy: {orphan_grace: -1m}":                                 `policy.orphan_grace: "-1m" is not a duration`,
		"policy: {scan_every: 0s}":                                    "policy.scan_every must be positive",
		"policy: {auto_reap: sometimes}":                              "policy.auto_reap: must be true or false",
		"policy: {max_live: 1.5}":                                     "policy.max_live: must be a whole number",
		"policy: {tenants: {a: {max_live: -1}}}":                      "policy.tenants.a.max_live may not be negative",
		"policy: {tenants: {a b: {}}}":                                `tenant "a b" may hold only`,
		"policy: {brake: {share: 25}}":                                "policy.brake.share must be between 0 and 1",
		"policy: {brake: {share: .nan}}":                              "policy.brake.share must be between 0 and 1",
		"policy: 5":                                                   "policy: must hold lines",
		`policy: {reap_after: "${EMPTY}"}`:                            "policy.reap_after: is empty",
		`providers: [{api_key: "${NO_SUCH_KEY}"}]`:                    "providers[0].api_key: the environment variable NO_SUCH_KEY is not set",
		`providers: [{api_key: "${KEY"}]`:                             "providers[0].api_key: a ${ is never closed",
		"providers:":                                                  "providers: is empty",
		"default_provider:":                                           "default_provider: is empty",
		"policy:\n  auto_reap:":                                       "line 2: policy.auto_reap: is empty",
		"providers: []":                                               "providers is empty",
		"providers: {name: a}":                                        "providers: must be a list",
		"providers: [{name: [a]}]":                                    "providers[0].name: must be a single value",
		"providers: [{name: a, type: podman}]":                        `providers[0].type must be local, docker, e2b or kubernetes, not "podman"`,
		"providers: [{type: local}]":                                  "providers[0].name must be 1 to 128",
		"default_provider: cloud":                                     `there is no provider "cloud"; the providers are local`,
		`archives: {max_size: "1,5GB"}`:                               `archives.max_size: "1,5GB" is not a size`,
		"archives: {exclude: [a, ~]}":                                 "archives.exclude[1]: is empty",
		"access: {trusted_proxies: [proxy]}":                          `access.trusted_proxies[0]: "proxy" is not an address`,
		"policy: {}\npolicy: {}":                                      `"policy" already defined`,
		"policy: {}\n---\narchives: {}":                               "a second document",
		"policy: &a {<<: *a}":                                         "contains itself",
		"policy:\n\tscan_every: 1s":                                   "look for a tab",
		strings.Repeat("#", config.MaxSize+1):                         "the limit of 1.0 MiB",
		"providers: [{name: a, type: local, cpus: 1}]":                "providers[0].cpus is a setting of type docker",
		"providers: [{name: a, type: e2b, timeout: 0s}]":              "providers[0].timeout must be positive",
		"providers: [{name: a, type: kubernetes, pids: 9}]":           "providers[0].pids is a setting of type docker",
		"providers: [{name: a, type: docker, namespace: a}]":          "providers[0].namespace is a setting of type kubernetes",
		"providers: [{name: a, type: kubernetes, start_timeout: 0s}]": "providers[0].start_timeout must be positive",
		"providers: [{name: a, type: local, watch: {}}]":              "providers[0].watch.session_label is required",
		"providers: [{name: a, type: local, cost_per_hour: -1}]":      "providers[0].cost_per_hour must be zero or more",
		"providers: [{name: a, type: local}, {name: A, type: local}]": `providers[1].name: "A" is used twice`,
	} {
		if _, err := config.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestLoadReportsEveryProblemAndNoSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandboard.yaml")
	text := "providers:\n  - {name: a, type: e2b, apikey: hunter2}\npolicy:\n  pause_after: soon\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := config.Load(path)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{path, "line 2", "apikey", "line 4", "soon"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}
}
