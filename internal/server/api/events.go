package api

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/workspace"
)

func eventRoutes(a *router) {
	a.tag = "Events"
	follower := eventFollower{a.live, live.NewEventCache(func(e fleet.Event) ([]byte, error) { return json.Marshal(eventJSONOf(e)) })}
	answer(a, endpoint{route: "GET /events", right: auth.FollowEvents, id: "list-events", summary: "List events, oldest first"}, listEvents)
	stream(a, endpoint{route: "GET /events/ws", right: auth.FollowEvents, id: "follow-events", summary: "Follow events over a WebSocket, one Event a message", status: http.StatusSwitchingProtocols}, follower.follow)
}

// ChangeJSON is what an event and an entry of the audit have in common.
type ChangeJSON struct {
	Seq       int64                `json:"seq"`
	Time      time.Time            `json:"time"`
	Tenant    fleet.Tenant         `json:"tenant"`
	Session   fleet.SessionID      `json:"session"`
	SandboxID sandbox.ID           `json:"sandbox_id"`
	Provider  sandbox.ProviderName `json:"provider"`
	Path      workspace.Path       `json:"path"`
	Actor     string               `json:"actor"`
	Reason    string               `json:"reason"`
	Detail    string               `json:"detail"`
}

func changeJSON(e fleet.Event) ChangeJSON {
	return ChangeJSON{e.Seq, e.Time, e.Session.Tenant, e.Session.ID, e.Sandbox.ID, e.Sandbox.Provider, e.Path, e.Actor.Name, e.Reason, e.Detail}
}

type eventJSON struct {
	Type fleet.EventType `json:"type" example:"sandbox.created"`
	ChangeJSON
	Plan    fleet.PlanID       `json:"plan_id,omitempty"`
	Archive fleet.CheckpointID `json:"archive_id,omitempty"`
	Command fleet.CommandID    `json:"command_id,omitempty"`
}

func eventJSONOf(e fleet.Event) eventJSON {
	return eventJSON{e.Type, changeJSON(e), e.Plan, e.Archive, e.Command}
}

func listEvents(r *server.Request, in *struct {
	PageParams
	After   int64             `query:"after" minimum:"0" doc:"The seq of the last event seen."`
	Tenant  fleet.Tenant      `query:"tenant"`
	Session fleet.SessionID   `query:"session" doc:"Needs tenant."`
	Types   []fleet.EventType `query:"type" maxItems:"64" doc:"One type, or several with commas between."`
}) (listJSON[eventJSON], error) {
	for _, asked := range in.Types {
		if !slices.Contains(fleet.EventTypes(), asked) {
			return listJSON[eventJSON]{}, errs.Invalid("type %.50q is not one of %v", asked, fleet.EventTypes())
		}
	}
	query := db.EventQuery{After: in.After, Tenant: in.Tenant, Session: in.Session, Types: in.Types, Paging: in.paging()}
	page, err := r.Caller.Events().List(r.Ctx(), query)
	return listOf(page, eventJSONOf), err
}

type eventFollower struct {
	live    *live.Live
	encoded *live.EventCache
}

func (f eventFollower) follow(r *server.Request, in *struct {
	After int64 `query:"after" minimum:"0" doc:"Replay from after this seq, with no gap or repeat. Without it, only new events come."`
}) error {
	switch last, err := r.Caller.Events().LastCommitted(r.Ctx()); {
	case err != nil:
		return err
	case r.QueryParam("after") == "":
		in.After = last
	case in.After > last: // The client would wait, and miss every event up to that number.
		return errs.Invalid("after is %d, which no event has reached", in.After).
			WithRemedy("The database may have been restored or replaced. Start again from after=0, or leave it out.")
	}
	return f.live.ServeSocket(r, func(ctx context.Context, sock *live.Socket) error {
		return r.Caller.Events().Follow(ctx, in.After, func(batch []fleet.Event) (err error) {
			messages := make([][]byte, len(batch))
			for i := range batch {
				if messages[i], err = f.encoded.Get(&batch[i]); err != nil {
					return err
				}
			}
			return sock.Send(messages...)
		})
	})
}
