package api

import (
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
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
	answer(a, endpoint{route: "POST /plans/{id}/undo", right: auth.Repair, id: "undo-plan", summary: "Preview a plan that restores what this one deleted, or moves back what it moved", status: http.StatusCreated}, undoPlan)
	stream(a, endpoint{route: "GET /plans/{id}/receipt", right: auth.See, id: "get-receipt", summary: "Download the receipt of an erasure", gives: []string{"text/plain"}},
		func(r *server.Request, in *PlanParams) error { return SendReceipt(r, in.ID) })
}

// SendReceipt answers with an erasure's receipt, as a download.
func SendReceipt(r *server.Request, id fleet.PlanID) error {
	receipt, err := r.Caller.Plans().Receipt(r.Ctx(), id)
	if err != nil {
		return err
	}
	r.Deliver("erasure-"+string(id)+".txt", server.Delivery{ContentType: "text/plain; charset=utf-8"})
	return r.String(http.StatusOK, receipt)
}

// PlanParams name a plan.
type PlanParams struct {
	ID fleet.PlanID `path:"id"`
}

// PlanSummaryJSON is a plan without its items.
type PlanSummaryJSON struct {
	ID      fleet.PlanID    `json:"id"`
	Action  fleet.Action    `json:"action" enum:"recover,reap,reclaim,restore,move,erase"`
	State   fleet.PlanState `json:"state" enum:"draft,running,done,cancelled"`
	Summary string          `json:"summary"`
	MoveJSON
	Warnings     []string       `json:"warnings,omitempty"`
	Created      time.Time      `json:"created"`
	CreatedBy    string         `json:"created_by"`
	Braked       bool           `json:"braked" doc:"Policy left it as a draft, because it would delete too much."`
	Applied      time.Time      `json:"applied,omitzero"`
	AppliedBy    string         `json:"applied_by,omitempty"`
	Reason       string         `json:"reason,omitempty"`
	Archive      bool           `json:"archive"`
	Retries      []retryJSON    `json:"retries,omitempty" doc:"Each later application. The fields above are of the first."`
	Finished     time.Time      `json:"finished,omitzero"`
	Undoes       fleet.PlanID   `json:"undoes,omitempty"`
	UndoneBy     fleet.PlanID   `json:"undone_by,omitempty"`
	SavesPerHour float64        `json:"saves_per_hour" doc:"An estimate."`
	Tally        tallyJSON      `json:"tally"`
	Found        fleet.Holdings `json:"found,omitzero" doc:"For an erasure: what its preview counted."`
	Erased       fleet.Holdings `json:"erased,omitzero" doc:"For an erasure: what has gone."`
	Mentions     fleet.Mentions `json:"mentions,omitempty" doc:"For an erasure: where the name stands outside the erased sessions. They are the preview's until checked is set. All remain but those whose fate is replaced."`
	Checked      time.Time      `json:"checked,omitzero" doc:"For an erasure: when it looked again. The sessions that it found then are in left_out."`
	Unchecked    []string       `json:"unchecked,omitempty" doc:"For an erasure: where it could not look again."`
}

// MoveJSON is what only a move takes.
type MoveJSON struct {
	To              sandbox.ProviderName `json:"to,omitempty" doc:"For a move: the provider that takes the sessions."`
	Profile         fleet.ProfileName    `json:"profile,omitempty" doc:"For a move: their new profile, whose provider is the default for to. With outdated: only this profile's sessions."`
	Outdated        bool                 `json:"outdated,omitempty" doc:"For a move: renew the sandboxes whose profile's image or sizes have changed, each once it is idle."`
	StopCommands    bool                 `json:"stop_commands,omitempty" doc:"For a move: kill running commands instead of waiting for them."`
	FromCheckpoints bool                 `json:"from_checkpoints,omitempty" doc:"For a move: give up the sandboxes of a provider that does not answer, and go on from the newest checkpoints."`
}

type tallyJSON struct {
	Pending  int `json:"pending"`
	Done     int `json:"done"`
	Skipped  int `json:"skipped"`
	Failed   int `json:"failed"`
	LeftOut  int `json:"left_out"`
	Restored int `json:"restored" doc:"Items that have been undone."`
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
	To         sandbox.ProviderName `json:"to,omitempty" doc:"Where a move takes it."`
	Tenant     fleet.Tenant         `json:"tenant"`
	Session    fleet.SessionID      `json:"session"`
	User       string               `json:"user"`
	LastActive time.Time            `json:"last_active,omitzero"`
	Class      fleet.Class          `json:"class"`
	Why        string               `json:"why"`
	Result     fleet.Result         `json:"result" enum:"pending,done,skipped,failed"`
	UnderWay   bool                 `json:"under_way,omitempty" doc:"It is pending, and a cancel no longer stops it."`
	Restored   bool                 `json:"restored,omitempty" doc:"Its archive has been restored, or its move undone."`
	Detail     string               `json:"detail,omitempty" doc:"Why it was skipped or failed, or how its move is going."`
	Archive    fleet.CheckpointID   `json:"archive_id,omitempty"`
}

