package ui

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/auth"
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
	page, err := r.Session.Versions(r.Ctx(), v.Path, paging(r.form()))
	if err != nil {
		return err
	}
	v.Page = listing(page)
	v.Can = r.Session.Allowed(v.Session)
	var causes fleet.Story
	for _, version := range v.Page.Items {
		causes.Steps = append(causes.Steps, version.Step)
	}
	if v.Index, err = r.Session.Index(r.Ctx(), causes); err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.VersionsPage(v))
}

func fork(r request) error {
	session, err := r.Session.Fork(r.Ctx(), field[fleet.SessionID](r.form(), "id"), field[fleet.CheckpointID](r.form(), "checkpoint"), r.FormValue("reason"))
	if err != nil {
		return err
	}
	return r.done("fork", templates.SessionPath(session.Key))
}
