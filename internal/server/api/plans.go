package api

import (
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func planRoutes(a *router) {
	a.tag = "Plans"
	answer(a, endpoint{route: "POST /plans", right: auth.Repair, id: "preview-plan", summary: "Scan, and preview a plan; changes nothing", status: http.StatusCreated}, previewPlan)
	answer(a, endpoint{route: "GET /plans", right: auth.See, id: "list-plans", summary: "List plans without their items, newest first"}, listPlans)
	answer(a, endpoint{route: "GET /plans/{id}", right: auth.See, id: "get-plan", summary: "Describe a plan, with all of its items"}, getPlan)
	answer(a, endpoint{route: "POST /plans/{id}/apply", right: auth.Repair, id: "apply-plan", summary: "Apply a draft, or retry a finished plan's failed items", status: http.StatusAccepted}, applyPlan)
	answer(a, endpoint{route: "POST /plans/{id}/cancel", right: auth.Repair, id: "cancel-plan", summary: "Skip every item that has not begun"}, cancelPlan)
	answer(a, endpoint{route: "POST /plans/{id}/undo", right: auth.Repair, id: "undo-plan", summary: "Preview a plan that restores what this one deleted", status: http.StatusCreated}, undoPlan)
}

// PlanParams name a plan.
type PlanParams struct {
	ID fleet.PlanID `path:"id"`
}

// PlanSummaryJSON is a plan without its items.
type PlanSummaryJSON struct {
	ID           fleet.PlanID    `json:"id"`
	Action       fleet.Action    `json:"action" enum:"recover,reap,reclaim,restore"`
	State        fleet.PlanState `json:"state" enum:"draft,running,done,cancelled"`
	Summary      string          `json:"summary"`
	Warnings     []string        `json:"warnings,omitempty"`
	Created      time.Time       `json:"created"`
	CreatedBy    string          `json:"created_by"`
	Braked       bool            `json:"braked" doc:"Policy left it as a draft, because it would delete too much."`
	Applied      time.Time       `json:"applied,omitzero"`
	AppliedBy    string          `json:"applied_by,omitempty"`
	Reason       string          `json:"reason,omitempty"`
	Archive      bool            `json:"archive"`
	Retries      []retryJSON     `json:"retries,omitempty" doc:"Each later application. The fields above are of the first."`
	Finished     time.Time       `json:"finished,omitzero"`
	Undoes       fleet.PlanID    `json:"undoes,omitempty"`
	UndoneBy     fleet.PlanID    `json:"undone_by,omitempty"`
	SavesPerHour float64         `json:"saves_per_hour" doc:"An estimate."`
	Tally        tallyJSON       `json:"tally"`
}

type tallyJSON struct {
	Pending  int `json:"pending"`
	Done     int `json:"done"`
	Skipped  int `json:"skipped"`
	Failed   int `json:"failed"`
	LeftOut  int `json:"left_out"`
	Restored int `json:"restored" doc:"Deletions whose files have been given back."`
}

type retryJSON struct {
	Applied   time.Time `json:"applied"`
	AppliedBy string    `json:"applied_by"`
	Reason    string    `json:"reason"`
	Archive   bool      `json:"archive"`
	Items     int       `json:"items"`
}

type planJSON struct {
	PlanSummaryJSON
	Items   []planItemJSON `json:"items" nullable:"false"`
	LeftOut []planItemJSON `json:"left_out" nullable:"false" doc:"Selected, but not touched. Each says why."`
}

type planItemJSON struct {
	SandboxID  sandbox.ID           `json:"sandbox_id"`
	Provider   sandbox.ProviderName `json:"provider"`
	Tenant     fleet.Tenant         `json:"tenant"`
	Session    fleet.SessionID      `json:"session"`
	User       string               `json:"user"`
	LastActive time.Time            `json:"last_active,omitzero"`
	Class      fleet.Class          `json:"class"`
	Why        string               `json:"why"`
	Result     fleet.Result         `json:"result" enum:"pending,done,skipped,failed"`
	UnderWay   bool                 `json:"under_way,omitempty" doc:"It is pending, and a cancel no longer stops it."`
	Restored   bool                 `json:"restored,omitempty" doc:"Its archive has been restored."`
	Detail     string               `json:"detail,omitempty" doc:"Why it was skipped or failed."`
	Archive    fleet.CheckpointID   `json:"archive_id,omitempty"`
}

func planSummaryJSON(p fleet.Plan) PlanSummaryJSON {
	return PlanSummaryJSON{
		ID: p.ID, Action: p.Action, State: p.State, Summary: p.Summary, Warnings: p.Warnings,
		Created: p.Created, CreatedBy: p.CreatedBy, Braked: p.Braked,
		Applied: p.Applied.UTC(), AppliedBy: p.AppliedBy.Name, Reason: p.Reason, Archive: p.Archive, Finished: p.Finished.UTC(),
		Undoes: p.Undoes, UndoneBy: p.UndoneBy, SavesPerHour: p.SavesPerHour, Tally: tallyJSON(p.Tally),
		Retries: each(p.Retries, func(a fleet.Application) retryJSON {
			return retryJSON{a.At.UTC(), a.By.Name, a.Reason, a.Archive, a.Items}
		}),
	}
}

// withItems reads the items after the plan, so a plan that is done has none pending.
func withItems(r *server.Request, plan fleet.Plan, err error) (planJSON, error) {
	if err != nil {
		return planJSON{}, err
	}
	out := planJSON{planSummaryJSON(plan), []planItemJSON{}, []planItemJSON{}}
	err = r.Caller.Plans().EachItem(r.Ctx(), plan.ID, func(item fleet.PlanItem) {
		list := &out.Items
		if item.LeftOut {
			list = &out.LeftOut
		}
		*list = append(*list, planItemJSON{
			SandboxID: item.Sandbox.ID, Provider: item.Sandbox.Provider, Tenant: item.Session.Tenant, Session: item.Session.ID,
			User: item.User, LastActive: item.LastActive, Class: item.Class, Why: item.Why,
			Result: item.Result, Detail: item.Detail, Archive: item.Archive, UnderWay: item.Begun, Restored: item.Restored,
		})
	})
	return out, err
}

type newPlanJSON struct {
	Action     fleet.Action         `json:"action" enum:"recover,reap,reclaim"`
	Tenant     fleet.Tenant         `json:"tenant,omitempty"`
	Provider   sandbox.ProviderName `json:"provider,omitempty"`
	Class      fleet.Class          `json:"class,omitempty"`
	SandboxIDs []sandbox.ID         `json:"sandbox_ids,omitempty" doc:"An empty list is refused, lest it mean everything."`
}

func previewPlan(r *server.Request, in *struct{ Body newPlanJSON }) (planJSON, error) {
	selection := fleet.Selection{Tenant: in.Body.Tenant, Provider: in.Body.Provider, Class: in.Body.Class, SandboxIDs: in.Body.SandboxIDs}
	plan, err := r.Caller.Plans().Preview(r.Ctx(), in.Body.Action, selection)
	return withItems(r, plan, err)
}

func listPlans(r *server.Request, in *struct {
	PageParams
	State fleet.PlanState `query:"state" enum:"draft,running,done,cancelled"`
}) (listJSON[PlanSummaryJSON], error) {
	page, err := r.Caller.Plans().List(r.Ctx(), db.PlanQuery{State: in.State, Paging: in.paging()})
	return listOf(page, planSummaryJSON), err
}

func getPlan(r *server.Request, in *PlanParams) (planJSON, error) {
	plan, err := r.Caller.Plans().Get(r.Ctx(), in.ID)
	return withItems(r, plan, err)
}

type applyJSON struct {
	Reason  string `json:"reason"`
	Archive *bool  `json:"archive,omitempty" doc:"Save each workspace before deleting it. Defaults to true."`
}

func applyPlan(r *server.Request, in *struct {
	PlanParams
	Body applyJSON
}) (planJSON, error) {
	archive := in.Body.Archive == nil || *in.Body.Archive
	plan, err := r.Caller.Plans().Apply(r.Ctx(), in.ID, archive, in.Body.Reason)
	return withItems(r, plan, err)
}

func cancelPlan(r *server.Request, in *struct {
	PlanParams
	Body *reasonJSON
}) (planJSON, error) {
	plan, err := r.Caller.Plans().Cancel(r.Ctx(), in.ID, orZero(in.Body).Reason)
	return withItems(r, plan, err)
}

func undoPlan(r *server.Request, in *PlanParams) (planJSON, error) {
	plan, err := r.Caller.Plans().Undo(r.Ctx(), in.ID)
	return withItems(r, plan, err)
}
