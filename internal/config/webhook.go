package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

// MaxWebhooks bounds the receivers, each of which reads the events for itself.
const MaxWebhooks = 200

// Webhook is one entry of the webhooks list.
type Webhook struct {
	Name    string   `yaml:"name" doc:"Shown in place of the URL. With a name, the URL can change and no waiting event is lost."`
	URL     string   `yaml:"url" doc:"Where events are posted. Required."`
	Secret  string   `yaml:"secret" doc:"whsec_ and the base64 of at least 24 random bytes. Required."`
	Types   []string `yaml:"types" doc:"Types, families such as plan.*, or trouble for all that went wrong. Default: all but webhook.*."`
	Tenants []string `yaml:"tenants" doc:"Only these tenants' events. Those about providers and the server belong to no tenant."`
}

// name leaves out the URL's path, which may be a secret.
func (w Webhook) name() fleet.WebhookName {
	sum := sha256.Sum256([]byte(w.URL))
	return fleet.WebhookName(cmp.Or(w.Name, fmt.Sprintf("webhook-%x", sum[:4])))
}

// WebhooksInForce gives each webhook its name.
func (c Config) WebhooksInForce() (all []fleet.Webhook) {
	for _, w := range c.Webhooks {
		hook := fleet.Webhook{Name: w.name(), URL: w.URL, Secret: w.Secret, Tenants: fleet.LimitTo(w.Tenants)}
		for _, pattern := range w.Types {
			hook.Types = append(hook.Types, fleet.EventPattern(strings.ToLower(pattern)))
		}
		all = append(all, hook)
	}
	return all
}

func (c Config) validateWebhooks() error {
	problems := []error{require(len(c.Webhooks) <= MaxWebhooks, fmt.Sprintf("webhooks has %d entries; the limit is %d", len(c.Webhooks), MaxWebhooks))}
	known := map[fleet.WebhookName]bool{}
	for i, hook := range c.WebhooksInForce() {
		key, written := fmt.Sprintf("webhooks[%d]", i), c.Webhooks[i]
		to, urlErr := url.Parse(hook.URL)
		problems = append(problems,
			ident.Check(key+".name", string(hook.Name)),
			require(!known[hook.Name], key+" has the name of an earlier one, or its url and no name; give each a name of its own"),
			require(urlErr == nil && (to.Scheme == "http" || to.Scheme == "https") && to.Hostname() != "", key+".url must begin with https:// or http://"),
			checkWebhookSecret(key, hook.Secret),
			require(written.Types == nil || len(written.Types) > 0, key+".types is empty; remove the key to get every event"),
			checkTenants(key, written.Tenants))
		known[hook.Name] = true
		for _, pattern := range hook.Types {
			problems = append(problems, require(slices.ContainsFunc(fleet.EventTypes(), pattern.Matches),
				fmt.Sprintf("%s.types: no event is of type %q; write one like provider.down, provider.* or trouble", key, pattern)))
		}
	}
	return errors.Join(problems...)
}

// minWebhookSecret is the least that Standard Webhooks allows. A shorter secret could be
// guessed from one signed delivery.
const minWebhookSecret = 24

func checkWebhookSecret(key, written string) error {
	const remedy = "make one with: echo whsec_$(openssl rand -base64 32)"
	encoded, prefixed := strings.CutPrefix(written, "whsec_")
	secret, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil {
		return fmt.Errorf("%s.secret must be whsec_ and base64; %s", key, remedy)
	}
	if len(secret) < minWebhookSecret {
		return fmt.Errorf("%s.secret must hold at least %d bytes, and holds %d; %s",
			key, minWebhookSecret, len(secret), remedy)
	}
	return nil
}
