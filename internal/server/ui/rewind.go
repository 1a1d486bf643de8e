package ui

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

func rewindRoutes(rt router) {
	rt.get("/rewind", auth.BringBack, rewindPage)
	rt.post("/rewind", auth.BringBack, rewind)
	rt.get("/turns/:turn/undo", auth.BringBack, undoTurnPage)
	rt.post("/turns/:turn/undo", auth.BringBack, undoTurn)
}

func shownStops(form url.Values) (shown []fleet.StopID) {
	for _, id := range form["shown"] {
		shown = append(shown, fleet.StopID(id))
	}
	return shown
}

// rewindRequest reads a form, which names one path at most.
func rewindRequest(r request) (req fleet.RewindRequest, err error) {
	form := r.form()
	req = fleet.RewindRequest{
		Checkpoint:   field[fleet.CheckpointID](form, "checkpoint"),
		StopCommands: form.Get("stop") == "true",
		Shown:        shownStops(form),
		SkipSave:     form.Get("skip_save") == "true",
	}
	if form.Has("path") {
		req.Paths = make([]workspace.Path, 1)
		req.Paths[0], err = workspace.ParsePath(form.Get("path"))
	}
	return req, err
}

func rewindView(r request, preview fleet.RewindPreview) (v templates.RewindView, err error) {
	v.RewindPreview = preview
	v.Page = slicePage(preview.ConflictsFirst(), r.form(), mostRows)
	v.Session, err = r.Session.Get(r.Ctx())
	return v, err
}

func rewindPage(r request) error {
	if ok, err := r.mayLook(templates.TabCheckpoints); !ok {
		return err
	}
	req, err := rewindRequest(r)
	if err != nil {
		return err
	}
	preview, err := r.Session.PreviewRewind(r.Ctx(), req)
	if err != nil {
		return err
	}
	v, err := rewindView(r, preview)
	if err != nil {
		return err
	}
	if req.Paths != nil {
		v.Path = req.Paths[0]
	}
	return r.html(http.StatusOK, templates.RewindPage(v))
}

// stalePreview sends a form back to its preview, which is then made anew.
func stalePreview(why string, cause error) error {
	return errs.Errorf(errs.CodeConflict, "nothing was rewound: %s since the preview", why).
		WithRemedy("This is the new preview.").WithCause(cause).At("stop")
}

func rewind(r request) error {
	req, err := rewindRequest(r)
	if err := cmp.Or(r.Caller.Require(auth.See), err); err != nil {
		return err
	}
	done, err := r.Session.Rewind(r.Ctx(), req, r.FormValue("reason"))
	back := templates.SessionPath(r.Session.Key())
	switch {
	case errors.Is(err, fleet.ErrWouldStop) && req.Paths != nil && !req.StopCommands:
		// One file is brought back with no preview, until something is in the way.
		return r.done("in-the-way", templates.RewindPath(r.Session.Key(), req.Checkpoint, req.Paths[0]))
	case errors.Is(err, fleet.ErrWouldStop):
		return stalePreview("a command has started", err)
	case err != nil:
		return err
	case done.Changes.Total() == 0:
		return r.done("unchanged", back)
	case len(req.Paths) == 1 && done.Changes == fleet.ChangeCount{Removed: 1}:
		return r.done("removed", back)
	case len(req.Paths) == 1:
		return r.done("brought-back", back)
	}
	return r.done("rewound", back)
}

func undoTurnPage(r request) error {
	if ok, err := r.mayLook(templates.TabCheckpoints); !ok {
		return err
	}
	turn, err := r.Session.Turn(r.Ctx(), fleet.TurnID(r.Param("turn")))
	if err != nil {
		return err
	}
	preview, err := r.Session.PreviewUndo(r.Ctx(), turn.ID)
	if err != nil {
		return err
	}
	v, err := rewindView(r, preview)
	if err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.UndoTurnPage(v, turn))
}

func undoTurn(r request) error {
	form := r.form()
	rule, err := oneOf(form, "conflicts", fleet.KeepConflicts, fleet.OverwriteConflicts)
	if err := cmp.Or(r.Caller.Require(auth.See), err); err != nil {
		return err
	}
	done, err := r.Session.UndoTurn(r.Ctx(), fleet.UndoRequest{
		Turn:         fleet.TurnID(r.Param("turn")),
		Conflicts:    rule,
		Seen:         field[fleet.Fingerprint](form, "seen"),
		StopCommands: form.Get("stop") == "true",
		Shown:        shownStops(form),
	}, r.FormValue("reason"))
	back := templates.SessionPath(r.Session.Key())
	switch {
	case errors.Is(err, fleet.ErrWouldStop):
		return stalePreview("a command has started", err)
	case errors.Is(err, fleet.ErrChangedSince):
		return stalePreview("more files have changed", err)
	case err != nil:
		return err
	case done.Changes.Total() == 0:
		return r.done("unchanged", back)
	}
	return r.done("turn-undone", back)
}
