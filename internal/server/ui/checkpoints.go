package ui

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

func checkpointRoutes(rt router, files filePages) {
	rt.livePage("/checkpoints", auth.See, checkpointsPage)
	rt.livePage("/archives", auth.See, checkpointsPage) // Links to it are in old tickets.
	rt.post("/checkpoints", auth.Work, takeCheckpoint)
	rt.get("/diff", auth.ReadFiles, files.diffPage)
	rt.get("/versions", auth.See, versionsPage)
	rt.get("/rewind", auth.BringBack, rewindPage)
	rt.post("/rewind", auth.BringBack, rewind)
	rt.post("/fork", auth.Work, fork)
}

// slicePage pages a list that is in memory. Its cursor counts the items before the page.
func slicePage[T any](items []T, form url.Values, size int) templates.Listing[T] {
	skip, _ := strconv.Atoi(form.Get("cursor")) // Any other cursor is the first page.
	skip = min(max(skip, 0), len(items))
	page := templates.Listing[T]{Items: items[skip:min(skip+size, len(items))]}
	if skip+size < len(items) {
		page.Next = strconv.Itoa(skip + size)
	}
	return page
}

func checkpointsPage(ctx context.Context, in live.Input) (_ templ.Component, err error) {
	var v templates.CheckpointsView
	if v.Session, err = in.Session.Get(ctx); err != nil {
		return nil, err
	}
	if v.Totals, err = in.Session.CheckpointTotals(ctx); err != nil {
		return nil, err
	}
	v.Show, err = oneOf(in.Query, "show", fleet.CheckpointsAll, fleet.CheckpointsKept, fleet.CheckpointsArchives)
	if err != nil {
		return nil, err
	}
	asked := paging(in.Query)
	if !strings.Contains(asked.Cursor, "_") {
		asked.Cursor = "" // Any other cursor is the first page.
	}
	page, err := in.Session.CheckpointPage(ctx, v.Show, asked)
	if err != nil {
		return nil, err
	}
	v.Page, v.Policy = listing(page), in.Caller.Fleet().Policy()
	v.Can, v.Allowed = in.Session.Actions(v.Session, nil), in.Session.Allowed(v.Session)
	v.Index, err = in.Session.Index(ctx, fleet.Story{Checkpoints: page.Items})
	return templates.CheckpointsPage(v), err
}

func takeCheckpoint(r request) error {
	if _, err := r.Session.TakeCheckpoint(r.Ctx(), r.FormValue("name"), ""); err != nil {
		return err
	}
	return r.done("checkpoint", templates.SessionPath(r.Session.Key())+string(templates.TabCheckpoints))
}

func versionsPage(r request) (err error) {
	var v templates.VersionsView
	if v.Path, err = workspace.ParsePath(r.QueryParam("path")); err != nil {
		return err
	}
	if v.Session, err = r.Session.Get(r.Ctx()); err != nil {
		return err
	}
	versions, err := r.Session.Versions(r.Ctx(), v.Path)
	if err != nil {
		return err
	}
	v.Page, v.Can = slicePage(versions, r.form(), paging(r.form()).Limit), r.Session.Allowed(v.Session)
	var causes fleet.Story
	for _, version := range v.Page.Items {
		causes.Steps = append(causes.Steps, version.Step)
	}
	if v.Index, err = r.Session.Index(r.Ctx(), causes); err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.VersionsPage(v))
}

// rewindRequest reads a form, which names one path at most.
func rewindRequest(r request) (req fleet.RewindRequest, err error) {
	form := r.form()
	req = fleet.RewindRequest{Checkpoint: field[fleet.CheckpointID](form, "checkpoint"), StopCommands: form.Get("stop") == "true"}
	req.SkipSave = form.Get("skip_save") == "true"
	for _, id := range form["shown"] {
		req.Shown = append(req.Shown, fleet.StopID(id))
	}
	if form.Has("path") {
		req.Paths = make([]workspace.Path, 1)
		req.Paths[0], err = workspace.ParsePath(form.Get("path"))
	}
	return req, err
}

func rewindPage(r request) (err error) {
	if ok, err := r.mayLook(templates.TabCheckpoints); !ok {
		return err
	}
	var v templates.RewindView
	req, err := rewindRequest(r)
	if err != nil {
		return err
	} else if req.Paths != nil {
		v.Path = req.Paths[0]
	}
	preview, err := r.Session.PreviewRewind(r.Ctx(), req)
	if err != nil {
		return err
	}
	files, err := r.Session.Files(r.Ctx(), req.Checkpoint)
	if err != nil {
		return err
	}
	v.Stops = preview.RewindStops
	v.Target, v.Count, v.Page = *files.Archive, preview.Changes.Count(), slicePage(preview.Changes.Shown(), r.form(), mostRows)
	if v.Session, err = r.Session.Get(r.Ctx()); err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.RewindPage(v))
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
		return errs.Errorf(errs.CodeConflict, "nothing was rewound: a command has started since the preview").
			WithRemedy("This is the new preview.").WithCause(err).At("stop")
	case err != nil:
		return err
	case done.Changes.Total() == 0:
		return r.done("unchanged", back)
	case len(req.Paths) == 1:
		return r.done("brought-back", back)
	}
	return r.done("rewound", back)
}

func fork(r request) error {
	session, err := r.Session.Fork(r.Ctx(), field[fleet.SessionID](r.form(), "id"), field[fleet.CheckpointID](r.form(), "checkpoint"), r.FormValue("reason"))
	if err != nil {
		return err
	}
	return r.done("fork", templates.SessionPath(session.Key))
}
