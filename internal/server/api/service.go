package api

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

func serviceRoutes(a *router) {
	a.tag = "Service"
	answer(a, endpoint{route: "POST /config/reload", right: auth.Manage, id: "reload-config", summary: "Apply the configuration file again, or change nothing and say why"}, reloadConfig)
	answer(a, endpoint{route: "GET /config", right: auth.Manage, id: "get-config", summary: "Say which configuration file each replica runs on"}, getConfig)
	answer(a, endpoint{route: "GET /webhooks", right: auth.Manage, id: "list-webhooks", summary: "List webhooks, with how deliveries are going"}, listWebhooks)
	answer(a, endpoint{route: "POST /webhooks/{name}/test", right: auth.Manage, id: "test-webhook", summary: "Send one request now, and wait for its answer"}, testWebhook)
}

type replicaJSON struct {
	Host         string    `json:"host"`
	Loaded       time.Time `json:"loaded"`
	Digest       string    `json:"digest" doc:"The start of the SHA-256 of the file in force."`
	Edited       bool      `json:"edited" doc:"The file on its disk is another."`
	Refused      string    `json:"refused,omitempty" doc:"Why its latest reload changed nothing."`
	Changes      []string  `json:"changes" nullable:"false" doc:"Those of its latest reload."`
	NeedsRestart []string  `json:"needs_restart" nullable:"false" doc:"What the file asks for, and only a start applies."`
}

func replicaJSONOf(r fleet.Replica) replicaJSON {
	return replicaJSON{r.Host, r.Loaded.UTC(), r.InForce, r.OnDisk != r.InForce, r.Refused, append([]string{}, r.Changes...), append([]string{}, r.NeedsRestart...)}
}

func reloadConfig(r *server.Request, in *struct{ Body *reasonJSON }) (replicaJSON, error) {
	replica, err := r.Caller.Service().Reload(r.Ctx(), orZero(in.Body).Reason)
	return replicaJSONOf(replica), err
}

type configJSON struct {
	Differ   bool          `json:"differ"`
	Replicas []replicaJSON `json:"replicas" nullable:"false"`
}

func getConfig(r *server.Request, _ *struct{}) (configJSON, error) {
	replicas, err := r.Caller.Service().Replicas(r.Ctx())
	return configJSON{replicas.Differ(), each(replicas, replicaJSONOf)}, err
}

type webhookJSON struct {
	Name         fleet.WebhookName `json:"name"`
	Host         string            `json:"host"`
	Seq          int64             `json:"seq" doc:"The last event that it took, or did not want."`
	Delivered    time.Time         `json:"delivered,omitzero" doc:"The latest request that succeeded."`
	Failing      bool              `json:"failing" doc:"The latest request failed."`
	FailingSince time.Time         `json:"failing_since,omitzero"`
	RetryAt      time.Time         `json:"retry_at,omitzero"`
	LastError    string            `json:"last_error,omitempty"`
}

func webhookJSONOf(w fleet.WebhookStatus) webhookJSON {
	return webhookJSON{w.Webhook, w.Host, w.Seq, w.Delivered, w.Failing(), w.FailingSince, w.RetryAt, w.LastError}
}

func listWebhooks(r *server.Request, in *PageParams) (listJSON[webhookJSON], error) {
	all, err := r.Caller.Service().Webhooks(r.Ctx())
	if err != nil {
		return listJSON[webhookJSON]{}, err
	}
	return pageOf(all, *in, func(w fleet.WebhookStatus) string { return string(w.Webhook) }, webhookJSONOf)
}

func testWebhook(r *server.Request, in *struct {
	Name fleet.WebhookName `path:"name"`
}) (webhookJSON, error) {
	status, err := r.Caller.Service().TestWebhook(r.Ctx(), in.Name)
	return webhookJSONOf(status), err
}

// inertMarkup keeps a file's name from becoming a link or a mention in a chat that shows text as it comes.
var inertMarkup = strings.NewReplacer("<", "‹", ">", "›")

// WebhookBody is an event as the API gives it, with a sentence for people.
func WebhookBody(e fleet.Event) ([]byte, error) {
	text := e.Sentence()
	if e.Session.ID != "" {
		text = e.Session.String() + ": " + text
	}
	return json.Marshal(struct {
		eventJSON
		Text string `json:"text"`
	}{eventJSONOf(e), inertMarkup.Replace(text)})
}
