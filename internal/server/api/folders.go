package api

import (
	"cmp"
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

func folderRoutes(a *router) {
	a.tag = "Files"
	answer(a, endpoint{route: "GET " + sessionPath + "/files", right: auth.Inspect, id: "list-files", summary: "List a folder, by name"}, listFiles)
	answer(a, endpoint{route: "PUT " + sessionPath + "/files", right: auth.Work, id: "write-folder", summary: "Resolve, and unpack a tar or a zip into a folder", takes: octetStream}, writeFolder)
	stream(a, endpoint{route: "GET " + sessionPath + "/zip", right: auth.ReadFiles, id: "read-folder", summary: "Read a folder as a zip", gives: []string{"application/zip"}}, readFolder)
}

func listFiles(r *server.Request, in *struct {
	LookParams
	PageParams
	Recursive bool `query:"recursive" doc:"Follow each folder with what it holds. Links are not followed."`
}) (none listJSON[EntryJSON], err error) {
	key := func(entry workspace.Entry) string { return entry.Path.Name() }
	if in.Recursive {
		key = func(entry workspace.Entry) string { return workspace.TreeOrder(entry.Path) }
	}
	entries, err := newPager(in.PageParams, key)
	if err != nil {
		return none, err
	}
	in.Path = cmp.Or(in.Path, string(workspace.Root))
	files, path, err := lookAt(r, in.LookParams)
	if err != nil {
		return none, err
	}
	add := func(entry workspace.Entry) error {
		entries.add(entry)
		return nil
	}
	if in.Recursive {
		// One entry more than a page shows whether another page follows.
		after := workspace.Path(strings.ReplaceAll(entries.after, "\x00", "/"))
		err = files.Walk(r.Ctx(), workspace.WalkRequest{Dir: path, After: after, Limit: entries.limit + 1}, add)
	} else {
		err = files.List(r.Ctx(), path, add)
	}
	return listOf(entries.page(), entryJSON), err
}

type writtenFolderJSON struct {
	Path  workspace.Path `json:"path"`
	Files int            `json:"files"`
	Bytes int64          `json:"bytes"`
	ResolutionJSON
}

func writeFolder(r *server.Request, in *struct {
	SessionParams
	Path string `query:"path" default:"/workspace" doc:"It is made if need be. Files of the same name are replaced, and others stay."`
}) (writtenFolderJSON, error) {
	dir, err := workspace.ParsePath(in.Path)
	if err != nil {
		return writtenFolderJSON{}, err
	}
	ctx, done := r.Transfer()
	defer done()
	folder, res, err := r.Session.WriteFolder(ctx, dir, r.Request().Body)
	return writtenFolderJSON{dir, folder.Files, folder.Bytes, resolutionJSON(res)}, err
}

func readFolder(r *server.Request, in *struct {
	LookParams
	Reason string `query:"reason" doc:"Why, for the audit."`
}) error {
	in.Path = cmp.Or(in.Path, string(workspace.Root))
	files, dir, err := lookAt(r, in.LookParams)
	if err != nil {
		return err
	}
	return r.ServeZip(files, dir)
}
