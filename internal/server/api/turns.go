package api

import (
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

func turnRoutes(a *router) {
	a.tag = "Steps and turns"
	const turnPath = sessionPath + "/turns/{turn}"
	answer(a, endpoint{
		route:   "GET " + sessionPath + "/steps",
		right:   auth.Inspect,
		id:      "list-steps",
		summary: "List what was done and what it changed, newest first",
	}, listSteps)
	answer(a, endpoint{
		route:   "GET " + sessionPath + "/turns",
		right:   auth.Inspect,
		id:      "list-turns",
		summary: "List turns, newest first",
	}, listTurns)
	register(a, endpoint{
		route:   "PUT " + turnPath,
		right:   auth.Work,
		id:      "put-turn",
		summary: "Begin a turn (201), or change its title",
	}, putTurn)
	answer(a, endpoint{
		route:   "GET " + turnPath + "/undo",
		right:   auth.BringBack,
		id:      "preview-undo",
		summary: "Say what undoing a turn would change and stop",
	}, previewUndo)
	answer(a, endpoint{
		route:   "POST " + turnPath + "/undo",
		right:   auth.BringBack,
		id:      "undo-turn",
		summary: "Resolve, save the present, and put back only what a turn changed",
	}, undoTurn)

	put := a.OpenAPI().Paths[root+turnPath].Put
	put.Responses["201"] = &huma.Response{Description: "Created", Content: put.Responses["200"].Content}
}

// TurnParams name a turn.
type TurnParams struct {
	SessionParams
	Turn fleet.TurnID `path:"turn" doc:"1 to 128 of A-Za-z0-9._:@+=-, such as the id of the user's message."`
}

type stepJSON struct {
	ID          fleet.StepID       `json:"id" doc:"A command's step has the command's id."`
	Kind        fleet.StepKind     `json:"kind" enum:"command,cell,file,rewind,terminal,background"`
	Text        string             `json:"text" doc:"A command line, which a viewer is not shown, or a phrase."`
	Turn        fleet.TurnID       `json:"turn"`
	Actor       string             `json:"actor"`
	Started     time.Time          `json:"started"`
	Finished    time.Time          `json:"finished,omitzero"`
	Failed      bool               `json:"failed"`
	Files       fleet.StepFiles    `json:"files,omitempty" enum:"unchanged,set_aside,saved" doc:"Absent if not known."`
	Changes     []stepChangeJSON   `json:"changes" nullable:"false" doc:"The first 100."`
	ChangeCount int                `json:"change_count"`
	Shared      bool               `json:"shared" doc:"Something else may have made some of its changes."`
	Doubt       fleet.Doubt        `json:"doubt,omitempty" enum:"overlap,too_large,gap" doc:"Why it is shared."`
	Before      fleet.CheckpointID `json:"before_checkpoint_id,omitempty" doc:"The files before its changes."`
	Checkpoint  fleet.CheckpointID `json:"checkpoint_id,omitempty" doc:"The files after its changes."`
}

type stepChangeJSON struct {
	Path        workspace.Path   `json:"path"`
	EncodedPath string           `json:"encoded_path,omitempty" doc:"The exact path, percent-encoded, if it is not UTF-8."`
	Change      fleet.ChangeKind `json:"change" enum:"added,modified,removed"`
}

func showStep(step app.Step) stepJSON {
	return stepJSON{
		ID:       step.ID,
		Kind:     step.Kind,
		Text:     step.Text,
		Turn:     step.Turn,
		Actor:    step.Actor,
		Started:  step.Started.UTC(),
		Finished: step.Finished.UTC(),
		Failed:   step.Failed,
		Files:    step.Files,
		Changes: each(step.Changes, func(c fleet.StepChange) stepChangeJSON {
			return stepChangeJSON{Path: c.Path, EncodedPath: encodedPath(c.Path), Change: c.Change}
		}),
		ChangeCount: step.ChangeCount,
		Shared:      step.Shared(),
		Doubt:       step.Doubt,
		Before:      step.Before,
		Checkpoint:  step.Checkpoint,
	}
}

func listSteps(r *server.Request, in *struct {
	SessionParams
	PageParams
	Turn fleet.TurnID `query:"turn" doc:"Only this turn's."`
}) (listJSON[stepJSON], error) {
	var turns []fleet.TurnID
	if in.Turn != "" {
		if _, err := r.Session.Turn(r.Ctx(), in.Turn); err != nil {
			return listJSON[stepJSON]{}, err
		}
		turns = append(turns, in.Turn)
	}
	page, err := r.Session.Steps(r.Ctx(), in.paging(), turns...)
	return listOf(page, showStep), err
}

type turnJSON struct {
	ID          fleet.TurnID   `json:"id"`
	Kind        fleet.TurnKind `json:"kind" enum:"named,inferred,terminal,rewind,undo"`
	Title       string         `json:"title"`
	Actor       string         `json:"actor"`
	Started     time.Time      `json:"started"`
	Steps       int            `json:"steps"`
	Failed      int            `json:"failed" doc:"How many of its steps failed."`
	ChangeCount int            `json:"change_count" doc:"How many paths its steps changed."`
}

func showTurn(turn fleet.Turn) turnJSON {
	return turnJSON{
		ID:          turn.ID,
		Kind:        turn.Kind,
		Title:       turn.Title,
		Actor:       turn.Actor,
		Started:     turn.Started.UTC(),
		Steps:       turn.Steps,
		Failed:      turn.Failed,
		ChangeCount: turn.ChangeCount,
	}
}

func listTurns(r *server.Request, in *sessionList) (listJSON[turnJSON], error) {
	page, err := r.Session.Turns(r.Ctx(), in.paging())
	return listOf(page, showTurn), err
}

type turnDetailsJSON struct {
	Title string `json:"title,omitempty" doc:"What the user asked for. Viewers see it."`
}

type putTurnReply struct {
	Status int
	Body   turnJSON
}

func putTurn(r *server.Request, in *struct {
	TurnParams
	Body *turnDetailsJSON
}) (*putTurnReply, error) {
	turn, created, err := r.Session.PutTurn(r.Ctx(), in.Turn, orZero(in.Body).Title)
	reply := &putTurnReply{Status: http.StatusOK, Body: showTurn(turn)}
	if created {
		reply.Status = http.StatusCreated
	}
	return reply, err
}

type undoPreviewJSON struct {
	RewindPreviewJSON
	Conflicts []workspace.Path `json:"changed_since" nullable:"false" doc:"Those that something else has changed too."`
	Shared    bool             `json:"shared" doc:"Something else may have made some of the turn's changes."`
}

func previewUndo(r *server.Request, in *struct {
	TurnParams
	PageParams
	Reason string `query:"reason" doc:"Why, for the audit."`
}) (out undoPreviewJSON, err error) {
	preview, err := r.Session.PreviewUndo(r.Ctx(), in.Turn)
	if err != nil {
		return out, err
	}
	out.Conflicts = append([]workspace.Path{}, preview.Conflicts...)
	out.Shared = preview.Uncertain
	out.RewindPreviewJSON, err = showRewindPreview(preview, in.PageParams)
	return out, err
}

type undoTurnJSON struct {
	Reason       string         `json:"reason,omitempty" doc:"Required of support."`
	StopCommands bool           `json:"stop_commands,omitempty" doc:"Stop what has its files open."`
	Shown        []fleet.StopID `json:"shown,omitempty" doc:"From the preview. Having to stop anything else is a conflict."`
	Force        bool           `json:"force,omitempty" doc:"Also put back the paths that have changed again since."`
	KeepChanged  bool           `json:"keep_changed,omitempty" doc:"Leave those as they are, and put back the rest."`
}

func undoTurn(r *server.Request, in *struct {
	TurnParams
	Body *undoTurnJSON
}) (rewoundJSON, error) {
	body := orZero(in.Body)
	req := fleet.UndoRequest{Turn: in.Turn, StopCommands: body.StopCommands, Shown: body.Shown}
	switch {
	case body.Force && body.KeepChanged:
		return rewoundJSON{}, errs.Invalid("force and keep_changed ask for opposite things").WithRemedy("Give one of them.")
	case body.Force:
		req.Conflicts = fleet.OverwriteConflicts
	case body.KeepChanged:
		req.Conflicts = fleet.KeepConflicts
	}
	return showRewound(r.Session.UndoTurn(r.Ctx(), req, body.Reason))
}
