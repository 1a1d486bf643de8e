package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func fleetRoutes(a *router) {
	a.tag = "Fleet"
	answer(a, endpoint{route: "GET /sandboxes", right: auth.See, id: "list-sandboxes", summary: "List what the providers hold, as of the last scan"}, listSandboxes)
	answer(a, endpoint{route: "POST /scans", right: auth.Repair, id: "scan", summary: "Scan every provider now, and wait"}, scan)
	answer(a, endpoint{route: "GET /profiles", right: auth.See, id: "list-profiles", summary: "List profiles and templates, with their pools and outdated sandboxes"}, listProfiles)
	answer(a, endpoint{route: "GET /providers", right: auth.See, id: "list-providers", summary: "List providers, with their health"}, listProviders)
	answer(a, endpoint{route: "POST /providers/{name}/check", right: auth.Manage, id: "check-provider", summary: "Take one new sandbox through its whole life"}, checkProvider)
	answer(a, endpoint{route: "PUT /providers/{name}/cordon", right: auth.Manage, id: "cordon-provider", summary: "Keep new sandboxes off a provider"}, cordonProvider)
	answer(a, endpoint{route: "DELETE /providers/{name}/cordon", right: auth.Manage, id: "lift-cordon", summary: "Let a provider take new sandboxes again"}, liftCordon)
}

type sandboxJSON struct {
	ID         sandbox.ID           `json:"id"`
	Provider   sandbox.ProviderName `json:"provider"`
	Class      fleet.Class          `json:"class" enum:"bound,recoverable,duplicate,orphan,unrecorded,foreign"`
	State      sandbox.State        `json:"state" enum:"running,paused,stopped,dead"`
	Tenant     fleet.Tenant         `json:"tenant"`
	Session    fleet.SessionID      `json:"session"`
	Why        string               `json:"why"`
	FirstSeen  time.Time            `json:"first_seen"`
	ClassSince time.Time            `json:"class_since"`
	ReapableAt time.Time            `json:"reapable_at,omitzero" doc:"The end of its grace period."`
	Removal    fleet.Phase          `json:"removal,omitempty" doc:"How far its removal has come."`
	Problem    setbackJSON          `json:"problem,omitzero" doc:"The latest failure to archive, pause or delete it."`
}

