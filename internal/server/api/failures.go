package api

import (
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

func failureRoutes(a *router) {
	a.tag = "Failures"
	const groupPath = "/failures/{group}"
	answer(a, endpoint{route: "GET /failures", right: auth.See, id: "list-failures", summary: "List groups of failures, those with the most users first"}, listFailures)
	answer(a, endpoint{route: "GET " + groupPath, right: auth.See, id: "list-failed-steps", summary: "List a group's steps, newest first"}, listFailedSteps)
	perform(a, endpoint{route: "PUT " + groupPath + "/mute", right: auth.Mute, id: "mute-failure", summary: "Keep a group out of your tenants' lists and alarms"}, muteFailure)
	perform(a, endpoint{route: "DELETE " + groupPath + "/mute", right: auth.Mute, id: "unmute-failure", summary: "Bring a muted group back"}, unmuteFailure)
	answer(a, endpoint{route: "GET /commands", right: auth.SeeCommands, id: "search-commands", summary: "Search command lines and failures across sessions, newest first"}, searchCommands)
}

// GroupParams name a group of failures.
type GroupParams struct {
	Group fleet.GroupID `path:"group"`
}

type failureJSON struct {
	ID        fleet.GroupID       `json:"id"`
	Kind      fleet.FaultKind     `json:"kind" enum:"error,refused,killed,other"`
	Text      string              `json:"text" doc:"That of an error or a refused host is empty for a viewer."`
	Count     int                 `json:"count"`
	Sessions  int                 `json:"sessions"`
	Users     int                 `json:"users"`
	Tenants   int                 `json:"tenants"`
	First     time.Time           `json:"first" doc:"The earliest that is kept, which may be before since."`
	Last      time.Time           `json:"last"`
	Profiles  []fleet.ProfileName `json:"profiles"`
	Images    []string            `json:"images"`
	Spreading bool                `json:"spreading" doc:"It is new, goes on, and has met several users."`
	MutedFor  string              `json:"muted_for,omitempty" doc:"The reason, if it is muted."`
}

func failureJSONOf(g fleet.FailureGroup) failureJSON {
	return failureJSON{
		ID:        g.ID,
		Kind:      g.Kind,
		Text:      g.Text,
		Count:     g.Count,
		Sessions:  g.Sessions,
		Users:     g.Users,
		Tenants:   len(g.Tenants),
		First:     g.First.UTC(),
		Last:      g.Last.UTC(),
		Profiles:  g.Profiles,
		Images:    g.Images,
		Spreading: g.Spreading,
		MutedFor:  g.Mute.Reason,
	}
}

func listFailures(r *server.Request, in *struct {
	PageParams
	WhyParams
	Since  time.Time    `query:"since" doc:"It is taken back to the start of its hour. By default it is a day ago."`
	Tenant fleet.Tenant `query:"tenant"`
	Text   string       `query:"q" maxLength:"320" doc:"Part of a group's text."`
	Muted  bool         `query:"muted" doc:"Lists the muted groups in place of the others."`
}) (listJSON[failureJSON], error) {
	query := db.FailureQuery{Since: in.Since, Tenant: in.Tenant, Text: in.Text, Muted: in.Muted, Paging: in.paging()}
	caller, err := r.Caller.Failures().OpenList(r.Ctx(), query, in.Reason)
	if err != nil {
		return listJSON[failureJSON]{}, err
	}
	page, err := caller.Failures().List(r.Ctx(), query)
	return listOf(page, failureJSONOf), err
}

// CommandRunJSON is exported, because huma looks inside no other embedded struct.
type CommandRunJSON = commandRunJSON

type foundCommandJSON struct {
	CommandRunJSON
	Tenant      fleet.Tenant    `json:"tenant"`
	Session     fleet.SessionID `json:"session"`
	User        string          `json:"user"`
	FailureID   fleet.GroupID   `json:"failure_id,omitempty" doc:"Its group, if it failed."`
	FailureText string          `json:"failure,omitempty"`
}

func foundCommandJSONOf(found fleet.FoundCommand) foundCommandJSON {
	return foundCommandJSON{
		CommandRunJSON: commandRunJSONOf(found.CommandRun),
		Tenant:         found.Session.Tenant,
		Session:        found.Session.ID,
		User:           found.User,
		FailureID:      found.Group,
		FailureText:    found.Fault.Text,
	}
}

func listFailedSteps(r *server.Request, in *struct {
	GroupParams
	PageParams
	WhyParams
}) (listJSON[foundCommandJSON], error) {
	caller, err := r.Caller.Failures().OpenGroup(r.Ctx(), in.Group, in.Reason)
	if err != nil {
		return listJSON[foundCommandJSON]{}, err
	}
	page, err := caller.Failures().Steps(r.Ctx(), in.Group, in.paging())
	return listOf(page, foundCommandJSONOf), err
}

type muteJSON struct {
	Reason string `json:"reason"`
}

func muteFailure(r *server.Request, in *struct {
	GroupParams
	Body muteJSON
}) error {
	return r.Caller.Failures().Mute(r.Ctx(), in.Group, in.Body.Reason)
}

func unmuteFailure(r *server.Request, in *struct {
	GroupParams
	WhyParams
}) error {
	return r.Caller.Failures().Unmute(r.Ctx(), in.Group, in.Reason)
}

func searchCommands(r *server.Request, in *struct {
	PageParams
	WhyParams
	Text   string       `query:"q" maxLength:"320" doc:"Whole words that a command line has, or part of a failure's text."`
	Failed bool         `query:"failed" doc:"Keeps those that are in a group of failures."`
	Tenant fleet.Tenant `query:"tenant"`
}) (listJSON[foundCommandJSON], error) {
	caller, err := r.Caller.Failures().OpenList(r.Ctx(), db.FailureQuery{Since: db.Ever, Tenant: in.Tenant}, in.Reason)
	if err != nil {
		return listJSON[foundCommandJSON]{}, err
	}
	page, err := caller.Failures().Search(r.Ctx(), db.CommandQuery{Text: in.Text, Tenant: in.Tenant, Failed: in.Failed, Paging: in.paging()})
	return listOf(page, foundCommandJSONOf), err
}
