package api

import (
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"

	"github.com/danielgtaylor/huma/v2"
)

func cellRoutes(a *router) {
	a.tag = "Cells"
	answer(a, endpoint{
		route:   "POST " + sessionPath + "/cells",
		right:   auth.Work,
		id:      "run-cell",
		summary: "Resolve, run some code in a context and wait for it",
	}, runCell)
	answer(a, endpoint{
		route:   "GET " + sessionPath + "/cells/{command}",
		right:   auth.ReadFiles,
		id:      "get-cell",
		summary: "Wait for a cell's end, and give what is kept of its output and results",
	}, getCell)
	answer(a, endpoint{
		route:   "GET " + sessionPath + "/contexts",
		right:   auth.Work,
		id:      "list-contexts",
		summary: "List the contexts in which cells run",
	}, listContexts)
	perform(a, endpoint{
		route:   "DELETE " + sessionPath + "/contexts/{context}",
		right:   auth.Work,
		id:      "remove-context",
		summary: "End a context's kernel, and forget it; never wakes the sandbox",
	}, removeContext)

	for _, name := range []string{"Cell", "RanCell"} {
		fields := a.OpenAPI().Components.Schemas.Map()[name].Properties
		fields["error"] = &huma.Schema{AnyOf: []*huma.Schema{fields["error"], {Type: "null"}}}
	}
}

type newCellJSON struct {
	Code     string            `json:"code"`
	Language string            `json:"language,omitempty" doc:"python (the default), javascript, typescript or bash."`
	Context  process.ContextID `json:"context,omitempty" doc:"Any name. It is made on first use. Each language has a default."`
	Env      map[string]string `json:"env,omitempty" doc:"For this cell only. Never stored, and masked like a command's."`
	Timeout  float64           `json:"timeout_s,omitempty" minimum:"0" maximum:"21600" doc:"Defaults to 60."`
}

type (
	cellResultJSON cell.Result
	cellErrorJSON  cell.Error
)

// CellJSON is a cell that has ended.
type CellJSON struct {
	ID        fleet.CommandID  `json:"id" doc:"It is also the id of its step, and of its record among the commands."`
	Stdout    string           `json:"stdout"`
	Stderr    string           `json:"stderr"`
	Results   []cellResultJSON `json:"results" nullable:"false"`
	Error     *cellErrorJSON   `json:"error" doc:"Null unless it failed."`
	StateLost bool             `json:"state_lost" doc:"The context's earlier variables are gone."`
	TimedOut  bool             `json:"timed_out"`
	Truncated bool             `json:"truncated" doc:"Some output or results were left out."`
	StopJSON
}

func showCell(run fleet.CommandRun, outcome *cell.Outcome) CellJSON {
	return CellJSON{
		ID:        run.ID,
		Stdout:    string(outcome.Stdout),
		Stderr:    string(outcome.Stderr),
		Results:   each(outcome.Results, func(result cell.Result) cellResultJSON { return cellResultJSON(result) }),
		Error:     (*cellErrorJSON)(outcome.Error),
		StateLost: run.Cell.StateLost,
		TimedOut:  run.Cause == process.CauseTimeout,
		Truncated: outcome.Truncated,
		StopJSON:  stopJSON(run),
	}
}

type ranCellJSON struct {
	CellJSON
	ResolutionJSON
}

func runCell(r *server.Request, in *struct {
	SessionParams
	Body newCellJSON
}) (ranCellJSON, error) {
	language, err := cell.ParseLanguage(in.Body.Language)
	if err != nil {
		return ranCellJSON{}, err
	}
	var outcome cell.Outcome
	run, res, err := r.Session.RunCell(r.Ctx(), fleet.CellRequest{
		Code:     in.Body.Code,
		Language: language,
		Context:  in.Body.Context,
		Env:      in.Body.Env,
		Timeout:  seconds(in.Body.Timeout),
	}, outcome.Add)
	if err != nil {
		return ranCellJSON{}, err
	}
	return ranCellJSON{CellJSON: showCell(run, &outcome), ResolutionJSON: resolutionJSON(res)}, nil
}

func getCell(r *server.Request, in *struct {
	CommandParams
	Reason string `query:"reason" doc:"Why, for the audit."`
}) (CellJSON, error) {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil {
		return CellJSON{}, err
	}
	if command.Cell == nil {
		return CellJSON{}, fleet.CommandNotFound(in.Command).WithRemedy("That is a command, and no cell.")
	}
	follow, err := command.OpenOutput(r.Ctx())
	if err != nil {
		return CellJSON{}, err
	}
	ctx, done := r.Transfer()
	defer done()
	var outcome cell.Outcome
	run, err := follow(ctx, 0, outcome.Add)
	if err != nil {
		return CellJSON{}, err
	}
	return showCell(run, &outcome), nil
}

type contextJSON struct {
	ID       process.ContextID `json:"id"`
	Language cell.Language     `json:"language"`
}

func listContexts(r *server.Request, _ *SessionParams) (listJSON[contextJSON], error) {
	all, err := r.Session.Contexts(r.Ctx())
	return listOf(db.Page[fleet.Context]{Items: all}, func(c fleet.Context) contextJSON {
		return contextJSON{ID: c.ID, Language: c.Language}
	}), err
}

func removeContext(r *server.Request, in *struct {
	SessionParams
	Context process.ContextID `path:"context"`
}) error {
	return r.Session.RemoveContext(r.Ctx(), in.Context)
}