func planSummaryJSON(p fleet.Plan) PlanSummaryJSON {
	return PlanSummaryJSON{
		ID: p.ID, Action: p.Action, State: p.State, Summary: p.Summary, Warnings: p.Warnings,
		MoveJSON: MoveJSON{p.Move.To.Provider, p.Move.To.Profile, p.Move.Outdated, p.Move.StopCommands, p.Move.FromCheckpoints},
		Created:  p.Created, CreatedBy: p.CreatedBy, Braked: p.Braked,
		Applied: p.Applied.UTC(), AppliedBy: p.AppliedBy.Name, Reason: p.Reason, Archive: p.Archive, Finished: p.Finished.UTC(),
		Undoes: p.Undoes, UndoneBy: p.UndoneBy, SavesPerHour: p.SavesPerHour, Tally: tallyJSON(p.Tally), Found: p.Erasure.Found, Erased: p.Erasure.Erased,
		Mentions: p.Erasure.KnownMentions(), Checked: p.Erasure.Looked.UTC(), Unchecked: p.Erasure.Unchecked,
		Retries: each(p.Retries, func(a fleet.ApplyAttempt) retryJSON {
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
			SandboxID: item.Sandbox.ID, Provider: item.Sandbox.Provider, To: item.Route.To.Provider, Tenant: item.Session.Tenant, Session: item.Session.ID,
			User: item.User, LastActive: item.LastActive, Class: item.Class, Why: item.Why,
			Result: item.Result, Detail: item.Detail, Archive: item.Archive, UnderWay: item.Begun, Restored: item.Restored,
		})
	})
	return out, err
}

type newPlanJSON struct {
	Action     fleet.Action         `json:"action" enum:"recover,reap,reclaim,move,erase"`
	Tenant     fleet.Tenant         `json:"tenant,omitempty"`
	Provider   sandbox.ProviderName `json:"provider,omitempty"`
	Class      fleet.Class          `json:"class,omitempty"`
	SandboxIDs []sandbox.ID         `json:"sandbox_ids,omitempty" doc:"An empty list is refused, lest it mean everything."`
	Session    *fleet.SessionID     `json:"session,omitempty" doc:"Only this session of the tenant."`
	User       *string              `json:"user,omitempty" doc:"For an erasure: only this user's sessions. It is matched whole, in any case."`
	MoveJSON
}

func previewPlan(r *server.Request, in *struct{ Body newPlanJSON }) (planJSON, error) {
	plan, err := in.Body.preview(r)
	return withItems(r, plan, err)
}

func (in newPlanJSON) preview(r *server.Request) (fleet.Plan, error) {
	selection := fleet.Selection{Tenant: in.Tenant, Provider: in.Provider, Class: in.Class, SandboxIDs: in.SandboxIDs}
	if selection.User = strings.TrimSpace(orZero(in.User)); in.User != nil && selection.User == "" {
		return fleet.Plan{}, errs.Invalid("user is empty").WithRemedy("Name one, or leave the field out to erase the whole tenant.")
	}
	if in.Session != nil {
		key, err := fleet.ParseSessionKey(string(in.Tenant), string(*in.Session))
		if err != nil {
			return fleet.Plan{}, err
		}
		selection.Sessions = []fleet.SessionKey{key}
	}
	switch {
	case in.Action == fleet.ActionMove:
		opts := fleet.MoveOptions{To: fleet.Placement{Provider: in.To, Profile: in.Profile}, StopCommands: in.StopCommands, FromCheckpoints: in.FromCheckpoints}
		opts.Outdated = in.Outdated
		return r.Caller.Plans().PreviewMove(r.Ctx(), opts, selection)
	case in.MoveJSON != MoveJSON{}:
		return fleet.Plan{}, errs.Invalid("to, profile, outdated, stop_commands and from_checkpoints are only for a move")
	}
	return r.Caller.Plans().Preview(r.Ctx(), in.Action, selection)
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
