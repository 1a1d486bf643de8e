package api

import (
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/server"
)

func outboundRoutes(a *router) {
	a.tag = "Sessions"
	answer(a, endpoint{route: "GET " + sessionPath + "/outbound", right: auth.SeeCommands, id: "list-outbound", summary: "List the hosts that the session has asked for, the latest first"}, listContacts)
}

type outboundJSON struct {
	Allow []string `json:"allow,omitempty" doc:"All that the session keeps of its profile's list. Empty keeps nothing, and leaving it out keeps all."`
}

func (o *outboundJSON) request() (*fleet.OutboundRequest, error) {
	if o == nil {
		return nil, nil //nolint:nilnil // Nothing is to change.
	}
	if o.Allow == nil {
		return &fleet.OutboundRequest{}, nil
	}
	allow, err := outbound.ParseList("outbound.allow", o.Allow)
	return &fleet.OutboundRequest{Narrowing: outbound.Only(allow)}, err
}

type contactJSON struct {
	Host    string       `json:"host"`
	Port    uint16       `json:"port"`
	Allowed bool         `json:"allowed"`
	Why     string       `json:"why,omitempty" doc:"Why it was last refused."`
	Step    fleet.StepID `json:"step,omitempty" doc:"The step that was last refused it."`
	Count   int64        `json:"count" doc:"Connections, or refusals."`
	Bytes   int64        `json:"bytes" doc:"In both directions."`
	Last    time.Time    `json:"last"`
}

func listContacts(r *server.Request, in *struct {
	SessionParams
	PageParams
}) (listJSON[contactJSON], error) {
	contacts, err := r.Session.Contacts(r.Ctx())
	if err != nil {
		return listJSON[contactJSON]{}, err
	}
	key := func(c fleet.Contact) string { return newestFirst(c.Last, fmt.Sprint(c.Target, c.Refusal)) }
	return pageOf(contacts.ByHost(), in.PageParams, key, func(c fleet.Contact) contactJSON {
		return contactJSON{
			Host:    c.Host,
			Port:    c.Port,
			Allowed: c.Refusal == "",
			Why:     c.Refusal.Why(),
			Step:    c.Step,
			Count:   c.Count,
			Bytes:   c.Bytes,
			Last:    c.Last.UTC(),
		}
	})
}