type setbackJSON struct {
	Message  string    `json:"message"`
	Attempts int       `json:"attempts"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

func listSandboxes(r *server.Request, in *struct {
	PageParams
	Class    fleet.Class          `query:"class" enum:"bound,recoverable,duplicate,orphan,unrecorded,foreign"`
	Tenant   fleet.Tenant         `query:"tenant"`
	Provider sandbox.ProviderName `query:"provider"`
}) (listJSON[sandboxJSON], error) {
	filter := fleet.SandboxFilter{Class: in.Class, Tenant: in.Tenant, Provider: in.Provider}
	page, err := r.Caller.Fleet().Sandboxes(r.Ctx(), db.SandboxQuery{SandboxFilter: filter, Paging: in.paging()})
	policy := r.Caller.Fleet().Policy()
	return listOf(page, func(row fleet.Sandbox) sandboxJSON {
		return sandboxJSON{
			ID: row.Ref.ID, Provider: row.Ref.Provider, Class: row.Class, State: row.State,
			Tenant: row.Session.Tenant, Session: row.Session.ID, Why: row.Why(), FirstSeen: row.FirstSeen, ClassSince: row.ClassSince,
			ReapableAt: policy.ReapableAt(row), Removal: row.Removal.Phase, Problem: setbackJSON{row.Problem.Message, row.Problem.Attempts, row.NextTry()},
		}
	}), err
}

type providerJSON struct {
	Name       sandbox.ProviderName `json:"name"`
	Type       string               `json:"type" doc:"Empty if it is no longer configured."`
	Default    bool                 `json:"default"`
	CanList    bool                 `json:"can_list"`
	CanPause   bool                 `json:"can_pause"`
	CanExec    bool                 `json:"can_exec"`
	Down       bool                 `json:"down" doc:"The latest scan failed: what it holds is unknown, not nothing."`
	Incomplete bool                 `json:"incomplete" doc:"The latest listing may have left sandboxes out."`
	Healthy    bool                 `json:"healthy" doc:"Its latest scan, calls and check all worked."`
	Failing    []fleet.Call         `json:"failing,omitempty" doc:"The kinds of call whose latest try failed: create, resume, workspace or check."`
	Scanned    time.Time            `json:"scanned,omitzero" doc:"The latest scan that succeeded."`
	LatencyMS  int64                `json:"latency_ms"`
	LastError  string               `json:"last_error,omitempty" doc:"Only for an admin of all tenants."`
	Cordoned   bool                 `json:"cordoned" doc:"It takes no new sandboxes."`
	CordonTo   sandbox.ProviderName `json:"cordon_to,omitempty" doc:"Where those are made instead."`
}

func providerJSONFor(caller app.Caller, cordons fleet.Cordons) func(fleet.Health) providerJSON {
	return func(h fleet.Health) providerJSON {
		info := caller.Fleet().Provider(h.Provider)
		out := providerJSON{
			Name: h.Provider, Type: info.Type, Default: info.Default,
			CanList: info.CanList, CanPause: info.CanPause, CanExec: info.Type != "" && info.ExecProblem == "",
			Down: h.Down, Incomplete: h.Incomplete, Scanned: h.Scanned, LatencyMS: h.Latency.Milliseconds(),
			Healthy: h.Healthy(), Failing: each(h.Failures, func(f fleet.Failure) fleet.Call { return f.Call }),
		}
		if cordon, found := cordons[h.Provider]; found {
			out.Cordoned, out.CordonTo = true, cordon.To
		}
		if caller.Can(auth.Manage) {
			out.LastError = h.LastError
		}
		return out
	}
}

func scan(r *server.Request, _ *struct{}) (listJSON[providerJSON], error) {
	healths, err := r.Caller.Fleet().Scan(r.Ctx())
	if err != nil {
		return listJSON[providerJSON]{}, err
	}
	cordons, err := r.Caller.Fleet().Cordons(r.Ctx())
	return listJSON[providerJSON]{Items: each(healths, providerJSONFor(r.Caller, cordons))}, err
}

func allProviders(r *server.Request) ([]providerJSON, error) {
	healths, healthsErr := r.Caller.Fleet().Healths(r.Ctx())
	cordons, err := r.Caller.Fleet().Cordons(r.Ctx())
	return each(healths, providerJSONFor(r.Caller, cordons)), cmp.Or(healthsErr, err)
}

func listProviders(r *server.Request, in *PageParams) (listJSON[providerJSON], error) {
	all, err := allProviders(r)
	if err != nil {
		return listJSON[providerJSON]{}, err
	}
	return pageOf(all, *in, func(p providerJSON) string { return string(p.Name) }, func(p providerJSON) providerJSON { return p })
}

// ProviderParams name a provider.
type ProviderParams struct {
	Name sandbox.ProviderName `path:"name"`
}

type cordonJSON struct {
	To     sandbox.ProviderName `json:"to,omitempty" doc:"Sessions that need a new sandbox get it here. Without this, they are refused."`
	Reason string               `json:"reason,omitempty"`
}

func cordonProvider(r *server.Request, in *struct {
	ProviderParams
	Body *cordonJSON
}) (providerJSON, error) {
	body := orZero(in.Body)
	return providerAfter(r, in.Name, r.Caller.Fleet().Cordon(r.Ctx(), in.Name, body.To, body.Reason))
}

func liftCordon(r *server.Request, in *struct {
	ProviderParams
	Reason string `query:"reason"`
}) (providerJSON, error) {
	return providerAfter(r, in.Name, r.Caller.Fleet().LiftCordon(r.Ctx(), in.Name, in.Reason))
}

func providerAfter(r *server.Request, name sandbox.ProviderName, changeErr error) (providerJSON, error) {
	if changeErr != nil {
		return providerJSON{}, changeErr
	}
	all, err := allProviders(r)
	if i := slices.IndexFunc(all, func(p providerJSON) bool { return p.Name == name }); i >= 0 {
		return all[i], err
	}
	return providerJSON{Name: name}, err
}

type checkJSON struct {
	Passed bool            `json:"passed"`
	Steps  []checkStepJSON `json:"steps" nullable:"false"`
}

type checkStepJSON struct {
	Name   string       `json:"name"`
	TookMS int64        `json:"took_ms"`
	Result fleet.Result `json:"result" enum:"done,failed,skipped"`
	Cause  string       `json:"cause,omitempty"`
	Remedy string       `json:"remedy,omitempty"`
}

func checkProvider(r *server.Request, in *ProviderParams) (checkJSON, error) {
	steps, err := r.Caller.Fleet().Check(r.Ctx(), in.Name)
	return checkJSON{
		Passed: !slices.ContainsFunc(steps, func(step fleet.CheckStep) bool { return step.Result == fleet.ResultFailed }),
		Steps: each(steps, func(step fleet.CheckStep) checkStepJSON {
			return checkStepJSON{step.Name, step.Took.Milliseconds(), step.Result, step.Cause, step.Remedy}
		}),
	}, err
}
