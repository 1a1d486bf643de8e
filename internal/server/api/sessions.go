package api

import (
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func sessionRoutes(a *router) {
	a.tag = "Sessions"
	answer(a, endpoint{route: "GET /sessions", right: auth.ListSessions, id: "search-sessions", summary: "Search sessions, newest first"}, searchSessions)
	register(a, endpoint{route: "PUT " + sessionPath, right: auth.Work, id: "put-session", summary: "Create a session (201) or change its details; makes no sandbox"}, putSession)
	answer(a, endpoint{route: "GET " + sessionPath, right: auth.Inspect, id: "get-session", summary: "Describe a session"}, getSession)
	answer(a, endpoint{route: "DELETE " + sessionPath, right: auth.Work, id: "end-session", summary: "End a session for good; repeatable"}, endSession)
	answer(a, endpoint{route: "POST " + sessionPath + "/resolve", right: auth.Work, id: "resolve", summary: "Get the session's running sandbox"}, resolve)
	answer(a, endpoint{route: "POST " + sessionPath + "/pause", right: auth.Work, id: "pause", summary: "Pause the sandbox; never provisions"}, pause)
	answer(a, endpoint{route: "POST " + sessionPath + "/resume", right: auth.Repair, id: "resume", summary: "Resume the sandbox; never provisions"}, resume)
	answer(a, endpoint{route: "POST " + sessionPath + "/wake", right: auth.Wake, id: "wake", summary: "Run a paused sandbox for a limited time"}, wake)
	answer(a, endpoint{route: "PUT " + sessionPath + "/hold", right: auth.Repair, id: "hold", summary: "Stop all cleanup until a time"}, hold)
	answer(a, endpoint{route: "DELETE " + sessionPath + "/hold", right: auth.Repair, id: "lift-hold", summary: "Lift a hold"}, liftHold)

	// Two things that huma cannot infer: a second status, and an object that may be null.
	put, fields := a.OpenAPI().Paths[root+sessionPath].Put, a.OpenAPI().Components.Schemas.Map()["Session"].Properties
	put.Responses["201"] = &huma.Response{Description: "Created", Content: put.Responses["200"].Content}
	fields["sandbox"] = &huma.Schema{AnyOf: []*huma.Schema{fields["sandbox"], {Type: "null"}}}
}

// SessionParams only describe the path. Handlers use the request's Session, which the guard has checked.
type SessionParams struct {
	Tenant string `path:"tenant" doc:"1 to 128 of A-Za-z0-9._:@+=-, case-sensitive."`
	ID     string `path:"id" doc:"1 to 128 of A-Za-z0-9._:@+=-, case-sensitive."`
}

// WhyParams are for a call that has no body to carry a reason.
type WhyParams struct {
	Reason string `query:"reason" doc:"Why, for the history and the audit."`
}

// ReasonParams are those of such a call on a session.
type ReasonParams struct {
	SessionParams
	WhyParams
}

type reasonJSON struct {
	Reason string `json:"reason,omitempty" doc:"Why, for the history and the audit."`
}

// reasoned is a call on a session whose optional body gives a reason.
type reasoned struct {
	SessionParams
	Body *reasonJSON
}

// orZero reads an optional body.
func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

type sessionJSON struct {
	Tenant     fleet.Tenant         `json:"tenant"`
	ID         fleet.SessionID      `json:"id"`
	User       string               `json:"user"`
	Title      string               `json:"title"`
	Labels     sandbox.Labels       `json:"labels"`
	Provider   sandbox.ProviderName `json:"provider"`
	Profile    fleet.ProfileName    `json:"profile,omitempty"`
	E2BID      fleet.E2BID          `json:"e2b_id,omitempty" doc:"Its sandbox's id for E2B's clients. Only a token that may work in the session gets its last part, which opens its ports."`
	State      fleet.SessionState   `json:"state" enum:"new,starting,running,paused,lost,released,ended"`
	Sandbox    *bindingJSON         `json:"sandbox" doc:"Null while the session has none."`
	Generation int64                `json:"generation" doc:"Changes whenever the session's files are swapped for others."`
	Watched    bool                 `json:"watched" doc:"Another program's session, which is read-only here."`
	Created    time.Time            `json:"created"`
	LastActive time.Time            `json:"last_active"`
	ActiveBy   fleet.Activity       `json:"active_by"`
	Ended      time.Time            `json:"ended,omitzero"`
	WakeUntil  time.Time            `json:"wake_until,omitzero"`
	Hold       fleet.Hold           `json:"hold,omitzero"`
	Suspension fleet.SuspensionID   `json:"suspension,omitempty" doc:"One that refuses its work."`
	Saved      time.Time            `json:"saved,omitzero" doc:"When its files were last found to be in a checkpoint."`
	SaveError  string               `json:"save_error,omitempty" doc:"Why the latest checkpoint failed."`
	ForkedFrom fleet.SessionID      `json:"forked_from,omitempty"`
	FailedTurn fleet.TurnID         `json:"failed_turn,omitempty" doc:"Its agent's latest turn, if a step of that met a failure."`
	Next       nextJSON             `json:"next" doc:"What happens if nobody uses the session."`
}

type bindingJSON struct {
	ID       sandbox.ID           `json:"id"`
	Provider sandbox.ProviderName `json:"provider"`
	State    sandbox.State        `json:"state"`
	Image    string               `json:"image,omitempty" doc:"Left out where the provider has no images, or an earlier release made the sandbox."`
	Outdated bool                 `json:"outdated,omitempty" doc:"A new sandbox would have another image or other sizes."`
}

type nextJSON struct {
	What string    `json:"what"`
	At   time.Time `json:"at,omitzero"`
	Rule string    `json:"rule,omitempty"`
}

func sessionJSONOf(caller app.Caller, session fleet.Session) sessionJSON {
	e2bID, err := caller.E2BID(session)
	if err != nil {
		e2bID = session.E2B.ID // A server that cannot read its key can still show the session.
	}
	next := caller.Fleet().Next(session)
	out := sessionJSON{
		Tenant: session.Key.Tenant, ID: session.Key.ID, User: session.User, Title: session.Title, Labels: session.Labels,
		Provider: session.Provider, State: session.State(), Watched: session.Watched, Generation: session.Generation,
		Created: session.Created.UTC(), LastActive: session.LastActive.UTC(), ActiveBy: session.ActiveBy,
		Ended: session.Ended.UTC(), WakeUntil: session.WakeUntil.UTC(), Next: nextJSON{next.What, next.At.UTC(), next.Rule},
		Saved: session.Saving.Saved.UTC(), SaveError: session.Saving.Problem.Message, ForkedFrom: session.ForkedFrom, Profile: session.Profile, E2BID: e2bID,
		Suspension: session.Suspension, FailedTurn: session.FailedTurn,
	}
	if out.Labels == nil {
		out.Labels = sandbox.Labels{}
	}
	if session.IsBound() {
		out.Sandbox = &bindingJSON{
			ID:       session.Sandbox,
			Provider: session.Provider,
			State:    session.SandboxState,
			Image:    session.Shape.Image,
			Outdated: caller.Fleet().IsOutdated(session),
		}
	}
	if session.Hold.Active(caller.Now()) {
		out.Hold = session.Hold
	}
	return out
}

// showSession returns a function that takes an action's two results as they come.
func showSession(r *server.Request) func(fleet.Session, error) (sessionJSON, error) {
	return func(session fleet.Session, err error) (sessionJSON, error) {
		if err != nil {
			return sessionJSON{}, err
		}
		return sessionJSONOf(r.Caller, session), nil
	}
}

// ResolutionJSON is part of the answer to every call that resolves.
type ResolutionJSON struct {
	Outcome      fleet.Outcome `json:"outcome" enum:"reused,resumed,recovered,created,restored,replaced,moved" doc:"Replaced means a new, empty sandbox in place of a lost one."`
	Sandbox      bindingJSON   `json:"sandbox"`
	RestoredFrom time.Time     `json:"restored_from,omitzero" doc:"The date of the checkpoint that was restored."`
	Generation   int64         `json:"generation" doc:"Changes whenever the session's files are swapped for others."`
}

func resolutionJSON(res fleet.Resolution) ResolutionJSON {
	return ResolutionJSON{
		Outcome:      res.Outcome,
		Sandbox:      bindingJSON{ID: res.Sandbox.ID, Provider: res.Sandbox.Provider, State: sandbox.StateRunning, Image: res.Image},
		RestoredFrom: res.RestoredFrom.UTC(),
		Generation:   res.Generation,
	}
}

func searchSessions(r *server.Request, in *struct {
	PageParams
	Text     string               `query:"q" maxLength:"320" doc:"Part of a user, session id, sandbox id, title or label."`
	Tenant   fleet.Tenant         `query:"tenant"`
	Provider sandbox.ProviderName `query:"provider"`
	State    fleet.SessionState   `query:"state" enum:"new,starting,running,paused,lost,released,ended"`
	Failed   bool                 `query:"failed" doc:"Keeps those whose last turn failed."`
}) (listJSON[sessionJSON], error) {
	filter := fleet.SessionFilter{Text: in.Text, Tenant: in.Tenant, Provider: in.Provider, State: in.State, Failed: in.Failed}
	page, err := r.Caller.Fleet().Sessions(r.Ctx(), db.SessionQuery{SessionFilter: filter, Paging: in.paging()})
	return listOf(page, func(session fleet.Session) sessionJSON { return sessionJSONOf(r.Caller, session) }), err
}

type sessionDetailsJSON struct {
	User     *string              `json:"user,omitempty" doc:"Such as an email address. Support searches by it."`
	Title    *string              `json:"title,omitempty"`
	Provider sandbox.ProviderName `json:"provider,omitempty"`
	Labels   sandbox.Labels       `json:"labels,omitempty" doc:"Replaces all of the session's labels."`
	Profile  fleet.ProfileName    `json:"profile,omitempty" doc:"What its sandboxes are made of. A new session gets its tenant's default."`
	Env      map[string]string    `json:"env,omitempty" doc:"Given to every command, stored encrypted, and never returned. It replaces the earlier one."`
	Outbound *outboundJSON        `json:"outbound,omitempty" doc:"Narrows the profile's outbound rules. It replaces the earlier one."`
}

type putSessionReply struct {
	Status int
	Body   sessionJSON
}

func putSession(r *server.Request, in *struct {
	SessionParams
	Body *sessionDetailsJSON
}) (*putSessionReply, error) {
	body := orZero(in.Body)
	narrowing, err := body.Outbound.request()
	if err != nil {
		return nil, err
	}
	session, created, err := r.Session.Put(r.Ctx(), fleet.SessionDetails{
		User:     body.User,
		Title:    body.Title,
		Provider: body.Provider,
		Labels:   body.Labels,
		Profile:  body.Profile,
		Env:      body.Env,
		Outbound: narrowing,
	})
	if err != nil {
		return nil, err
	}
	if created {
		return &putSessionReply{http.StatusCreated, sessionJSONOf(r.Caller, session)}, nil
	}
	return &putSessionReply{http.StatusOK, sessionJSONOf(r.Caller, session)}, nil
}

func getSession(r *server.Request, _ *SessionParams) (sessionJSON, error) {
	return showSession(r)(r.Session.Get(r.Ctx()))
}

func endSession(r *server.Request, in *struct {
	ReasonParams
	Purge bool `query:"purge" doc:"Keep no checkpoint, old or new."`
}) (sessionJSON, error) {
	return showSession(r)(r.Session.End(r.Ctx(), in.Purge, in.Reason))
}

func resolve(r *server.Request, _ *SessionParams) (ResolutionJSON, error) {
	res, err := r.Session.Resolve(r.Ctx())
	return resolutionJSON(res), err
}

func pause(r *server.Request, in *reasoned) (sessionJSON, error) {
	return showSession(r)(r.Session.Pause(r.Ctx(), orZero(in.Body).Reason))
}

func resume(r *server.Request, in *reasoned) (sessionJSON, error) {
	return showSession(r)(r.Session.Resume(r.Ctx(), orZero(in.Body).Reason))
}

type wakeJSON struct {
	Seconds float64 `json:"duration_s,omitempty" minimum:"0" maximum:"14400"`
	Reason  string  `json:"reason,omitempty"`
}

func wake(r *server.Request, in *struct {
	SessionParams
	Body *wakeJSON
}) (sessionJSON, error) {
	wake := orZero(in.Body)
	return showSession(r)(r.Session.Wake(r.Ctx(), seconds(wake.Seconds), wake.Reason))
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

type newHoldJSON struct {
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
}

func hold(r *server.Request, in *struct {
	SessionParams
	Body newHoldJSON
}) (sessionJSON, error) {
	return showSession(r)(r.Session.Hold(r.Ctx(), in.Body.Until.UTC(), in.Body.Reason))
}

func liftHold(r *server.Request, in *ReasonParams) (sessionJSON, error) {
	return showSession(r)(r.Session.LiftHold(r.Ctx(), in.Reason))
}
