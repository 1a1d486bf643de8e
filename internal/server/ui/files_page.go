package ui

import (
	"bufio"
	"cmp"
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/browse"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

// filePages serves a session's files to people.
type filePages struct {
	// Frames have their own limit, because one lasts until its client has read it.
	previews, frames *slots
}

func fileRoutes(rt router, p filePages) {
	const files = "/files"
	rt.get(files, auth.See, p.page)
	rt.get(files+"/raw", auth.ReadFiles, withFile(auth.FileViewed, rawFile))
	rt.get(files+"/download", auth.ReadFiles, withFile(auth.FileDownloaded, downloadFile))
	rt.get(files+"/frame", auth.ReadFiles, withFile(auth.FileViewed, p.frame))
	rt.get(files+"/zip", auth.ReadFiles, zipFolder)
	rt.get(files+"/follow", auth.ReadFiles, followFile)
	rt.post(files+"/wake", auth.Wake, wakeForFiles)
	rt.post("/reason", auth.ReadFiles, giveReason)
}

// place is a path in the files that a request asks for: those of its archive
// parameter, or else the live ones, or else the newest archive's.
type place struct {
	app.Files
	path workspace.Path
}

func placeOf(r request) (at place, err error) {
	if at.path, err = workspace.ParsePath(cmp.Or(r.QueryParam("path"), string(workspace.Root))); err != nil {
		return at, err
	}
	if id := fleet.CheckpointID(r.QueryParam("archive")); id != "" {
		at.Files, err = r.Session.Files(r.Ctx(), id)
	} else {
		at.Files, err = r.Session.LatestFiles(r.Ctx())
	}
	return at, err
}

func (p filePages) page(r request) error {
	view, err := emptyFilesPage(r)
	if err != nil {
		return err
	}
	at, err := placeOf(r)
	if at.path == "" {
		return err
	}
	view.Path, view.Dir, view.Archive = at.path, at.path, at.Archive
	if err == nil {
		err = p.fill(r, at, view)
	}
	status := http.StatusOK
	switch code := errs.CodeOf(err); {
	case err == nil:
		r.startAskedDownload(view)
	case code == errs.CodeInternal || r.Ctx().Err() != nil:
		return err
	case at.path == workspace.Root && (code == errs.CodeNoLiveSandbox || code == errs.CodeSandboxPaused):
		view.Problem = err // That is the state of the session, not a failure.
	default:
		r.LogError(err)
		view.Problem, status = err, server.ProblemOf(err).Status
	}
	// The page is streamed: escaped, a preview can be five times its own size.
	r.Response().Header().Set("Content-Type", "text/html; charset=utf-8")
	r.Response().WriteHeader(r.statusOf(status))
	out := bufio.NewWriterSize(r.BodyWriter(), 64<<10)
	if err := templates.FilesPage(view).Render(r.pageContext(), out); err != nil {
		return err
	}
	return out.Flush()
}

func emptyFilesPage(r request) (view *templates.Files, err error) {
	view = &templates.Files{
		Filter: r.QueryParam("filter"), Find: strings.Join(strings.Fields(r.QueryParam("q")), " "), Recent: r.QueryParam("recent") != "",
		Chosen: r.QueryParam("archive") != "",
	}
	if view.Order, err = browse.ParseOrder(r.QueryParam("sort")); err != nil {
		return nil, err
	}
	if view.Session, err = r.Session.Get(r.Ctx()); err != nil {
		return nil, err
	}
	view.ReadsProlong = r.Caller.Fleet().Provider(view.Session.Provider).ReadsProlong
	view.CanWake = r.Session.Actions(view.Session, nil).Wake
	view.CanBringBack = r.Session.Allowed(view.Session).BringBack
	if view.NeedsReason, err = r.Session.NeedsReason(r.Ctx()); err != nil {
		return nil, err
	}
	if view.Latest, err = r.Session.LatestCheckpoint(r.Ctx(), view.Session); err != nil {
		return nil, err
	}
	recent, err := r.Session.CheckpointPage(r.Ctx(), fleet.CheckpointsAll, db.Paging{Limit: asOfChoices})
	view.Checkpoints, view.MoreCheckpoints = recent.Items, recent.Next != ""
	return view, err
}

// fill adds search results, a folder, or a file beside its folder. What it has
// added before an error is still shown.
func (p filePages) fill(r request, at place, view *templates.Files) error {
	if view.Find != "" || view.Recent {
		return searchFiles(r, at, view)
	}
	entry, err := at.Stat(r.Ctx(), at.path)
	if errs.CodeOf(err) == errs.CodeFileNotFound {
		// Whoever follows a stale link gets the nearest folder that there is.
		for tries := 0; tries < 8 && view.Dir != workspace.Root && view.Folder == nil; tries++ {
			view.Dir = view.Dir.Parent()
			_ = listFolder(r, at, view, nil)
		}
	}
	if err != nil {
		return err
	}
	if entry.Type == workspace.TypeDir || entry.Type == workspace.TypeSymlink {
		err := listFolder(r, at, view, nil)
		if err == nil || entry.Type == workspace.TypeDir {
			return err
		}
	}
	view.Dir, view.Entry = at.path.Parent(), &entry
	// A file may be readable in a folder that is not.
	if err := listFolder(r, at, view, &entry); err != nil && errs.CodeOf(err) != errs.CodeInvalid {
		return err
	}
	if view.NeedsReason || !r.Caller.Can(auth.ReadFiles) {
		return nil
	}
	return p.preview(r, at, view)
}

func searchFiles(r request, at place, view *templates.Files) (err error) {
	var results browse.Results
	if view.Find != "" {
		results, err = browse.Find(r.Ctx(), at, view.Find)
	} else {
		results, err = browse.Recent(r.Ctx(), at)
	}
	if err == nil {
		view.Results = &results
	}
	return err
}

func listFolder(r request, at place, view *templates.Files, around *workspace.Entry) error {
	if name := r.QueryParam("page"); name != "" {
		path, err := workspace.ParsePath(string(view.Dir.Child(name)))
		if err != nil {
			return err
		}
		entry, err := at.Stat(r.Ctx(), path)
		if err != nil { // It has gone, and its name still marks a place.
			entry = workspace.Entry{Path: path, Type: workspace.TypeFile}
		}
		around = &entry
	}
	page, err := browse.List(r.Ctx(), at, view.Dir, browse.Query{Order: view.Order, Filter: view.Filter, Around: around})
	if err == nil {
		view.Folder = &page
	}
	return err
}

func (p filePages) preview(r request, at place, view *templates.Files) error {
	opts, err := previewOptions(r)
	if err != nil {
		return err
	}
	opts.Links = view.Links(r.linkContext())
	opts.Files = viewedFiles{at.AsPart()}
	file, err := at.Open(r.Ctx(), at.path, auth.FileViewed)
	if err != nil {
		return err
	}
	defer file.Close()
	return p.previews.with(r.Ctx(), view.Session, func() (err error) {
		if line := r.QueryParam("line"); line != "" {
			return showLine(r, file, opts, line, view)
		}
		view.Preview, err = preview.Render(r.Ctx(), file, opts)
		return err
	})
}

// viewedFiles audits what a preview opens for itself, such as a database's -wal.
type viewedFiles struct{ app.Files }

func (f viewedFiles) Open(ctx context.Context, path workspace.Path) (workspace.File, error) {
	return f.Files.Open(ctx, path, auth.FileViewed)
}

func previewOptions(r request) (opts preview.Options, err error) {
	number := func(name string) int64 {
		raw := cmp.Or(r.QueryParam(name), "0")
		n, bad := strconv.ParseUint(raw, 10, 63)
		if bad != nil {
			err = errs.Invalid("%s must be a whole number, not %q", name, raw)
		}
		return int64(n)
	}
	opts = preview.Options{
		View: preview.View(r.QueryParam("view")), Encoding: r.QueryParam("encoding"), Separator: r.QueryParam("separator"),
		Row: int(number("row")), Sheet: int(number("sheet")), Redraws: r.QueryParam("redraws") == "all",
	}
	switch {
	case r.QueryParam("at") == "end":
		opts.Position = preview.Position{Offset: math.MaxInt64, Before: true}
	case r.QueryParam("before") != "":
		opts.Position = preview.Position{Offset: number("before"), Before: true}
	default:
		opts.Position.Offset = number("at")
	}
	return opts, err
}

func wakeForFiles(r request) error {
	if _, err := r.Session.Wake(r.Ctx(), fleet.DefaultWake, ""); err != nil {
		return err
	}
	return r.redirect(cmp.Or(r.FormValue("next"), templates.SessionPath(r.Session.Key())+string(templates.TabFiles)))
}
