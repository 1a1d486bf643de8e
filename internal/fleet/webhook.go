package fleet

import (
	"net/url"
	"slices"
	"strings"
	"time"
)

// WebhookName stands for a receiver wherever its URL, which may hold a secret, must not.
type WebhookName string

// Webhook is a receiver of events.
type Webhook struct {
	Name        WebhookName
	URL, Secret string
	// Types is empty for all.
	Types   []EventPattern
	Tenants TenantLimit
}

// Host is the part of the URL that may be shown.
func (w Webhook) Host() string {
	if to, err := url.Parse(w.URL); err == nil {
		return to.Host
	}
	return ""
}

// Wants reports whether the webhook takes events of a type. Events about webhooks go only to one that
// names them, because receivers that fail now and then would otherwise keep each other busy for ever.
func (w Webhook) Wants(t EventType) bool {
	if strings.HasPrefix(string(t), "webhook.") {
		return slices.Contains(w.Types, EventPattern(t)) || slices.Contains(w.Types, "webhook.*")
	}
	return len(w.Types) == 0 || slices.ContainsFunc(w.Types, func(p EventPattern) bool { return p.Matches(t) })
}

// EventPattern is a type, a family such as "provider.*", or "trouble" for all that tells of something wrong.
type EventPattern string

// Matches reports whether the pattern covers a type.
func (p EventPattern) Matches(t EventType) bool {
	family, wild := strings.CutSuffix(string(p), "*")
	inFamily := wild && strings.HasPrefix(string(t), family)
	isTrouble := p == "trouble" && t.Trouble()
	return string(p) == string(t) || inFamily || isTrouble
}

// Delivery is how far a webhook has been told of events.
type Delivery struct {
	Webhook WebhookName
	// Seq is the last event that it took, or did not want.
	Seq       int64
	Delivered time.Time
	// The rest is zero unless the latest attempt failed.
	FailingSince time.Time
	Attempts     int
	RetryAt      time.Time
	LastError    string
}

// Failing reports whether the latest attempt failed.
func (d Delivery) Failing() bool { return d.Attempts > 0 }

// WebhookStatus describes a configured webhook.
type WebhookStatus struct {
	Delivery
	Host    string
	Types   []EventPattern
	Tenants TenantLimit
	// Waiting counts the events that it has not had yet. With More, that is a lower bound.
	Waiting int
	More    bool
}
